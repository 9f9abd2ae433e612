//! Adding a job to a scheduler.

use std::sync::Arc;

use futures_util::future::select_all;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::local_job::{LocalJob, Work};
use super::shared::Engine;
use super::stop::{StopMode, WIND_UP};
use super::timer;
use crate::error::Result;
use crate::job::Schedule;
use crate::policy::Retry;
use crate::schedule::callbacks::Callbacks;
use crate::schedule::stored::{self, Registered};
use crate::schedule::task::Task;
use crate::store::lock;

/// A checked job, ready to be registered.
pub(in crate::schedule) struct NewJob {
    pub(in crate::schedule) name: Option<String>,
    pub(in crate::schedule) agent: Option<String>,
    pub(in crate::schedule) schedule: Schedule,
    pub(in crate::schedule) retry: Retry,
    pub(in crate::schedule) history_limit: u32,
    pub(in crate::schedule) callbacks: Callbacks,
    /// Each of them stops the job.
    pub(in crate::schedule) tokens: Vec<CancellationToken>,
    pub(in crate::schedule) task: Arc<dyn Task>,
}

impl Engine {
    /// Adds a job, or gives the job of that name a new definition. Fires in progress keep the old one.
    pub(in crate::schedule) async fn register(self: &Arc<Self>, new: NewJob) -> Result<Arc<LocalJob>> {
        let NewJob { name, agent, schedule, retry, history_limit, callbacks, tokens, task } = new;
        let is_unnamed = name.is_none();
        let name = name.unwrap_or_else(|| format!("job-{}", uuid::Uuid::now_v7().simple()));
        let stored_name = name.clone();
        let Registered { id, revision, wake, paused, skipped } =
            self.store.write(move |tx| stored::register(tx, &stored_name, agent, schedule, history_limit)).await?;

        let mut agenda = lock(&self.agenda);
        let job = match agenda.get(id) {
            Some(entry) => entry.job.clone(),
            None => LocalJob::new(id, name, is_unnamed, &self.store, &self.threads, &self.events),
        };
        // Of two registrations that race, the one that the store committed last wins here too.
        if agenda.get(id).is_none_or(|entry| entry.work.revision < revision) {
            *lock(&job.callbacks) = callbacks;
            job.ended.send_replace(false);
            let token_watcher = (!tokens.is_empty()).then(|| self.stop_at_tokens(job.clone(), tokens));
            agenda.insert(job.clone(), Arc::new(Work { revision, retry, task }), paused, token_watcher);
            agenda.wake_by(id, wake);
        }
        if agenda.timer.as_ref().is_none_or(|timer| timer.is_finished()) {
            agenda.timer = Some(tokio::spawn(timer::run(self.clone())));
        }
        drop(agenda);
        self.changed.notify_one();
        if let Some(skipped) = skipped {
            job.announce(skipped);
        }
        Ok(job)
    }

    fn stop_at_tokens(self: &Arc<Self>, job: Arc<LocalJob>, tokens: Vec<CancellationToken>) -> AbortOnDropHandle<()> {
        let engine = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            select_all(tokens.iter().map(|token| Box::pin(token.cancelled()))).await;
            drop(engine.stop(job, StopMode::Cancel, WIND_UP));
        }))
    }
}
