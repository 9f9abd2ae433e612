//! Bringing a job's records up to date with runs that went on without a scheduler.
//!
//! Any process can resume a fire's run. Whoever next looks at the job updates the fire's record, and leaves the fire
//! open, so that a scheduler calls its callbacks.

use std::collections::BTreeSet;

use super::locked::{LockedJob, reopened_runs};
use crate::durable::{acknowledge_reopening, find_run, pin_run};
use crate::error::Result;
use crate::job::{AttemptReport, FireStatus, Progress, output_of};
use crate::policy::Retry;
use crate::run::Outcome;
use crate::store::jobs::{FireRow, JobId};
use crate::store::{Reads, Store, StoredRun, StoredStatus};

impl Store {
    /// Brings this job, or all, up to date before a read. It writes only if a record is behind its run.
    pub(super) async fn catch_up_jobs(&self, name: Option<&str>) {
        let name = name.map(str::to_owned);
        // If this read fails, so does the caller's own.
        let behind = self.read(move |db| jobs_behind(db, name.as_deref())).await.unwrap_or_default();
        for id in behind {
            let written = self.write(move |tx| {
                let Some(mut job) = LockedJob::load(tx, id)? else { return Ok(()) };
                catch_up(&mut job)?;
                job.save().map(drop)
            });
            // A store that is full can still be read.
            if let Err(error) = written.await {
                return tracing::warn!(%error, "a job's history does not yet show the runs that were resumed");
            }
        }
    }
}

/// Reopens the fires whose runs were resumed, and has each fire with no owner follow its run.
pub(super) fn catch_up(job: &mut LockedJob<'_>) -> Result<()> {
    if !job.has_runs() {
        return Ok(());
    }
    let tx = job.tx;
    for run_id in reopened_runs(tx, &job.state().name)? {
        acknowledge_reopening(tx, &run_id)?;
        job.load_past_fire(&run_id)?;
        if job.ticker.reopen(&run_id).is_none() {
            // The fire has already succeeded with this run, and needs it no longer.
            pin_run(tx, &run_id, false)?;
        }
    }
    for (number, run_id) in fires_behind(tx, &job.state().open)? {
        let Some(run) = find_run(tx, &run_id)? else { continue };
        job.ticker.update(number, |fire| {
            fire.driver.owner = None;
            fire.follow(report_of(&run), &Retry::default(), run.summary.updated_at);
        });
    }
    Ok(())
}

/// The jobs that the reopened runs belong to.
pub(super) fn jobs_with_reopened_runs(db: &dyn Reads) -> Result<Vec<JobId>> {
    let names: BTreeSet<_> = db.reopened_runs()?.into_iter().filter_map(|run| run.job).collect();
    names.iter().filter_map(|name| db.jobs().job_id(name).transpose()).collect()
}

/// What a stored run says of its fire's latest attempt.
fn report_of(run: &StoredRun) -> AttemptReport {
    let progress = match run.outcome().filter(|_| run.summary.status.is_finished()) {
        Some(outcome) => match outcome.and_then(Outcome::finished) {
            Ok(answer) => Progress::Succeeded(Some(output_of(answer))),
            Err(error) => Progress::Failed(error),
        },
        None if run.summary.status == StoredStatus::Waiting => Progress::Waiting,
        None => Progress::Running,
    };
    let unknown_outcomes = Some(run.summary.unknown_outcomes.clone());
    AttemptReport { progress, usage: Some(run.summary.usage), unknown_outcomes }
}

/// The jobs that [`catch_up`] would change: all of them, or only the one of this name.
fn jobs_behind(db: &dyn Reads, name: Option<&str>) -> Result<BTreeSet<JobId>> {
    let mut behind = BTreeSet::from_iter(jobs_with_reopened_runs(db)?);
    let candidates = match name {
        Some(name) => {
            let id = db.jobs().job_id(name)?;
            behind.retain(|&other| Some(other) == id);
            Vec::from_iter(id)
        }
        None => db.jobs().jobs_with_unattended_fires(&db.living_owners()?)?,
    };
    for id in candidates {
        if !fires_behind(db, &db.jobs().open_fires(id)?)?.is_empty() {
            behind.insert(id);
        }
    }
    Ok(behind)
}

/// The number and id of each fire that has no living owner, and whose run has gone on without it.
fn fires_behind(db: &dyn Reads, open: &[FireRow]) -> Result<Vec<(u64, String)>> {
    let mut behind = Vec::new();
    if !open.iter().any(FireRow::is_in_progress) {
        return Ok(behind);
    }
    let living = db.living_owners()?;
    let is_owned = |fire: &FireRow| fire.driver.owner.is_some_and(|owner| living.contains(&owner));
    for FireRow { number, record, .. } in open.iter().filter(|fire| fire.is_in_progress() && !is_owned(fire)) {
        let is_behind = match db.run(&record.fire_id)?.map(|run| run.status) {
            None => false,
            Some(StoredStatus::Succeeded) => true,
            // Anything else is left to the worker that takes the fire over, since the job may retry a failure.
            Some(_) if !record.resumed => false,
            Some(StoredStatus::Running) => record.status != FireStatus::Running,
            Some(StoredStatus::Waiting) => record.status != FireStatus::Waiting,
            Some(StoredStatus::Failed | StoredStatus::Cancelled) => true,
        };
        if is_behind {
            behind.push((*number, record.fire_id.clone()));
        }
    }
    Ok(behind)
}
