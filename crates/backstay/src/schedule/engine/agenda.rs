//! Which job the timer ticks next.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

use super::local_job::{LocalJob, Work};
use crate::store::jobs::JobId;

/// The jobs that are registered here, and when each next needs a tick.
#[derive(Default)]
pub(super) struct Agenda {
    entries: HashMap<JobId, Entry>,
    wakes: BTreeSet<(Timestamp, JobId)>,
    pub(super) by_name: BTreeMap<String, Arc<LocalJob>>,
    /// Stopped jobs that still have fires. The key is an address, since their names may have been registered again.
    pub(super) stopping: HashMap<usize, Arc<LocalJob>>,
    /// Jobs to tick at the store's next hint or poll, whatever the wall clock does.
    pub(super) postponed: HashSet<JobId>,
    pub(super) timer: Option<JoinHandle<()>>,
}

pub(super) struct Entry {
    pub(super) job: Arc<LocalJob>,
    pub(super) work: Arc<Work>,
    pub(super) paused: bool,
    wake: Option<Timestamp>,
    /// The task that stops the job at its cancellation tokens.
    _token_watcher: Option<AbortOnDropHandle<()>>,
}

impl Agenda {
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn get(&self, id: JobId) -> Option<&Entry> {
        self.entries.get(&id)
    }

    /// The entry of this very job. There is none if it was stopped, even if its name has been registered again.
    pub(super) fn entry_of(&mut self, job: &Arc<LocalJob>) -> Option<&mut Entry> {
        self.entries.get_mut(&job.id).filter(|entry| Arc::ptr_eq(&entry.job, job))
    }

    pub(super) fn insert(
        &mut self,
        job: Arc<LocalJob>,
        work: Arc<Work>,
        paused: bool,
        token_watcher: Option<AbortOnDropHandle<()>>,
    ) {
        let wake = self.get(job.id).and_then(|entry| entry.wake);
        self.by_name.insert(job.name.clone(), job.clone());
        self.entries.insert(job.id, Entry { job, work, paused, wake, _token_watcher: token_watcher });
    }

    pub(super) fn remove(&mut self, job: &Arc<LocalJob>) {
        let Some(entry) = self.entry_of(job) else { return };
        if let Some(wake) = entry.wake {
            self.wakes.remove(&(wake, job.id));
        }
        self.entries.remove(&job.id);
        if self.by_name.get(&job.name).is_some_and(|named| Arc::ptr_eq(named, job)) {
            self.by_name.remove(&job.name);
        }
    }

    /// Makes sure that the job is ticked no later than `at`.
    pub(super) fn wake_by(&mut self, id: JobId, at: Timestamp) {
        if let Some(entry) = self.entries.get_mut(&id).filter(|entry| entry.wake.is_none_or(|wake| at < wake)) {
            if let Some(later) = entry.wake.replace(at) {
                self.wakes.remove(&(later, id));
            }
            self.wakes.insert((at, id));
        }
    }

    pub(super) fn next_wake(&self) -> Option<Timestamp> {
        self.wakes.first().map(|&(at, _)| at)
    }

    pub(super) fn pop_due(&mut self, now: Timestamp) -> Option<&Entry> {
        self.next_wake().filter(|&at| at <= now)?;
        let entry = self.entries.get_mut(&self.wakes.pop_first()?.1)?;
        entry.wake = None;
        Some(entry)
    }
}
