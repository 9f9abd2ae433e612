//! A fire's way from its first attempt to its outcome.

use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::{FireStatus, RunRecord};
use super::time::{between, later};
use crate::error::{Error, ErrorCode, Result};
use crate::model::{Bound, BoundSource, EffectiveBound, ToolResult, Usage};
use crate::policy::Retry;
use crate::run::AgentRun;

/// A fire's record, with what its job must know of it besides. `D` is what only the job's driver needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FireState<D> {
    /// Its position among the job's records, counted from 1.
    pub number: u64,
    /// What users see of it.
    pub record: RunRecord,
    /// The job's next fire, which ends this one's retries.
    pub retry_until: Option<Timestamp>,
    /// A later fire has replaced it, so its driver is to cancel it.
    pub is_replaced: bool,
    /// The driver's own data.
    #[serde(flatten)]
    pub driver: D,
}

/// What a driver has learned of a fire's latest attempt.
#[derive(Debug)]
pub struct AttemptReport {
    /// How far the attempt has got.
    pub progress: Progress,
    /// What the fire has spent over all its attempts, if that is known.
    pub usage: Option<Usage>,
    /// The calls of unknown outcome in the fire's run, if the run could be read.
    pub unknown_outcomes: Option<Vec<ToolResult>>,
}

/// How far an attempt has got.
#[derive(Debug)]
pub enum Progress {
    /// It is at work.
    Running,
    /// It waits for a person.
    Waiting,
    /// It succeeded, with this output.
    Succeeded(Option<Value>),
    /// It failed or was cancelled. The retry policy decides on another attempt.
    Failed(Error),
    /// It failed after it may have acted, and another attempt could act again. No policy retries it.
    UnknownOutcome(Error),
}

impl From<Progress> for AttemptReport {
    fn from(progress: Progress) -> Self {
        Self { progress, usage: None, unknown_outcomes: None }
    }
}

impl<D> FireState<D> {
    /// Whether the fire has started and has no outcome yet.
    pub fn is_in_progress(&self) -> bool {
        matches!(self.record.status, FireStatus::Running | FireStatus::Waiting)
    }

    /// Whether the latest attempt was made by the retry policy, so that the job's next fire cuts it off.
    pub fn is_retry(&self) -> bool {
        self.record.attempt > 1 && !self.record.resumed
    }

    /// Enters a report on the latest attempt. A failure that `retry` covers starts a back-off.
    pub fn follow(&mut self, report: AttemptReport, retry: &Retry, now: Timestamp) {
        self.record.usage = report.usage.or(self.record.usage);
        if let Some(calls) = report.unknown_outcomes {
            self.record.unknown_outcomes = calls;
        }
        match report.progress {
            Progress::Running => self.record.status = FireStatus::Running,
            Progress::Waiting => self.record.status = FireStatus::Waiting,
            Progress::Succeeded(output) => self.finish(Ok(output), now),
            Progress::UnknownOutcome(mut error) => {
                error.context.acted = true;
                self.finish(Err(error), now);
            }
            Progress::Failed(error) => match self.retry_time(retry, &error, now) {
                Some(retry_at) => {
                    self.record.retry_at = Some(retry_at);
                    self.record.error = Some(error.with_partial_run(None));
                }
                None => self.finish(Err(error), now),
            },
        }
    }

    /// Continues the fire after a person has decided. The wait was not execution time, so the retries now end at
    /// `next_fire`: the job's next fire from here.
    pub fn end_wait(&mut self, next_fire: Option<Timestamp>) {
        self.record.status = FireStatus::Running;
        self.retry_until = next_fire;
    }

    /// Begins the next attempt. The fire ends with its last error instead if its time has run out in the back-off, as
    /// after a restart, a suspend or a step of the clock.
    pub fn end_back_off(&mut self, now: Timestamp) {
        let is_too_late = self.is_past_retries(now);
        match self.record.error.take_if(|_| is_too_late) {
            Some(error) => self.finish(Err(error), now),
            None => {
                self.record.retry_at = None;
                self.record.attempt = self.record.attempt.saturating_add(1);
            }
        }
    }

    /// Ends a fire that has been replaced, and has no attempt in progress.
    pub fn end_as_replaced(&mut self, now: Timestamp) {
        self.finish(Err(Error::new(ErrorCode::Cancelled, "a later fire replaced it")), now);
    }

    /// Enters the fire's outcome: succeeded, cancelled if the error says so, or else failed.
    pub fn finish(&mut self, outcome: Result<Option<Value>>, now: Timestamp) {
        let record = &mut self.record;
        record.status = match &outcome {
            Ok(_) => FireStatus::Succeeded,
            Err(error) if error.code == ErrorCode::Cancelled => FireStatus::Cancelled,
            Err(_) => FireStatus::Failed,
        };
        (record.output, record.error) = match outcome {
            Ok(output) => (output, None),
            // The transcript stays with the run, so that a record is small.
            Err(error) => (None, Some(error.with_partial_run(None))),
        };
        record.finished_at = Some(now);
        record.retry_at = None;
    }

    /// Whether a fire that is due at `now` overlaps this one. A retry that the new fire cuts off is no overlap.
    pub(super) fn is_overlapped_at(&self, now: Timestamp) -> bool {
        let is_retried =
            self.record.status == FireStatus::Running && (self.is_retry() || self.record.retry_at.is_some());
        let is_cut_off = is_retried && self.is_past_retries(now);
        !self.record.status.is_finished() && !is_cut_off
    }

    fn is_past_retries(&self, instant: Timestamp) -> bool {
        self.retry_until.is_some_and(|until| until <= instant)
    }

    /// When the next attempt starts, if there is to be one.
    fn retry_time(&self, retry: &Retry, error: &Error, now: Timestamp) -> Option<Timestamp> {
        if error.code == ErrorCode::Cancelled || self.is_replaced || self.record.resumed {
            return None;
        }
        // The policy may hold the user's predicate, which may panic.
        let delay = catch_unwind(AssertUnwindSafe(|| retry.delay_after(self.record.attempt, error))).ok()??;
        Some(later(now, delay)).filter(|&retry_at| !self.is_past_retries(retry_at))
    }
}

/// The bound on a retry that is at work at `now`.
pub fn retry_bound(now: Timestamp, retry_until: Timestamp) -> EffectiveBound {
    EffectiveBound { name: Bound::TotalExecution, value: between(now, retry_until), source: BoundSource::Schedule }
}

/// What a fire's record keeps of an agent's answer.
pub fn output_of(run: AgentRun) -> Value {
    run.object.unwrap_or(Value::String(run.output_text))
}
