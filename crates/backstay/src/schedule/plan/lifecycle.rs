//! A fire's way from its slot to its outcome. `retry_until` is the job's next fire, which ends the retries.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{FireStatus, RunRecord, SkipReason, Skipped, SlotDecision, between, later};
use crate::error::{Error, ErrorCode, Result};
use crate::model::{Bound, BoundSource, EffectiveBound};
use crate::policy::Retry;
use crate::run::AgentRun;

/// The bound on a retry that is at work at `now`.
pub fn retry_bound(now: Timestamp, retry_until: Timestamp) -> EffectiveBound {
    EffectiveBound { name: Bound::TotalExecution, value: between(now, retry_until), source: BoundSource::Schedule }
}

/// What a fire's record keeps of an agent's answer.
pub fn output_of(run: AgentRun) -> Value {
    run.object.unwrap_or(Value::String(run.output_text))
}

/// What every driver of jobs does with a [`RunRecord`].
#[doc(hidden)]
pub trait Lifecycle: Sized {
    /// The record of a decision made at `now`: pending, or skipped.
    fn decided(job: &str, decision: SlotDecision, now: Timestamp) -> Self;

    /// The record of a fire that someone asked for at `now`: pending if `admitted`, else skipped as an overlap.
    /// `number` tells it from the job's other manual fires.
    fn manual(job: &str, number: u64, now: Timestamp, admitted: bool) -> Self;

    /// Enters the fire's outcome: succeeded, cancelled if the error says so, or else failed.
    fn finish(&mut self, outcome: Result<Option<Value>>, now: Timestamp);

    /// One record for this and the `next`, if both were skipped for the same reason.
    fn joined_with(self, next: &Self) -> Option<Self>;

    /// Someone has resumed the fire's run. It is running again, and ends as that run does, with no retry.
    fn reopen(&mut self);

    /// Whether a fire that is due at `now` overlaps this one. A retry that it cuts off is not in its way.
    fn is_in_the_way(&self, retry_until: Option<Timestamp>, now: Timestamp) -> bool;

    /// Sets `retry_at` after an attempt failed at `now`, or gives the error back if the fire has failed for good.
    fn plan_retry(&mut self, retry: &Retry, error: Error, retry_until: Option<Timestamp>, now: Timestamp)
    -> Result<()>;

    /// Ends a back-off, or gives the last attempt's error if a restart, a suspend or a step of the clock has used up
    /// the fire's time.
    fn begin_retry(&mut self, retry_until: Option<Timestamp>, now: Timestamp) -> Result<()>;
}

impl Lifecycle for RunRecord {
    fn decided(job: &str, decision: SlotDecision, now: Timestamp) -> Self {
        let (scheduled_at, jitter_offset, skipped) = match decision {
            SlotDecision::Fire { scheduled_at, jitter_offset, .. } => (scheduled_at, jitter_offset, None),
            SlotDecision::Skip { scheduled_at, skipped } => (scheduled_at, Duration::ZERO, Some(skipped)),
        };
        Self {
            job: job.to_owned(),
            fire_id: format!("{job}@{scheduled_at}"),
            scheduled_at,
            fired_at: None,
            finished_at: skipped.map(|_| now),
            jitter_offset,
            attempt: 0,
            status: match skipped.map(|skipped| skipped.reason) {
                None => FireStatus::Pending,
                Some(SkipReason::Overlap) => FireStatus::SkippedOverlap,
                Some(_) => FireStatus::SkippedMisfire,
            },
            output: None,
            usage: None,
            error: None,
            retry_at: None,
            skipped,
            manual: false,
            resumed: false,
        }
    }

    fn manual(job: &str, number: u64, now: Timestamp, admitted: bool) -> Self {
        let skipped = Skipped { reason: SkipReason::Overlap, count: 1, more: false, through: now };
        let decision = match admitted {
            true => SlotDecision::Fire { scheduled_at: now, jitter_offset: Duration::ZERO, replaces: false },
            false => SlotDecision::Skip { scheduled_at: now, skipped },
        };
        Self { fire_id: format!("{job}@{now:.0}.manual-{number}"), manual: true, ..Self::decided(job, decision, now) }
    }

    fn finish(&mut self, outcome: Result<Option<Value>>, now: Timestamp) {
        (self.status, self.output, self.error) = match outcome {
            Ok(output) => (FireStatus::Succeeded, output, None),
            Err(error) if error.code == ErrorCode::Cancelled => (FireStatus::Cancelled, None, Some(error)),
            Err(error) => (FireStatus::Failed, None, Some(error)),
        };
        (self.finished_at, self.retry_at) = (Some(now), None);
    }

    fn joined_with(self, next: &Self) -> Option<Self> {
        let (own, added) = self.skipped.zip(next.skipped).filter(|(own, added)| own.reason == added.reason)?;
        let skipped = Skipped { count: own.count.saturating_add(added.count), more: own.more || added.more, ..added };
        Some(Self { skipped: Some(skipped), finished_at: next.finished_at, manual: self.manual && next.manual, ..self })
    }

    fn reopen(&mut self) {
        (self.status, self.resumed) = (FireStatus::Running, true);
        (self.finished_at, self.retry_at, self.error) = (None, None, None);
    }

    fn is_in_the_way(&self, retry_until: Option<Timestamp>, now: Timestamp) -> bool {
        let is_retried = self.status == FireStatus::Running && (self.is_retry() || self.retry_at.is_some());
        let is_cut_off = is_retried && retry_until.is_some_and(|until| until <= now);
        !self.status.is_finished() && !is_cut_off
    }

    fn plan_retry(
        &mut self,
        retry: &Retry,
        error: Error,
        retry_until: Option<Timestamp>,
        now: Timestamp,
    ) -> Result<()> {
        let plan = || {
            let at = later(now, retry.delay_after(self.attempt, &error)?);
            retry_until.is_none_or(|until| at < until).then_some(at)
        };
        // The policy may hold the user's predicate.
        let may_retry = error.code != ErrorCode::Cancelled && !self.resumed;
        match catch_unwind(AssertUnwindSafe(plan)).ok().flatten().filter(|_| may_retry) {
            Some(at) => (self.retry_at, self.error) = (Some(at), Some(error)),
            None => return Err(error),
        }
        Ok(())
    }

    fn begin_retry(&mut self, retry_until: Option<Timestamp>, now: Timestamp) -> Result<()> {
        if let Some(error) = self.error.take_if(|_| retry_until.is_some_and(|until| until <= now)) {
            return Err(error);
        }
        (self.retry_at, self.attempt) = (None, self.attempt.saturating_add(1));
        Ok(())
    }
}
