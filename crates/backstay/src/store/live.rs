//! What this process knows of a run ahead of its journal: the model call in flight.

use std::sync::Arc;

use tokio::sync::watch;

use crate::policy::Clock;
use crate::run::{AgentEvent, TimedEvent};

/// As many as the journal keeps of one call.
const MOST_INCIDENTS: usize = 64;

/// The run writes its draft here and never waits. Readers keep their own places, so a slow one costs no memory.
pub(crate) type LiveDraft = Arc<watch::Sender<Draft>>;

/// The model call in flight.
#[derive(Default)]
pub(crate) struct Draft {
    /// `None` between calls.
    pub(crate) step: Option<u32>,
    /// Changes whenever the text starts over.
    pub(crate) edition: u64,
    pub(crate) text: String,
    pub(crate) reasoning: String,
    pub(crate) incidents: Vec<TimedEvent>,
}

impl Draft {
    /// Takes in the run's next event.
    pub(crate) fn apply(&mut self, event: &AgentEvent, clock: &Clock) {
        match event {
            AgentEvent::TextDelta { text } => self.text.push_str(text),
            AgentEvent::ReasoningDelta { text } => self.reasoning.push_str(text),
            AgentEvent::Restarted { .. } => {
                let incidents = std::mem::take(&mut self.incidents);
                self.start_over(self.step, incidents);
            }
            AgentEvent::Call { event } => {
                if self.incidents.len() < MOST_INCIDENTS {
                    self.incidents.push(TimedEvent { at: clock.now(), event: (**event).clone() });
                }
            }
            AgentEvent::StepStarted { step } => self.start_over(Some(*step), Vec::new()),
            _ => self.start_over(None, Vec::new()),
        }
    }

    fn start_over(&mut self, step: Option<u32>, incidents: Vec<TimedEvent>) {
        *self = Self { step, edition: self.edition.wrapping_add(1), incidents, ..Self::default() };
    }
}
