//! Changes to a job that any process may make.

use jiff::Timestamp;

use super::locked::{LockedJob, disown_runs, id_of};
use super::resumes::catch_up;
use crate::error::Result;
use crate::job::{JobState, RunRecord, Schedule};
use crate::store::jobs::{JobId, Revision};
use crate::store::{Store, Topic, Tx};

/// A job that has just been registered.
pub(in crate::schedule) struct Registered {
    pub(in crate::schedule) id: JobId,
    pub(in crate::schedule) revision: Revision,
    /// When it first needs a tick.
    pub(in crate::schedule) wake: Timestamp,
    pub(in crate::schedule) paused: bool,
    /// The slots that its old schedule had left undecided.
    pub(in crate::schedule) skipped: Option<RunRecord>,
}

/// Adds a job, or gives the job of that name this definition. It keeps its place, its history and its pause.
pub(in crate::schedule) fn register(
    tx: &dyn Tx,
    name: &str,
    agent: Option<String>,
    schedule: Schedule,
    history_limit: u32,
) -> Result<Registered> {
    tx.job_writes().insert_job(&JobState::new(name.to_owned(), schedule.clone(), tx.now(), fastrand::u32(..)))?;
    let mut job = LockedJob::named(tx, name)?;
    job.ticker.configure(agent, history_limit);
    let skipped = job.ticker.reschedule(schedule);
    let id = job.id;
    let (state, _) = job.save()?;
    let revision = tx.job_writes().revise_job(id, &state)?;
    tx.hint(Topic::Jobs);
    let next_due = state.schedule.next_due(&state.cursor);
    let wake = next_due.filter(|_| state.open.is_empty()).unwrap_or(tx.now());
    Ok(Registered { id, revision, wake, paused: state.paused, skipped })
}

/// Deletes a job with its history.
pub(in crate::schedule) fn remove(tx: &dyn Tx, id: JobId) -> Result<()> {
    let Some(job) = tx.job_writes().lock_job(id)? else { return Ok(()) };
    let fire_ids = tx.job_writes().delete_job(id)?;
    if job.state.agent.is_some() { disown_runs(tx, &fire_ids) } else { Ok(()) }
}

/// Cancels the fires that have not started, and gives their records.
pub(in crate::schedule) fn cancel_pending(tx: &dyn Tx, id: JobId) -> Result<Vec<RunRecord>> {
    let Some(mut job) = LockedJob::load(tx, id)? else { return Ok(Vec::new()) };
    job.ticker.cancel_pending();
    let (_, changes) = job.save()?;
    Ok(changes.news.into_iter().map(|fire| fire.record).collect())
}

/// Controls for a job by name, from any process. A running scheduler notices within a second. A name that no job has
/// is an `InvalidRequest` error that [is not found](crate::Error::is_not_found).
impl Store {
    /// Holds back a job's scheduled fires, also across restarts. Fires that are already due, and manual ones, run.
    pub async fn pause_job(&self, name: &str) -> Result<()> {
        self.change_job(name, |job| {
            job.ticker.pause();
            Ok(())
        })
        .await
    }

    /// Continues a paused job from now. The slots that passed meanwhile are skipped, and their record is returned.
    pub async fn resume_job(&self, name: &str) -> Result<Option<RunRecord>> {
        self.change_job(name, |job| Ok(job.ticker.resume())).await
    }

    /// Queues a fire outside the schedule, and returns its record: pending, or skipped by the overlap policy.
    pub async fn trigger_job(&self, name: &str) -> Result<RunRecord> {
        self.change_job(name, |job| {
            catch_up(job)?;
            Ok(job.ticker.trigger())
        })
        .await
    }

    /// Deletes a job with its history. A scheduler that has the job stops it when it is next due. A fire in
    /// progress has no record from then on, and an agent's goes on as a run that [`recover`](Self::recover) continues.
    pub async fn remove_job(&self, name: &str) -> Result<()> {
        let name = name.to_owned();
        self.write(move |tx| remove(tx, id_of(tx, &name)?)).await
    }

    async fn change_job<T: Send + 'static>(
        &self,
        name: &str,
        change: impl FnOnce(&mut LockedJob<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let name = name.to_owned();
        self.write(move |tx| {
            let mut job = LockedJob::named(tx, &name)?;
            let id = job.id;
            let was_paused = job.state().paused;
            let value = change(&mut job)?;
            let (state, _) = job.save()?;
            if state.paused != was_paused {
                tx.job_writes().revise_job(id, &state)?;
            }
            tx.hint(Topic::Jobs);
            Ok(value)
        })
        .await
    }
}
