//! The user's callbacks, kept where they can neither block nor break a job.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::event::JobEvent;
use crate::job::RunRecord;
use crate::store::{Store, lock};

/// A scheduler's callbacks take at most this many of tokio's blocking threads, which the store's reads need too.
const MOST_THREADS: usize = 128;
const LONGEST_QUEUE: usize = 4096;

pub(super) type Callback = Arc<dyn Fn(&RunRecord) + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Callbacks {
    pub(super) on_fire: Option<Callback>,
    pub(super) on_success: Option<Callback>,
    pub(super) on_error: Option<Callback>,
    pub(super) on_skip: Option<Callback>,
    pub(super) on_waiting: Option<Callback>,
}

impl Callbacks {
    /// `on_error` is not among these: the fire's worker calls it, and records that it did.
    pub(super) fn for_event(&self, event: &JobEvent) -> Option<(Callback, Arc<RunRecord>)> {
        let (callback, record) = match event {
            JobEvent::Fired(record) => (&self.on_fire, record),
            JobEvent::Succeeded(record) => (&self.on_success, record),
            JobEvent::Skipped(record) => (&self.on_skip, record),
            JobEvent::Waiting(record) => (&self.on_waiting, record),
            _ => return None,
        };
        Some((callback.clone()?, record.clone()))
    }
}

/// Writes a method for each callback, which hands it to the type's own `set_callback`.
macro_rules! callback_setters {
    ($this:ty) => {
        callback_setters! { $this:
            /// Called when a fire's first attempt starts.
            on_fire
            /// Called when a fire has succeeded.
            on_success
            /// Called once for a fire whose last attempt failed, after its record is committed. If the process dies
            /// before it returns, it is called again after the restart. Without it, failures are logged.
            on_error
            /// Called with the record of slots that were skipped.
            on_skip
            /// Called when a fire starts to wait for a person.
            on_waiting
        }
    };
    ($this:ty: $($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        ///
        /// It runs on a thread that may block.
        pub fn $name(self: $this, callback: impl Fn(&RunRecord) + Send + Sync + 'static) -> $this {
            self.set_callback(|callbacks| callbacks.$name = Some(std::sync::Arc::new(callback)))
        }
    )*};
}
pub(super) use callback_setters;

/// The threads on which a scheduler's callbacks run.
#[derive(Clone)]
pub(super) struct CallbackThreads(Arc<Semaphore>);

impl Default for CallbackThreads {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MOST_THREADS)))
    }
}

impl CallbackThreads {
    /// Returns false if the runtime is shutting down and the callback did not run.
    pub(super) async fn call(&self, callback: Callback, record: Arc<RunRecord>) -> bool {
        let permit = self.0.clone().acquire_owned().await;
        let argument = record.clone();
        let call = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            callback(&argument);
        });
        match call.await {
            Err(error) if error.is_cancelled() => return false,
            Err(error) => tracing::error!(fire = record.fire_id, %error, "a job's callback panicked"),
            Ok(()) => {}
        }
        true
    }
}

/// Calls one job's callbacks in order, so one that blocks takes a single thread. The call at the front is the one
/// in progress.
#[derive(Clone, Default)]
pub(super) struct CallbackQueue(Arc<Mutex<VecDeque<Call>>>);

type Call = (Callback, Arc<RunRecord>);

impl CallbackQueue {
    /// Both `tracker` and the shutdown of `store` wait for the call.
    pub(super) fn push(&self, call: Call, threads: &CallbackThreads, tracker: &TaskTracker, store: &Store) {
        let mut queue = lock(&self.0);
        if queue.len() >= LONGEST_QUEUE {
            return tracing::error!(fire = call.1.fire_id, "a job's callback is stuck, so a call to it is dropped");
        }
        queue.push_back(call.clone());
        if queue.len() == 1 {
            tracker.spawn(self.clone().call_in_order(call, threads.clone(), store.hold_shutdown()));
        }
    }

    async fn call_in_order(self, first: Call, threads: CallbackThreads, _holds_shutdown: TaskTrackerToken) {
        let mut next = Some(first);
        while let Some((callback, record)) = next {
            threads.call(callback, record).await;
            let mut queue = lock(&self.0);
            queue.pop_front();
            next = queue.front().cloned();
        }
    }
}
