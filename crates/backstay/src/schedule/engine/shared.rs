//! What a scheduler's handles, timer and workers share.

use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use tokio::sync::{Notify, broadcast};

use super::agenda::Agenda;
use super::local_job::LocalJob;
use crate::schedule::callbacks::CallbackThreads;
use crate::schedule::event::JobEvent;
use crate::store::jobs::JobId;
use crate::store::{Store, lock};

const EVENT_BUFFER: usize = 4096;

pub(in crate::schedule) struct Engine {
    pub(in crate::schedule) store: Store,
    pub(in crate::schedule) events: broadcast::Sender<JobEvent>,
    pub(super) agenda: Mutex<Agenda>,
    /// Tells the timer that the agenda has changed.
    pub(super) changed: Notify,
    pub(super) threads: CallbackThreads,
}

impl Engine {
    pub(in crate::schedule) fn new(store: Store) -> Self {
        Self {
            store,
            events: broadcast::Sender::new(EVENT_BUFFER),
            agenda: Mutex::default(),
            changed: Notify::new(),
            threads: CallbackThreads::default(),
        }
    }

    /// Has the timer tick a job now.
    pub(in crate::schedule) fn wake(&self, id: JobId) {
        lock(&self.agenda).wake_by(id, Timestamp::MIN);
        self.changed.notify_one();
    }

    pub(in crate::schedule) fn job(&self, name: &str) -> Option<Arc<LocalJob>> {
        lock(&self.agenda).by_name.get(name).cloned()
    }

    pub(in crate::schedule) fn jobs(&self) -> Vec<Arc<LocalJob>> {
        lock(&self.agenda).by_name.values().cloned().collect()
    }

    /// The registered jobs, and the stopped ones that still have fires.
    pub(in crate::schedule) fn jobs_and_stopping(&self) -> Vec<Arc<LocalJob>> {
        let agenda = lock(&self.agenda);
        agenda.by_name.values().chain(agenda.stopping.values()).cloned().collect()
    }
}
