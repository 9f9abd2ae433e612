//! One tick on a store: it decides a job's due slots, and claims the fires that this process is to work on.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::locked::LockedJob;
use super::resumes::{catch_up, jobs_with_reopened_runs};
use crate::durable::is_run_driven;
use crate::error::Result;
use crate::job::{FireStatus, RunRecord};
use crate::store::fire_claims::{Origin, TickToken};
use crate::store::jobs::{FireRow, JobId, Revision};
use crate::store::{Lease, Reads, Tx};

/// What the scheduler is to do once a tick is committed.
#[derive(Default)]
pub(in crate::schedule) struct Tick {
    /// The fires that this process now owns, each of which needs a worker.
    pub(in crate::schedule) claimed: Vec<(FireRow, Origin)>,
    /// To be kept until the claims are confirmed.
    pub(in crate::schedule) token: TickToken,
    /// The records of slots that were skipped, and of fires that were cancelled before they started.
    pub(in crate::schedule) never_started: Vec<RunRecord>,
    /// The numbers of the replaced fires, whose workers are to cancel them.
    pub(in crate::schedule) fires_to_cancel: Vec<u64>,
    /// The ids of replaced fires that have no worker, because whoever resumed their run is driving it.
    pub(in crate::schedule) runs_to_cancel: Vec<String>,
    pub(in crate::schedule) next_due: Option<Timestamp>,
    pub(in crate::schedule) paused: bool,
    /// The schedule has no slot left.
    pub(in crate::schedule) is_over: bool,
    /// Some fire, here or in another process, has no outcome yet.
    pub(in crate::schedule) has_unfinished: bool,
}

/// Returns `None` if the job has been removed. `running_here` has the numbers of the fires that this scheduler still
/// works on, perhaps under a lease that it has lost.
pub(in crate::schedule) fn tick(
    tx: &dyn Tx,
    lease: &Lease,
    id: JobId,
    running_here: &BTreeSet<u64>,
) -> Result<Option<Tick>> {
    lease.check(tx)?;
    let Some(mut job) = LockedJob::load(tx, id)? else { return Ok(None) };
    catch_up(&mut job)?;
    job.ticker.decide_due_slots();
    let mut tick = Tick::default();
    adopt_free_fires(&mut job, lease, running_here, &mut tick)?;
    for number in job.ticker.start_pending() {
        claim(&mut job, lease, number, Origin::Started, &mut tick);
    }
    let (state, changes) = job.save()?;

    // A fire that has started is announced by its worker.
    let records = changes.news.into_iter().map(|fire| fire.record);
    tick.never_started = records.filter(|record| record.fired_at.is_none()).collect();
    tick.fires_to_cancel = state.open.iter().filter(|fire| fire.is_replaced).map(|fire| fire.number).collect();
    tick.next_due = state.next_due();
    tick.paused = state.paused;
    tick.is_over = state.is_over();
    tick.has_unfinished = state.open.iter().any(|fire| !fire.record.status.is_finished());
    Ok(Some(tick))
}

/// Claims each fire that has started, and that neither a living owner nor someone who resumed its run is working on.
fn adopt_free_fires(
    job: &mut LockedJob<'_>,
    lease: &Lease,
    running_here: &BTreeSet<u64>,
    tick: &mut Tick,
) -> Result<()> {
    let mut free = Vec::new();
    for fire in job.state().open.iter().filter(|fire| fire.record.status != FireStatus::Pending) {
        if running_here.contains(&fire.number) {
            continue;
        }
        if fire.driver.owner == Some(lease.owner()) {
            let unconfirmed = lease.active().fire_claims.of_failed_tick(job.id, fire.number);
            free.extend(unconfirmed.map(|origin| (fire.number, origin)));
        } else if lease.is_held(job.tx, fire.driver.owner)? {
            continue;
        } else if !(job.has_runs() && is_run_driven(job.tx, lease, &fire.record.fire_id)?) {
            free.push((fire.number, if fire.driver.owner.is_some() { Origin::Crashed } else { Origin::Released }));
        } else if fire.is_replaced {
            tick.runs_to_cancel.push(fire.record.fire_id.clone());
        }
    }
    for (number, origin) in free {
        claim(job, lease, number, origin, tick);
    }
    Ok(())
}

fn claim(job: &mut LockedJob<'_>, lease: &Lease, number: u64, origin: Origin, tick: &mut Tick) {
    job.ticker.update(number, |fire| fire.driver.owner = Some(lease.owner()));
    lease.active().fire_claims.add(job.id, number, origin, &tick.token);
    tick.claimed.extend(job.state().open_fire(number).map(|fire| (fire.clone(), origin)));
}

/// The jobs that need a tick for another reason than the clock.
#[derive(Default)]
pub(in crate::schedule) struct Attention {
    /// Jobs that were registered, paused or resumed, each with its latest revision.
    pub(in crate::schedule) revised: Vec<(JobId, Revision)>,
    /// Jobs with a fire that is pending, replaced, resumed or without a living owner.
    pub(in crate::schedule) with_work: Vec<JobId>,
}

/// `seen` is the latest revision that the caller knows of.
pub(in crate::schedule) fn needing_attention(db: &dyn Reads, seen: Revision) -> Result<Attention> {
    let mut with_work = db.jobs().jobs_with_unattended_fires(&db.living_owners()?)?;
    with_work.extend(jobs_with_reopened_runs(db)?);
    Ok(Attention { revised: db.jobs().revised_jobs(seen)?, with_work })
}
