//! The events that records stand for.

use super::Executor;
use crate::error::Result;
use crate::run::{AgentEvent, Entry, Outcome, Record, RunLog};

impl Executor {
    /// Tells the listeners of a record that has just been committed. Replayed records are not announced.
    pub fn announce(&self, log: &RunLog, record: &Record) {
        self.announce_in(log.machine().steps(), log, record);
    }

    /// The same for a record that is to follow `log`.
    pub fn announce_next(&self, log: &RunLog, record: &Record) {
        let mut machine = log.machine().clone();
        machine.apply(&record.entry);
        self.announce_in(machine.steps(), log, record);
    }

    fn announce_in(&self, step: u32, log: &RunLog, record: &Record) {
        let body = &record.body;
        match (&record.entry, body.messages.first()) {
            (Entry::Started { .. }, _) => self.emit(|| AgentEvent::RunStarted { resumed: false }),
            (Entry::Resumed { .. }, _) => self.emit(|| AgentEvent::RunStarted { resumed: true }),
            (Entry::Replied(_), Some(reply)) => {
                self.emit(|| AgentEvent::StepFinished {
                    step,
                    reply: reply.clone(),
                    usage: body.usage.unwrap_or_default(),
                });
            }
            (Entry::ToolStarted(position), _) if let Some(call) = log.call(*position) => {
                self.emit(|| {
                    // A person's edit of the arguments has not been through the client's redaction.
                    let mut call = call.clone();
                    self.0.secrets.in_model_text.redact_json(&mut call.arguments);
                    AgentEvent::ToolStarted { step, call }
                });
            }
            (Entry::ToolFinished(..), Some(message)) if let Some(result) = message.tool_results().next() => {
                self.emit(|| AgentEvent::ToolFinished { step, result: result.clone(), error: body.error.clone() });
            }
            _ => {}
        }
    }

    /// Tells the listeners that the run has ended or waits.
    pub fn announce_outcome(&self, outcome: &Result<Outcome>) {
        self.emit(|| AgentEvent::ending(outcome.clone()));
    }
}
