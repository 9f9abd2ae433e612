//! The handle of a scheduler.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::engine::{Engine, StopMode};
use super::event::JobEvents;
use super::handle::{ScheduledJob, Stop};
use crate::store::Store;

/// Owns jobs and their one timer. Clones share both, and jobs go on when the last clone is dropped.
///
/// Schedulers in several processes may register the same job in one store: each fire runs in one of them.
#[derive(Clone)]
pub struct Scheduler {
    pub(super) engine: Arc<Engine>,
}

impl Scheduler {
    /// A scheduler whose jobs are kept in `store`, on that store's clock.
    pub fn new(store: Store) -> Self {
        Self { engine: Arc::new(Engine::new(store)) }
    }

    /// A scheduler whose jobs end with the process.
    #[cfg(feature = "sqlite")]
    pub fn in_memory() -> crate::error::Result<Self> {
        Store::in_memory().map(Self::new)
    }

    /// Where the jobs are kept.
    pub fn store(&self) -> &Store {
        &self.engine.store
    }

    /// The jobs that are registered here and not stopped, by name.
    pub fn jobs(&self) -> Vec<ScheduledJob> {
        self.engine.jobs().into_iter().map(|job| ScheduledJob::new(self.engine.clone(), job)).collect()
    }

    /// The job of that name, if it is registered here and not stopped.
    pub fn job(&self, name: &str) -> Option<ScheduledJob> {
        self.engine.job(name).map(|job| ScheduledJob::new(self.engine.clone(), job))
    }

    /// The events of every job from now on.
    pub fn events(&self) -> JobEvents {
        JobEvents::new(Some(self.engine.events.subscribe()), false)
    }

    /// [Stops](ScheduledJob::stop) every job. Returns whether all their fires ended within the time limit.
    pub async fn stop_all(&self, how: Stop) -> bool {
        let (mode, limit) = how.into_parts();
        self.end_all(mode, limit).await
    }

    /// Stops every job for a deploy: nothing new starts, and attempts in progress get `grace` to finish. What is left
    /// is not cancelled but released, for the next scheduler that registers the job. Returns whether `grace` sufficed.
    pub async fn shutdown(&self, grace: Duration) -> bool {
        self.end_all(StopMode::Release, grace).await
    }

    async fn end_all(&self, mode: StopMode, limit: Duration) -> bool {
        let stops = self.engine.jobs_and_stopping().into_iter().map(|job| self.engine.stop(job, mode, limit));
        join_all(stops).await.into_iter().all(|in_time| in_time)
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduler").field("store", self.store()).finish_non_exhaustive()
    }
}
