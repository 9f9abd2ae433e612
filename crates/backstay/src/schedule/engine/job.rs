use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Engine;
use crate::error::Error;
use crate::policy::Retry;
use crate::schedule::JobEvent;
use crate::schedule::callbacks::{Callbacks, Lane, Threads};
use crate::schedule::ledger::{self, JobId};
use crate::schedule::plan::{RunRecord, Schedule};
use crate::schedule::task::Task;
use crate::store::{Store, lock};

const EVENT_BUFFER: usize = 1024;

/// What a job does, as this process registered it.
pub(super) struct Definition {
    pub(super) revision: i64,
    pub(super) schedule: Arc<Schedule>,
    pub(super) retry: Retry,
    pub(super) task: Arc<dyn Task>,
}

/// What a job's handles, the timer and the workers share.
pub(in crate::schedule) struct Job {
    pub(in crate::schedule) id: JobId,
    pub(in crate::schedule) name: String,
    pub(in crate::schedule) callbacks: Mutex<Callbacks>,
    pub(in crate::schedule) ended: watch::Sender<bool>,
    /// Nobody can register it again, so nothing of it is left for later.
    pub(super) anonymous: bool,
    /// The token of each fire that has a worker here.
    pub(super) running: Mutex<BTreeMap<i64, CancellationToken>>,
    /// The workers, and a tick that may yet start some.
    pub(super) fires: TaskTracker,
    pub(super) calls: TaskTracker,
    /// Cancels the fires.
    pub(super) cancel: CancellationToken,
    /// Asks each fire to let go at its next rest. The store's shutdown fires it too.
    pub(super) release: CancellationToken,
    /// Makes each fire let go now, as does the end of the store's grace.
    pub(super) abandon: CancellationToken,
    /// Lets one `on_error` run at a time, so that one which blocks takes a single thread.
    pub(super) reporting: tokio::sync::Mutex<()>,
    lane: Lane,
    threads: Threads,
    own_events: OnceLock<broadcast::Sender<JobEvent>>,
    all_events: broadcast::Sender<JobEvent>,
    store: Store,
}

impl Job {
    pub(super) fn new(engine: &Engine, id: JobId, name: String, anonymous: bool) -> Arc<Self> {
        // A closed tracker still takes tasks, and can be awaited whenever it is empty.
        let tracker = || {
            let tracker = TaskTracker::new();
            tracker.close();
            tracker
        };
        let (release, abandon) = engine.store.shutdown_tokens();
        Arc::new(Self {
            id,
            name,
            callbacks: Mutex::default(),
            ended: watch::Sender::new(false),
            anonymous,
            running: Mutex::default(),
            fires: tracker(),
            calls: tracker(),
            cancel: CancellationToken::new(),
            release,
            abandon,
            reporting: tokio::sync::Mutex::default(),
            lane: Lane::default(),
            threads: engine.threads.clone(),
            own_events: OnceLock::new(),
            all_events: engine.events.clone(),
            store: engine.store.clone(),
        })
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
            self.lane.push(call, &self.threads, &self.calls, &self.store);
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

impl Drop for Job {
    fn drop(&mut self) {
        if self.anonymous {
            let id = self.id;
            drop(self.store.write(move |tx| ledger::remove(tx, id)));
        }
    }
}
