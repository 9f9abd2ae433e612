//! A job as this process has it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::Error;
use crate::job::RunRecord;
use crate::policy::Retry;
use crate::schedule::callbacks::{CallbackQueue, CallbackThreads, Callbacks};
use crate::schedule::event::JobEvent;
use crate::schedule::stored;
use crate::schedule::task::Task;
use crate::store::jobs::{JobId, Revision};
use crate::store::{Store, lock};

const EVENT_BUFFER: usize = 1024;

/// What a job does, as this process registered it.
pub(super) struct Work {
    /// The job's revision in the store, as that registration left it.
    pub(super) revision: Revision,
    pub(super) retry: Retry,
    pub(super) task: Arc<dyn Task>,
}

/// What a job's handles, the timer and the workers share.
pub(in crate::schedule) struct LocalJob {
    pub(in crate::schedule) id: JobId,
    pub(in crate::schedule) name: String,
    pub(in crate::schedule) callbacks: Mutex<Callbacks>,
    pub(in crate::schedule) ended: watch::Sender<bool>,
    /// The user gave it no name. Nobody can register it again, so it leaves nothing in the store.
    pub(super) is_unnamed: bool,
    /// The token of each fire that has a worker here.
    pub(super) running: Mutex<BTreeMap<u64, CancellationToken>>,
    /// The workers, and a tick that may yet start some.
    pub(super) fires: TaskTracker,
    /// The callbacks that are queued or running.
    pub(super) calls: TaskTracker,
    /// Cancels the fires.
    pub(super) cancel: CancellationToken,
    /// Has each worker release its fire at the next point where it can be continued. The store's shutdown fires it too.
    pub(super) release: CancellationToken,
    /// Has each worker drop its attempt and release its fire. The end of the store's grace fires it too.
    pub(super) release_now: CancellationToken,
    /// Lets one `on_error` run at a time, so that one which blocks takes a single thread.
    pub(super) on_error_turn: tokio::sync::Mutex<()>,
    callback_queue: CallbackQueue,
    threads: CallbackThreads,
    own_events: OnceLock<broadcast::Sender<JobEvent>>,
    all_events: broadcast::Sender<JobEvent>,
    store: Store,
}

impl LocalJob {
    pub(super) fn new(
        id: JobId,
        name: String,
        is_unnamed: bool,
        store: &Store,
        threads: &CallbackThreads,
        all_events: &broadcast::Sender<JobEvent>,
    ) -> Arc<Self> {
        // A closed tracker still takes tasks, and can be awaited whenever it is empty.
        let tracker = || {
            let tracker = TaskTracker::new();
            tracker.close();
            tracker
        };
        let (release, release_now) = store.shutdown_tokens();
        Arc::new(Self {
            id,
            name,
            callbacks: Mutex::default(),
            ended: watch::Sender::new(false),
            is_unnamed,
            running: Mutex::default(),
            fires: tracker(),
            calls: tracker(),
            cancel: CancellationToken::new(),
            release,
            release_now,
            on_error_turn: tokio::sync::Mutex::default(),
            callback_queue: CallbackQueue::default(),
            threads: threads.clone(),
            own_events: OnceLock::new(),
            all_events: all_events.clone(),
            store: store.clone(),
        })
    }

    /// Whether a fire that is released now will be continued. A job with no name ends with its scheduler.
    pub(super) fn can_be_taken_over(&self) -> bool {
        let is_stopping = self.release.is_cancelled() || self.release_now.is_cancelled();
        !(self.is_unnamed && is_stopping)
    }

    /// `None` once the job has ended.
    pub(in crate::schedule) fn subscribe(&self) -> Option<broadcast::Receiver<JobEvent>> {
        let receiver = self.own_events.get_or_init(|| broadcast::Sender::new(EVENT_BUFFER)).subscribe();
        (!*self.ended.borrow()).then_some(receiver)
    }

    /// Tells listeners and callbacks of a record that has been committed.
    pub(in crate::schedule) fn announce(&self, record: impl Into<Arc<RunRecord>>) {
        let event = JobEvent::of(record.into());
        if let Some(RunRecord { fire_id, skipped: Some(skipped), .. }) = event.record() {
            tracing::info!(fire = fire_id, reason = %skipped.reason, count = skipped.count, "skipped a job's fires");
        }
        let call = lock(&self.callbacks).for_event(&event);
        if let Some(call) = call {
            self.callback_queue.push(call, &self.threads, &self.calls, &self.store);
        }
        self.emit(event);
    }

    pub(super) fn emit(&self, event: JobEvent) {
        // Sending fails when nobody listens.
        drop(self.own_events.get().map(|own| own.send(event.clone())));
        drop(self.all_events.send(event));
    }

    pub(super) fn store_failed(&self, error: Error) {
        self.emit(JobEvent::StoreFailed { job: self.name.clone(), error });
    }

    pub(super) fn end(&self) {
        self.ended.send_if_modified(|ended| {
            let is_news = !std::mem::replace(ended, true);
            if is_news {
                self.emit(JobEvent::Ended { job: self.name.clone() });
            }
            is_news
        });
    }
}

impl Drop for LocalJob {
    fn drop(&mut self) {
        if self.is_unnamed {
            let id = self.id;
            drop(self.store.write(move |tx| stored::remove(tx, id)));
        }
    }
}
