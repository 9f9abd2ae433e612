//! The outcome that a log stands for, and the records that end a run while nobody drives it.

use jiff::Timestamp;
use serde_json::Value;

use super::RunLog;
use super::details::Details;
use super::record::Record;
use crate::error::{Error, ErrorCode, Result};
use crate::model::Message;
use crate::run::machine::{Entry, ReplyKind, RunStatus};
use crate::run::outcome::{AgentRun, Outcome};
use crate::run::suspended::SuspendedRun;

impl RunLog {
    /// What the log comes to: the answer, the suspended run, or the error with the run so far. `None` while the run has
    /// more to do.
    pub fn outcome(&self, run_id: &str) -> Option<Result<Outcome>> {
        Some(match self.machine().status() {
            RunStatus::Running => return None,
            RunStatus::Waiting => Ok(Outcome::Suspended(SuspendedRun::new(run_id, self.clone()))),
            RunStatus::Failed => {
                Err(self.reported(run_id, self.error().cloned().unwrap_or_else(|| broken("its error"))))
            }
            RunStatus::Succeeded => {
                let answer = self.latest(|entry| *entry == Entry::Replied(ReplyKind::Answer));
                let run = self.partial_run();
                let last_reply = || self.transcript().get(self.reply_at()).map(Message::text).unwrap_or_default();
                Ok(Outcome::Finished(AgentRun {
                    run_id: run_id.to_owned(),
                    output_text: if answer.is_some() { self.turn_text() } else { last_reply() },
                    object: answer.and_then(|record| match &record.body.details {
                        Details::Answer { object } => Some(Value::clone(object)),
                        _ => None,
                    }),
                    stopped_early: answer.is_none(),
                    steps: run.steps,
                    usage_total: run.usage_total,
                    transcript: run.transcript,
                }))
            }
        })
    }

    /// The error that a failed run ended with.
    pub fn error(&self) -> Option<&Error> {
        let since_reopened =
            self.records().rsplit(|r| matches!(r.entry, Entry::Resumed { reopened: true, .. })).next()?;
        since_reopened.iter().find(|record| record.entry == Entry::Failed)?.body.error.as_ref()
    }

    /// The record that fails a suspended run, if its wait for a person is over by `now`.
    pub fn expiry(&self, now: Timestamp) -> Option<Record> {
        self.machine().suspended_until().filter(|&until| until <= now)?;
        self.machine().undecided().next()?;
        let Details::Wait { bound } = self.latest(|entry| matches!(entry, Entry::Suspended(_)))?.body.details else {
            return None;
        };
        Some(self.failure(Error::timed_out(bound, "nobody decided"), now))
    }

    /// The records that end, with `error`, a run that nobody is driving. Its running calls get unknown outcomes.
    pub fn failure_records(&self, error: Error, now: Timestamp) -> Vec<Record> {
        let close_calls = Entry::Resumed { limits: self.machine().limits(), tools: Vec::new(), reopened: false };
        let closing = self.machine().running().next().map(|_| self.next_record(close_calls, now));
        std::iter::once(self.failure(error, now)).chain(closing).collect()
    }

    fn failure(&self, error: Error, now: Timestamp) -> Record {
        let mut record = self.next_record(Entry::Failed, now);
        record.body.error = Some(self.located(error));
        record
    }

    /// `error` as a caller gets it, with the run so far.
    pub(crate) fn reported(&self, run_id: &str, mut error: Error) -> Error {
        let idempotent = self.idempotent_tools();
        error.context.acted = self.may_have_acted(|tool| !idempotent.contains(&tool));
        error.context.run_id = Some(run_id.to_owned());
        error.with_partial_run(Some(self.partial_run()))
    }

    pub(super) fn next_record(&self, entry: Entry, now: Timestamp) -> Record {
        Record::new(entry, now, self.records().last().map_or(0, |record| record.elapsed_ms))
    }

    /// `error` with the step that the run is in, and without a transcript, which the log holds already.
    pub(crate) fn located(&self, mut error: Error) -> Error {
        let between_steps = self.open_calls().iter().all(|open| open.result.is_some());
        error.context.step.get_or_insert(self.machine().steps().saturating_add(between_steps.into()));
        error.with_partial_run(None)
    }

    pub(crate) fn latest(&self, is_wanted: impl Fn(&Entry) -> bool) -> Option<&Record> {
        self.records().iter().rfind(|record| is_wanted(&record.entry))
    }
}

pub(crate) fn broken(what: &str) -> Error {
    Error::new(ErrorCode::Storage, format!("the run's log does not hold {what}"))
}
