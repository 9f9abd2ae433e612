//! The handle of a registered job.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::callbacks::{Callbacks, callback_setters};
use super::engine::{Engine, LocalJob, StopMode};
use super::event::JobEvents;
use crate::error::{Error, Result};
use crate::job::{JobCounters, RunRecord};
use crate::store::{Store, lock};

/// Controls a job. Dropping it does not stop the job.
#[derive(Clone)]
pub struct ScheduledJob {
    engine: Arc<Engine>,
    job: Arc<LocalJob>,
}

/// What stopping a job does to its unfinished fires, and how long it waits for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// Fires that have started get this long to finish, and are then cancelled.
    Drain(Duration),
    /// Fires are cancelled at once, queued ones too, and get this long to wind up.
    Cancel(Duration),
}

impl Stop {
    pub(super) fn into_parts(self) -> (StopMode, Duration) {
        match self {
            Self::Drain(limit) => (StopMode::Drain, limit),
            Self::Cancel(limit) => (StopMode::Cancel, limit),
        }
    }
}

impl ScheduledJob {
    pub(super) fn new(engine: Arc<Engine>, job: Arc<LocalJob>) -> Self {
        Self { engine, job }
    }

    /// The job's name. One that was given none has a random one.
    pub fn name(&self) -> &str {
        &self.job.name
    }

    /// The store that has the job, and an agent's runs for it.
    pub fn store(&self) -> &Store {
        &self.engine.store
    }

    /// As [`Store::pause_job`].
    pub async fn pause(&self) -> Result<()> {
        self.store().pause_job(self.name()).await?;
        self.engine.wake(self.job.id);
        Ok(())
    }

    /// As [`Store::resume_job`].
    pub async fn resume(&self) -> Result<()> {
        if let Some(skipped) = self.store().resume_job(self.name()).await? {
            self.job.announce(skipped);
        }
        self.engine.wake(self.job.id);
        Ok(())
    }

    /// As [`Store::trigger_job`]. It works while the job is paused, and is an `InvalidRequest` once it is stopped.
    pub async fn trigger_now(&self) -> Result<RunRecord> {
        if self.engine.job(self.name()).is_none() {
            return Err(Error::conflict(format!("the job {:?} has stopped", self.name())));
        }
        let record = self.store().trigger_job(self.name()).await?;
        if record.status.is_finished() {
            self.job.announce(record.clone());
        }
        self.engine.wake(self.job.id);
        Ok(record)
    }

    /// Takes the job off this scheduler. Its place and history stay in the store, and other processes go on with it.
    /// Returns whether its fires ended within the time limit.
    pub async fn stop(&self, how: Stop) -> bool {
        let (mode, limit) = how.into_parts();
        self.engine.stop(self.job.clone(), mode, limit).await
    }

    /// Stops the job, and then deletes it from the store with its history.
    pub async fn remove(&self, how: Stop) -> Result<()> {
        self.stop(how).await;
        // The name may have been registered again while the old job drained.
        if self.engine.job(self.name()).is_some() { Ok(()) } else { self.store().remove_job(self.name()).await }
    }

    /// Resolves when the job is stopped, or when its schedule is over and its fires and callbacks have finished.
    pub async fn wait(&self) {
        drop(self.job.ended.subscribe().wait_for(|&ended| ended).await);
    }

    /// Whether [`wait`](Self::wait) would resolve at once.
    pub fn has_ended(&self) -> bool {
        *self.job.ended.borrow()
    }

    /// As [`Store::job_next_runs`]. A job that has ended has none.
    pub async fn next_runs(&self, count: usize) -> Result<Vec<Timestamp>> {
        if self.has_ended() { Ok(Vec::new()) } else { self.store().job_next_runs(self.name(), count).await }
    }

    /// The latest records, newest first.
    pub async fn history(&self, limit: usize) -> Result<Vec<RunRecord>> {
        self.store().job_history(self.name(), limit).await
    }

    /// The job's totals.
    pub async fn counters(&self) -> Result<JobCounters> {
        Ok(self.store().job(self.name()).await?.counters)
    }

    /// The job's events in this process, from now until it ends.
    pub fn events(&self) -> JobEvents {
        JobEvents::new(self.job.subscribe(), true)
    }

    callback_setters!(&Self);

    fn set_callback(&self, set: impl FnOnce(&mut Callbacks)) -> &Self {
        set(&mut lock(&self.job.callbacks));
        self
    }
}

impl fmt::Debug for ScheduledJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScheduledJob").field("name", &self.name()).finish_non_exhaustive()
    }
}
