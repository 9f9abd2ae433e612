//! The outcome that a log stands for, and the records that end a run or decide on it while nobody drives it.

use jiff::Timestamp;
use serde_json::Value;

use super::{DecisionDetails, Details, Record, RunLog};
use crate::error::{Error, ErrorCode, Result};
use crate::model::{Digest, Message};
use crate::run::{
    AgentRun, Decision, Entry, Outcome, PendingCall, ReplyKind, RunStatus, SuspendedRun, Verdict, WaitReason, nesting,
};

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

    /// The calls of a suspended run that still need a decision.
    pub fn pending(&self) -> Vec<PendingCall> {
        let waiting = self.machine().undecided().filter(|_| self.machine().status() == RunStatus::Waiting);
        let pending = |(position, reason)| {
            let (id, call) = (self.decision_id(position), self.call(position)?.clone());
            Some(PendingCall { id, call, reason })
        };
        waiting.filter_map(pending).collect()
    }

    /// The record of a person's decision on the pending call with this [`PendingCall::id`].
    pub fn decision(&self, id: &str, decision: Decision, by: &str, now: Timestamp) -> Result<Record> {
        if let Some(expiry) = self.expiry(now) {
            return Err(expiry.body.error.unwrap_or_else(|| broken("its bound")));
        }
        let waiting = self.machine().undecided().filter(|_| self.machine().status() == RunStatus::Waiting);
        let mut waiting = waiting.filter(|&(position, _)| self.decision_id(position) == id);
        let Some(((position, reason), call)) = waiting.next().and_then(|found| Some((found, self.call(found.0)?)))
        else {
            return Err(Error::conflict(format!("no call `{id}` is waiting: it may have been decided already")));
        };
        if let Decision::Edit { arguments: value } | Decision::Supply { result: value } = &decision {
            nesting::check("the decision", value)?;
        }
        let refuse = |problem| Err(Error::invalid_request(format!("the call of `{}` {problem}", call.name)));
        let verdict = match (&decision, reason) {
            (Decision::Deny { .. }, _) => Verdict::Deny,
            (Decision::Supply { .. }, _) => Verdict::Supply,
            (Decision::Approve, WaitReason::Approval) => Verdict::Run,
            (Decision::Edit { arguments }, WaitReason::Approval) if arguments.is_object() => {
                Verdict::RunEdited(Digest::of_call(&call.name, arguments))
            }
            (Decision::Edit { .. }, WaitReason::Approval) => return refuse("takes a JSON object as its arguments"),
            (Decision::Rerun, WaitReason::Approval) => return refuse("has not run yet: approve, edit or deny it"),
            (Decision::Rerun, _) => Verdict::Run,
            _ => return refuse("does not wait for approval: rerun it, supply its result or deny it"),
        };
        let details = Details::Decision(Box::new(DecisionDetails { decision, by: by.to_owned(), sealed: None }));
        Ok(self.next_record(Entry::Decided(position, verdict), now).with_details(details))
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
        error.context.run_id = Some(run_id.to_owned());
        error.with_partial_run(Some(self.partial_run()))
    }

    fn next_record(&self, entry: Entry, now: Timestamp) -> Record {
        Record::new(entry, now, self.records().last().map_or(0, |record| record.elapsed_ms))
    }

    pub(crate) fn located(&self, mut error: Error) -> Error {
        let between_steps = self.open_calls().iter().all(|open| open.result.is_some());
        error.context.step.get_or_insert(self.machine().steps().saturating_add(between_steps.into()));
        error.with_partial_run(None)
    }

    /// Names one wait of one call, so that a stale decision cannot apply to a later one.
    fn decision_id(&self, position: usize) -> String {
        let suspensions = self.records().iter().filter(|record| matches!(record.entry, Entry::Suspended(_))).count();
        format!("{suspensions}.{position}")
    }

    pub(crate) fn latest(&self, is_wanted: impl Fn(&Entry) -> bool) -> Option<&Record> {
        self.records().iter().rfind(|record| is_wanted(&record.entry))
    }
}

pub(crate) fn broken(what: &str) -> Error {
    Error::new(ErrorCode::Storage, format!("the run's log does not hold {what}"))
}
