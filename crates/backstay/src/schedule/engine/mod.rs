//! The running scheduler: which jobs are registered here, their timer, and a worker for each fire.

mod agenda;
mod job;
mod stop;
mod timer;
mod worker;

use std::sync::{Arc, Mutex};

use agenda::Agenda;
use futures_util::future::select_all;
use jiff::Timestamp;
use job::Definition;
pub(super) use job::Job;
pub(super) use stop::Ending;
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::JobEvent;
use super::callbacks::{Callbacks, Threads};
use super::ledger::{self, JobId};
use super::plan::Schedule;
use super::task::Task;
use crate::error::Result;
use crate::policy::Retry;
use crate::store::{Store, lock};

const EVENT_BUFFER: usize = 4096;

pub(super) struct Engine {
    pub(super) store: Store,
    pub(super) events: broadcast::Sender<JobEvent>,
    agenda: Mutex<Agenda>,
    /// Tells the timer that the agenda has changed.
    changed: Notify,
    threads: Threads,
}

/// A checked job, ready to be registered.
pub(super) struct Blueprint {
    pub(super) name: Option<String>,
    pub(super) agent: Option<String>,
    pub(super) schedule: Arc<Schedule>,
    pub(super) retry: Retry,
    pub(super) keep: u32,
    pub(super) callbacks: Callbacks,
    pub(super) tokens: Vec<CancellationToken>,
    pub(super) task: Arc<dyn Task>,
}

impl Engine {
    pub(super) fn new(store: Store) -> Self {
        let (agenda, changed, threads) = Default::default();
        Self { store, events: broadcast::Sender::new(EVENT_BUFFER), agenda, changed, threads }
    }

    /// Adds a job, or gives the job of that name a new definition. Fires in progress keep the old one.
    pub(super) async fn register(self: &Arc<Self>, blueprint: Blueprint) -> Result<Arc<Job>> {
        let Blueprint { name, agent, schedule, retry, keep, callbacks, tokens, task } = blueprint;
        let anonymous = name.is_none();
        let name = name.unwrap_or_else(|| format!("job-{}", uuid::Uuid::now_v7().simple()));
        let stored = (name.clone(), schedule.clone());
        let row = self.store.write(move |tx| ledger::register(tx, &stored.0, agent.as_deref(), stored.1, keep)).await?;

        let mut agenda = lock(&self.agenda);
        let definition = Arc::new(Definition { revision: row.revision, schedule, retry, task });
        let job = agenda.get(row.id).map_or_else(|| Job::new(self, row.id, name, anonymous), |it| it.job.clone());
        if agenda.get(row.id).is_none_or(|entry| entry.definition.revision < row.revision) {
            *lock(&job.callbacks) = callbacks;
            job.ended.send_replace(false);
            let watcher = (!tokens.is_empty()).then(|| self.watch(job.clone(), tokens));
            agenda.insert(job.clone(), definition, row.paused, watcher);
            agenda.wake_by(job.id, row.wake);
        }
        if agenda.timer.as_ref().is_none_or(|timer| timer.is_finished()) {
            agenda.timer = Some(tokio::spawn(timer::run(self.clone())));
        }
        drop(agenda);
        self.changed.notify_one();
        if let Some(skipped) = row.skipped {
            job.announce(skipped);
        }
        Ok(job)
    }

    fn watch(self: &Arc<Self>, job: Arc<Job>, tokens: Vec<CancellationToken>) -> AbortOnDropHandle<()> {
        let engine = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            select_all(tokens.iter().map(|token| Box::pin(token.cancelled()))).await;
            drop(engine.stop(job, Ending::Cancel, stop::WIND_UP));
        }))
    }

    /// Has the timer look at a job now.
    pub(super) fn wake(&self, id: JobId) {
        lock(&self.agenda).wake_by(id, Timestamp::MIN);
        self.changed.notify_one();
    }

    pub(super) fn job(&self, name: &str) -> Option<Arc<Job>> {
        lock(&self.agenda).by_name.get(name).cloned()
    }

    pub(super) fn jobs(&self) -> Vec<Arc<Job>> {
        lock(&self.agenda).by_name.values().cloned().collect()
    }

    pub(super) fn jobs_and_stopping(&self) -> Vec<Arc<Job>> {
        let agenda = lock(&self.agenda);
        agenda.by_name.values().chain(agenda.stopping.values()).cloned().collect()
    }
}
