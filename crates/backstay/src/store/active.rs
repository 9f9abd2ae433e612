//! The runs and fires that this process is working on through one store.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, Semaphore, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::live::Draft;
use super::sync::{WeakMap, lock};

/// The permits of [`ActiveWork::suspects`]. A suspect that takes them all goes on alone.
pub(crate) const SUSPECT_PERMITS: u32 = 4096;

pub(crate) struct ActiveWork {
    /// The token that cancels each run. All tasks of a process share one owner, so the database cannot keep two of them
    /// off one run. This map does.
    runs: Mutex<HashMap<String, CancellationToken>>,
    run_left: Notify,
    /// The work of schedulers, which a shutdown waits for as it does for runs.
    pub(crate) fires: TaskTracker,
    #[cfg(feature = "jobs")]
    pub(crate) fire_claims: super::fire_claims::FireClaims,
    /// The model call that each run has in flight.
    pub(crate) drafts: WeakMap<watch::Sender<Draft>>,
    /// Limits how much of the work that is suspected of killing its process goes on at once.
    pub(crate) suspects: Arc<Semaphore>,
    /// A task is watching for requests to cancel these runs.
    pub(crate) watches_cancel_requests: AtomicBool,
    /// Fires when a shutdown begins: start nothing new.
    pub(crate) draining: CancellationToken,
    /// Fires when the shutdown's grace is over: drop what is in flight.
    pub(crate) stopped: CancellationToken,
    /// Ends the current recovery when it is replaced.
    pub(crate) recovery: Mutex<Option<DropGuard>>,
}

impl Default for ActiveWork {
    fn default() -> Self {
        Self {
            runs: Mutex::default(),
            run_left: Notify::new(),
            fires: TaskTracker::new(),
            #[cfg(feature = "jobs")]
            fire_claims: Default::default(),
            drafts: WeakMap::default(),
            suspects: Arc::new(Semaphore::new(SUSPECT_PERMITS as usize)),
            watches_cancel_requests: AtomicBool::new(false),
            draining: CancellationToken::new(),
            stopped: CancellationToken::new(),
            recovery: Mutex::default(),
        }
    }
}

/// The sole right, in this process, to claim and drive one run.
pub(crate) struct ActiveRun {
    active: Arc<ActiveWork>,
    run_id: String,
}

impl ActiveWork {
    /// `None` if another task of this process has the run.
    pub(crate) fn enter(self: &Arc<Self>, run_id: &str, token: &CancellationToken) -> Option<ActiveRun> {
        let mut runs = lock(&self.runs);
        let Entry::Vacant(free) = runs.entry(run_id.to_owned()) else { return None };
        free.insert(token.clone());
        Some(ActiveRun { active: Arc::clone(self), run_id: run_id.to_owned() })
    }

    pub(crate) fn has_run(&self, run_id: &str) -> bool {
        lock(&self.runs).contains_key(run_id)
    }

    pub(crate) fn has_runs(&self) -> bool {
        !lock(&self.runs).is_empty()
    }

    pub(crate) fn cancel_run(&self, run_id: &str) {
        let token = lock(&self.runs).get(run_id).cloned();
        if let Some(token) = token {
            token.cancel();
        }
    }

    pub(crate) async fn no_run_left(&self) {
        loop {
            let left = self.run_left.notified();
            if !self.has_runs() {
                return;
            }
            left.await;
        }
    }
}

impl Drop for ActiveRun {
    fn drop(&mut self) {
        lock(&self.active.runs).remove(&self.run_id);
        self.active.run_left.notify_waiters();
    }
}
