//! A fire's way through its attempts. `retry_until` is the job's next fire, which ends the retries.

use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::Timestamp;

use super::{FireStatus, RunRecord, between, retry_time};
use crate::error::{Error, ErrorCode, Result};
use crate::model::{Bound, BoundSource, EffectiveBound};
use crate::policy::Retry;

/// The bound on a retry that is at work at `now`.
pub fn retry_bound(now: Timestamp, retry_until: Timestamp) -> EffectiveBound {
    EffectiveBound { name: Bound::TotalExecution, value: between(now, retry_until), source: BoundSource::Schedule }
}

impl RunRecord {
    /// Whether a fire that is due at `now` overlaps this one. A retry that it cuts off is not in its way.
    pub fn is_in_the_way(&self, retry_until: Option<Timestamp>, now: Timestamp) -> bool {
        let is_retried = self.status == FireStatus::Running && (self.attempt > 1 || self.retry_at.is_some());
        let is_cut_off = is_retried && retry_until.is_some_and(|until| until <= now);
        !self.status.is_final() && !is_cut_off
    }

    /// Sets `retry_at` after an attempt failed at `now`, or gives the error back if the fire has failed for good.
    pub fn plan_retry(
        &mut self,
        retry: &Retry,
        error: Error,
        retry_until: Option<Timestamp>,
        now: Timestamp,
    ) -> Result<()> {
        let plan = || retry_time(retry, self.attempt, &error, now, retry_until);
        // The policy may hold the user's predicate.
        match catch_unwind(AssertUnwindSafe(plan)).ok().flatten().filter(|_| error.code != ErrorCode::Cancelled) {
            Some(at) => (self.retry_at, self.error) = (Some(at), Some(error)),
            None => return Err(error),
        }
        Ok(())
    }

    /// Ends a back-off, or gives the last attempt's error if a restart, a suspend or a step of the clock has used up
    /// the fire's time.
    pub fn begin_retry(&mut self, retry_until: Option<Timestamp>, now: Timestamp) -> Result<()> {
        if let Some(error) = self.error.take_if(|_| retry_until.is_some_and(|until| until <= now)) {
            return Err(error);
        }
        (self.retry_at, self.attempt) = (None, self.attempt.saturating_add(1));
        Ok(())
    }
}
