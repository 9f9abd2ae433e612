//! The runs and fires that this process drives through one store.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::store::{Sql, Store, lock};

/// How soon a run hears that another process has cancelled it.
const CANCEL_POLL: Duration = Duration::from_millis(500);

/// How long fires get to let go once the grace is over. One that blocks its thread must not hold a shutdown for ever.
const LET_GO: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(in crate::store) struct Active {
    /// Each run's token. Within a process, this is what gives a run one owner.
    runs: Mutex<HashMap<String, CancellationToken>>,
    pub(super) left: Notify,
    /// The work of schedulers, which a shutdown waits for as it does for runs.
    fires: TaskTracker,
    #[cfg(feature = "web")]
    pub(super) live: super::Shared<super::Live>,
    is_polling: AtomicBool,
    /// Start nothing new.
    pub(super) draining: CancellationToken,
    /// Drop what is in flight.
    pub(super) halted: CancellationToken,
    /// Ends the current recovery.
    pub(super) recovery: Mutex<Option<tokio_util::sync::DropGuard>>,
}

/// The sole right, in this process, to drive one run.
pub(super) struct Seat {
    active: Arc<Active>,
    pub(super) run_id: String,
}

impl Active {
    pub(super) fn seat(self: &Arc<Self>, run_id: &str, token: &CancellationToken) -> Option<Seat> {
        let mut runs = lock(&self.runs);
        let Entry::Vacant(free) = runs.entry(run_id.to_owned()) else { return None };
        free.insert(token.clone());
        Some(Seat { active: Arc::clone(self), run_id: run_id.to_owned() })
    }

    pub(super) fn has(&self, run_id: &str) -> bool {
        lock(&self.runs).contains_key(run_id)
    }

    pub(super) fn cancel(&self, run_id: &str) {
        let token = lock(&self.runs).get(run_id).cloned();
        token.iter().for_each(CancellationToken::cancel);
    }

    /// Resolves when no fire and no run is left.
    pub(super) async fn emptied(&self) {
        self.fires.close();
        tokio::select! {
            biased;
            () = self.fires.wait() => {}
            () = async { self.halted.cancelled().await; tokio::time::sleep(LET_GO).await } => {}
        }
        loop {
            let left = self.left.notified();
            if self.is_empty() {
                return;
            }
            left.await;
        }
    }

    fn is_empty(&self) -> bool {
        lock(&self.runs).is_empty()
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        lock(&self.active.runs).remove(&self.run_id);
        self.active.left.notify_waiters();
    }
}

#[cfg(feature = "schedule")]
impl Store {
    /// Makes a [`shutdown`](Self::shutdown) wait, within its grace, until the token is dropped.
    pub(crate) fn hold_shutdown(&self) -> tokio_util::task::task_tracker::TaskTrackerToken {
        self.active().fires.token()
    }

    /// Two new tokens, which fire when a shutdown begins and when its grace is over.
    pub(crate) fn shutdown_tokens(&self) -> (CancellationToken, CancellationToken) {
        (self.active().draining.child_token(), self.active().halted.child_token())
    }
}

impl Store {
    pub(super) fn active(&self) -> &Arc<Active> {
        &self.0.runs
    }

    /// While this process drives any run, one task looks for requests to cancel them.
    pub(super) fn watch_for_cancellations(&self) {
        if self.path().is_none() || self.active().is_polling.swap(true, Ordering::AcqRel) {
            return;
        }
        let (store, polling) = (Arc::downgrade(&self.0), Polling(Arc::clone(self.active())));
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(CANCEL_POLL).await;
                let Some(store) = store.upgrade().map(Store) else { return };
                if polling.0.is_empty() {
                    drop(polling);
                    // A run may have come between the look and the drop.
                    return if !store.active().is_empty() {
                        store.watch_for_cancellations();
                    };
                }
                let sql = "SELECT id FROM runs INDEXED BY runs_to_cancel WHERE cancel_asked";
                let asked: Vec<String> =
                    store.read(move |db| db.all(sql, [], |row| Ok(row.get(0)?))).await.unwrap_or_default();
                asked.iter().for_each(|run_id| polling.0.cancel(run_id));
            }
        });
    }
}

/// Also says that the polling is over when its runtime ends before the store does.
struct Polling(Arc<Active>);

impl Drop for Polling {
    fn drop(&mut self) {
        self.0.is_polling.store(false, Ordering::Release);
    }
}
