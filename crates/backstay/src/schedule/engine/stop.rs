//! How a job ends: by a stop, or with its schedule.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::local_job::{LocalJob, Work};
use super::shared::Engine;
use crate::schedule::stored;
use crate::store::lock;

/// How long fires that have been told to end get to write their records.
pub(super) const WIND_UP: Duration = Duration::from_secs(5);

/// How long a job whose schedule is over waits for its callbacks.
const LAST_CALLBACKS: Duration = Duration::from_secs(30);

/// What a stop does to a job's fires.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::schedule) enum StopMode {
    /// Fires may finish, and are cancelled at the limit.
    Drain,
    /// Fires are cancelled at once.
    Cancel,
    /// Attempts may finish. What is left is released, for the next scheduler.
    Release,
}

impl Engine {
    /// Stops a job, whether or not the future is awaited. It gives whether the job's fires ended within `limit`.
    pub(in crate::schedule) fn stop(
        self: &Arc<Self>,
        job: Arc<LocalJob>,
        mode: StopMode,
        limit: Duration,
    ) -> impl Future<Output = bool> + use<> {
        let address = Arc::as_ptr(&job).addr();
        let mut agenda = lock(&self.agenda);
        agenda.remove(&job);
        agenda.stopping.insert(address, job.clone());
        drop(agenda);
        self.changed.notify_one();
        match mode {
            StopMode::Drain => {}
            StopMode::Cancel => job.cancel.cancel(),
            StopMode::Release => job.release.cancel(),
        }
        let engine = self.clone();
        let stopping = tokio::spawn(async move {
            let in_time = engine.wind_down(&job, mode, limit).await;
            lock(&engine.agenda).stopping.remove(&address);
            job.end();
            in_time
        });
        async { stopping.await.unwrap_or(false) }
    }

    /// Waits for the job's fires and callbacks, and ends the fires that outlast `limit`. Says whether none did.
    async fn wind_down(&self, job: &LocalJob, mode: StopMode, limit: Duration) -> bool {
        let started = Instant::now();
        let in_time = timeout(limit, job.fires.wait()).await.is_ok();
        if !in_time {
            if mode != StopMode::Release {
                job.cancel.cancel();
                drop(timeout(WIND_UP, job.fires.wait()).await);
            }
            job.release_now.cancel();
            drop(timeout(WIND_UP, job.fires.wait()).await);
        }
        if job.is_unnamed || mode == StopMode::Cancel {
            let id = job.id;
            match self.store.write(move |tx| stored::cancel_pending(tx, id)).await {
                Ok(records) => records.into_iter().for_each(|record| job.announce(record)),
                Err(error) => job.store_failed(error),
            }
        }
        drop(timeout(limit.saturating_sub(started.elapsed()), job.calls.wait()).await);
        in_time
    }

    /// Ends a job whose schedule is over. One with a name stays registered, so that it can still be triggered.
    pub(super) fn complete(self: &Arc<Self>, job: Arc<LocalJob>, work: Arc<Work>) {
        let engine = self.clone();
        tokio::spawn(async move {
            let quiet = async {
                job.fires.wait().await;
                job.calls.wait().await;
            };
            drop(timeout(LAST_CALLBACKS, quiet).await);
            let mut agenda = lock(&engine.agenda);
            if agenda.entry_of(&job).is_some_and(|entry| Arc::ptr_eq(&entry.work, &work)) {
                if job.is_unnamed {
                    drop(agenda);
                    drop(engine.stop(job, StopMode::Drain, WIND_UP));
                } else {
                    job.end();
                }
            }
        });
    }
}
