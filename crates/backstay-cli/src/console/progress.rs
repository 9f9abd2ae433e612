//! Shows what a call is doing while it does it.

use backstay::call::{CallEvent, Holdup};
use backstay::model::Origin;
use backstay::policy::BreakerState;
use backstay::{Error, StreamEvent};

use super::Console;
use super::text::{elapsed, one_line};
use crate::failure::Outcome;

impl Console {
    /// Shows a retry, a wait, a failover or a breaker's change.
    pub fn call_event(&self, event: &CallEvent) {
        match event {
            CallEvent::Retry { attempt, wait, error, .. } => {
                self.warn(&format!("↻ {}; attempt {attempt} in {}", brief(error), elapsed(*wait)));
            }
            CallEvent::Failover { from, to, error, .. } => {
                self.warn(&format!("↪ {} failed with {}; asking {}", name(from), brief(error), name(to)));
            }
            CallEvent::Wait { origin, reason, wait, .. } => {
                let reason = if *reason == Holdup::Paused { "it asked for a pause" } else { "a rate limit is reached" };
                let time = wait.map(|wait| format!(" {}", elapsed(wait))).unwrap_or_default();
                self.note(&format!("… waiting{time} for {}: {reason}", name(origin)));
            }
            CallEvent::Breaker { origin, state: BreakerState::Open, .. } => {
                self.warn(&format!("! {} keeps failing, and is skipped while a fallback is left", name(origin)));
            }
            CallEvent::Breaker { origin, state: BreakerState::Closed, .. } => {
                self.note(&format!("✓ {} answers again", name(origin)));
            }
            _ => {}
        }
    }

    /// Prints a streamed reply as it comes, unless the output is to be JSON.
    pub fn stream_event(&self, event: &StreamEvent) -> Outcome {
        match event {
            _ if self.json => {}
            StreamEvent::TextDelta { text } => self.piece(text)?,
            StreamEvent::ReasoningDelta { .. } => self.status("thinking"),
            StreamEvent::Restarted { .. } => self.restarted(),
            _ => {}
        }
        Ok(())
    }

    /// Not progress: `--quiet` must not hide that the text above is void.
    pub(super) fn restarted(&self) {
        self.aside("(the text above was cut off; the answer starts over)\n");
    }
}

fn name(origin: &Origin) -> String {
    format!("{} on {}", origin.model, origin.provider)
}

fn brief(error: &Error) -> String {
    format!("{}: {}", error.code, one_line(&error.message, 120))
}
