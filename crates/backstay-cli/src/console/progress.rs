//! Shows what a call is doing while it does it.

use backstay::call::{CallEvent, Holdup};
use backstay::model::Origin;
use backstay::policy::BreakerState;
use backstay::{Error, StreamEvent};

use super::Console;
use super::text::{elapsed, one_line};
use crate::failure::CommandResult;

impl Console {
    /// Shows a retry, a wait, a failover or a breaker's change.
    pub fn call_event(&self, event: &CallEvent) {
        match incident(event) {
            Some(line) if is_trouble(event) => self.warn(&line),
            Some(line) => self.note(&line),
            None => {}
        }
    }

    /// Prints a streamed reply as it comes, unless the output is to be JSON.
    pub fn stream_event(&self, event: &StreamEvent) -> CommandResult {
        match event {
            _ if self.json => {}
            StreamEvent::TextDelta { text } => self.piece(text)?,
            StreamEvent::ReasoningDelta { .. } => self.status("thinking"),
            StreamEvent::Restarted { .. } => self.restarted(),
            _ => {}
        }
        Ok(())
    }

    /// Says that the text above is void. This is not progress, so `--quiet` does not hide it.
    pub(super) fn restarted(&self) {
        self.aside("(the text above was cut off; the answer starts over)\n");
    }
}

/// The line for a retry, a wait, a failover or a breaker's change.
pub fn incident(event: &CallEvent) -> Option<String> {
    Some(match event {
        CallEvent::Retry { attempt, wait, error, .. } => {
            format!("↻ {}; attempt {attempt} in {}", brief(error), elapsed(*wait))
        }
        CallEvent::Failover { from, to, error, .. } => {
            format!("↪ {} failed with {}; asking {}", name(from), brief(error), name(to))
        }
        CallEvent::Wait { origin, reason, wait, .. } => {
            let reason = if *reason == Holdup::Paused { "it asked for a pause" } else { "a rate limit is reached" };
            let time = wait.map(|wait| format!(" {}", elapsed(wait))).unwrap_or_default();
            format!("… waiting{time} for {}: {reason}", name(origin))
        }
        CallEvent::Breaker { origin, state: BreakerState::Open, .. } => {
            format!("! {} keeps failing, and is skipped while a fallback is left", name(origin))
        }
        CallEvent::Breaker { origin, state: BreakerState::Closed, .. } => format!("✓ {} answers again", name(origin)),
        _ => return None,
    })
}

/// Whether the event tells of a failure.
pub fn is_trouble(event: &CallEvent) -> bool {
    matches!(
        event,
        CallEvent::Retry { .. } | CallEvent::Failover { .. } | CallEvent::Breaker { state: BreakerState::Open, .. }
    )
}

fn name(origin: &Origin) -> String {
    format!("{} on {}", origin.model, origin.provider)
}

fn brief(error: &Error) -> String {
    format!("{}: {}", error.code, one_line(&error.message, 120))
}
