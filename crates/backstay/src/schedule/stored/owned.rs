//! A worker's writes to its own fire.
//!
//! Each is fenced by the owner in the fire's row, and not by the lease. So a result that is in hand outlives a lost
//! lease, unless another process has in fact taken the fire.

use jiff::Timestamp;

use super::locked::LockedJob;
use crate::error::Result;
use crate::store::jobs::{FireRow, JobId};
use crate::store::{Topic, Tx};

/// What a worker learns of its job from a write.
pub(in crate::schedule) struct Saved {
    /// The job's next scheduled fire.
    pub(in crate::schedule) next_due: Option<Timestamp>,
    /// The job has other open fires, which may now start, or it has no slot left.
    pub(in crate::schedule) needs_tick: bool,
}

/// Writes the fire's progress, and counts its outcome if it has one. `None` if the fire is no longer the worker's.
pub(in crate::schedule) fn save_fire(tx: &dyn Tx, job: JobId, fire: FireRow) -> Result<Option<Saved>> {
    lock_owned(tx, job, &fire)?.map(|job| write(job, fire, false)).transpose()
}

/// As [`save_fire`], and moves the fire into the history.
pub(in crate::schedule) fn close_fire(tx: &dyn Tx, job: JobId, fire: FireRow) -> Result<Option<Saved>> {
    if let Some(job) = lock_owned(tx, job, &fire)? {
        return write(job, fire, true).map(Some);
    }
    // An earlier try of this write may have committed, though it reported a failure.
    let is_own = |closed: FireRow| closed.number == fire.number && closed.record.finished_at == fire.record.finished_at;
    let was_closed = tx.jobs().past_fire(job, &fire.record.fire_id)?.is_some_and(is_own);
    Ok(was_closed.then_some(Saved { next_due: None, needs_tick: true }))
}

/// Leaves the fire, as it was last saved, for any scheduler to take over.
pub(in crate::schedule) fn release_fire(tx: &dyn Tx, job: JobId, fire: &FireRow) -> Result<()> {
    let Some(mut job) = lock_owned(tx, job, fire)? else { return Ok(()) };
    job.ticker.update(fire.number, |stored| stored.driver.owner = None);
    tx.hint(Topic::Jobs);
    job.save().map(drop)
}

fn lock_owned<'a>(tx: &'a dyn Tx, job: JobId, fire: &FireRow) -> Result<Option<LockedJob<'a>>> {
    let is_owner = |stored: &FireRow| stored.driver.owner == fire.driver.owner;
    let job = LockedJob::with_fire(tx, job, fire.number)?;
    Ok(job.filter(|job| job.state().open_fire(fire.number).is_some_and(is_owner)))
}

fn write(mut job: LockedJob<'_>, fire: FireRow, closes: bool) -> Result<Saved> {
    let LockedJob { tx, id, .. } = job;
    let number = fire.number;
    // A tick may have replaced the fire since the worker read it.
    job.ticker.update(number, |stored| *stored = FireRow { is_replaced: stored.is_replaced, ..fire });
    if closes {
        job.ticker.close(number);
    }
    let (state, _) = job.save()?;
    Ok(Saved { next_due: state.next_due(), needs_tick: state.is_over() || tx.jobs().has_open_fires(id)? })
}
