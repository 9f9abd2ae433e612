//! Turns a journal into events. They follow from the records alone, so every process numbers them alike.

use super::event::{Call, Kind, Pending, RunEvent};
use crate::error::Error;
use crate::model::{Message, Role};
use crate::run::{Action, CallOutcome, Entry, Outcome, PendingCall, Record, ReplyKind, RunLog, RunStatus};

#[derive(Default)]
pub(in crate::web) struct Narrator {
    log: RunLog,
}

impl Narrator {
    pub(super) fn records_told(&self) -> usize {
        self.log.records().len()
    }

    /// The step whose model call is next, or in flight.
    pub(super) fn open_step(&self) -> Option<u32> {
        let machine = self.log.machine();
        (self.records_told() > 0 && machine.next() == Action::CallModel).then(|| machine.steps().saturating_add(1))
    }

    pub(super) fn is_over(&self) -> bool {
        self.records_told() > 0 && matches!(self.log.machine().status(), RunStatus::Succeeded | RunStatus::Failed)
    }

    /// The events of the next record.
    pub(in crate::web) fn tell(&mut self, record: Record) -> Vec<RunEvent> {
        let (open_step, was_over) = (self.open_step(), self.is_over());
        self.log.push(record);
        let Some(record) = self.log.records().last() else { return Vec::new() };
        let event = |(kind, error): (Kind, Option<&Error>)| RunEvent {
            kind,
            at: record.at,
            elapsed_ms: Some(record.elapsed_ms),
            error: error.cloned(),
        };
        let own = self.what_happened(record, open_step).map(|kind| (kind, record.body.error.as_ref()));
        let next = match self.open_step() {
            Some(step) => Some((Kind::StepStarted { step }, None)),
            None if self.is_over() && !was_over => self.ending(),
            None => None,
        };
        let incidents = record.body.events.iter().filter_map(RunEvent::of_incident);
        incidents.chain(own.into_iter().chain(next).map(event)).collect()
    }

    fn what_happened(&self, record: &Record, open_step: Option<u32>) -> Option<Kind> {
        let body = &record.body;
        Some(match &record.entry {
            Entry::Started { .. } => {
                let message = body.messages.iter().rfind(|message| message.role() == Role::User).cloned();
                let prompt = message.as_ref().map(Message::text).unwrap_or_default();
                Kind::RunStarted { prompt, bound: self.log.total_bound(), message }
            }
            // A run that has failed is also "resumed" to close the calls that it left running.
            Entry::Resumed { reopened: false, .. } if self.log.error().is_some() => return None,
            Entry::Resumed { reopened, .. } => Kind::RunResumed { reopened: *reopened, bound: self.log.total_bound() },
            Entry::Replied(ReplyKind::Malformed) | Entry::Trimmed(_) | Entry::Failed => {
                Kind::StepFailed { step: open_step?, usage: body.usage }
            }
            Entry::Replied(_) => {
                let reply = body.messages.first()?;
                Kind::StepFinished {
                    step: self.log.machine().steps(),
                    origin: reply.origin().cloned(),
                    text: reply.text(),
                    reasoning: reply.reasoning(),
                    calls: (0..).map_while(|position| self.call(position)).collect(),
                    usage: body.usage,
                }
            }
            Entry::ToolStarted(position) => Kind::ToolStarted { call: self.call(*position)? },
            Entry::ToolFinished(position, outcome) => {
                let result = body.messages.first()?.tool_results().next()?;
                let output = (*outcome == CallOutcome::Succeeded).then(|| result.content.clone());
                // The `waiting` event that follows tells a held call from one that the model was told of.
                let outcome = if *outcome == CallOutcome::Held { CallOutcome::Unknown } else { *outcome };
                Kind::ToolFinished {
                    key: self.key(*position),
                    name: result.name.clone(),
                    outcome,
                    output,
                    usage: body.usage,
                }
            }
            Entry::Suspended(until) => {
                let waiting = self.log.machine().undecided().zip(self.log.pending());
                let pending = waiting.map(|((position, _), PendingCall { id, call, reason, .. })| {
                    let has_new_arguments = self.log.open_calls().get(position).is_some_and(|open| {
                        open.edit.is_some() || open.is_edit_refused || open.call.arguments != call.arguments
                    });
                    let call = Call { key: self.key(position), name: call.name, arguments: call.arguments };
                    Pending { id, call, reason, has_new_arguments }
                });
                Kind::Waiting { pending: pending.collect(), expires_at: *until }
            }
            Entry::Decided(position, _) => Kind::Decided {
                key: self.key(*position),
                decision: record.decision().map(|decided| decided.decision.clone()),
                by: record.decision().map(|decided| decided.by.clone()),
            },
            Entry::Stopped | Entry::ApprovalChecked { .. } | Entry::EditRefused(_) => return None,
        })
    }

    fn ending(&self) -> Option<(Kind, Option<&Error>)> {
        let (steps, usage) = (self.log.machine().steps(), self.log.usage());
        Some(match self.log.outcome("")? {
            Ok(Outcome::Finished(run)) => {
                (Kind::Succeeded { output_text: run.output_text, object: run.object, steps, usage }, None)
            }
            _ => (Kind::Failed { steps, usage }, self.log.error()),
        })
    }

    fn call(&self, position: usize) -> Option<Call> {
        let call = self.log.call(position)?;
        Some(Call { key: self.key(position), name: call.name.clone(), arguments: call.arguments.clone() })
    }

    fn key(&self, position: usize) -> String {
        format!("call-{}-{position}", self.log.machine().steps())
    }
}
