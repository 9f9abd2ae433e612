//! The end of a process: releasing its runs, so that the next process can continue them.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::error::{Error, ErrorCode, Result};
use crate::store::{ActiveWork, Store};

/// How long fires get to release their work once the grace is over. A fire that blocks its thread must not hold up a
/// shutdown for ever.
const TIME_TO_RELEASE: Duration = Duration::from_secs(5);

impl Store {
    /// Releases this process's runs for the next process. Model calls, tools and fires in flight get `grace` to finish
    /// and be committed, and nothing new starts. The runs' callers get `Cancelled`, but the runs stay unfinished in the
    /// store. A tool that is still running after `grace` is stopped, with an unknown outcome.
    pub async fn shutdown(&self, grace: Duration) -> Result<()> {
        let active = self.active();
        active.draining.cancel();
        // If this write fails, the releases have failed too, and the caller should know.
        let check = || self.write(|_| Ok(()));
        let written = if timeout(grace, no_work_left(active)).await.is_ok() {
            check().await
        } else {
            active.stopped.cancel();
            // Side by side, so that a locked store costs one busy_timeout after the grace, and not one for each.
            tokio::join!(check(), no_work_left(active)).0
        };
        if written.is_err() {
            active.stopped.cancel();
            self.0.lease.end();
        }
        written
    }

    /// Whether [`shutdown`](Self::shutdown) has been called.
    pub fn is_shutting_down(&self) -> bool {
        self.active().draining.is_cancelled()
    }
}

#[cfg(feature = "jobs")]
impl Store {
    /// Makes a [`shutdown`](Self::shutdown) wait, within its grace, until the token is dropped.
    pub(crate) fn hold_shutdown(&self) -> tokio_util::task::task_tracker::TaskTrackerToken {
        self.active().fires.token()
    }

    /// Two new tokens. The first fires when a shutdown begins, and the second when its grace is over.
    pub(crate) fn shutdown_tokens(&self) -> (tokio_util::sync::CancellationToken, tokio_util::sync::CancellationToken) {
        (self.active().draining.child_token(), self.active().stopped.child_token())
    }
}

async fn no_work_left(active: &ActiveWork) {
    active.fires.close();
    let out_of_time = async {
        active.stopped.cancelled().await;
        sleep(TIME_TO_RELEASE).await;
    };
    tokio::select! {
        biased;
        () = active.fires.wait() => {}
        () = out_of_time => {}
    }
    active.no_run_left().await;
}

pub(super) fn shutting_down() -> Error {
    Error::new(ErrorCode::Cancelled, "this process is shutting down; the run is kept, for the next one to continue")
}
