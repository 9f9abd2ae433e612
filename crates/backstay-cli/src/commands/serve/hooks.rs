//! Runs a job's `on_error` and its other commands.

use std::sync::Arc;
use std::time::Duration;

use backstay::schedule::{ForAgent, JobBuilder, RunRecord};
use backstay::tool::Command;
use backstay::{Agent, CancellationToken, Result, Store};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::RwLock;

use super::log::{Level, Log};
use crate::console::text;
use crate::manifest::{Hook, JobSpec};
use crate::variables::Variables;

#[derive(Clone)]
pub struct Hooks {
    log: Log,
    stop: CancellationToken,
    /// Each running command reads it.
    running: Arc<RwLock<()>>,
}

impl Hooks {
    pub fn new(log: Log) -> Self {
        Self { log, stop: CancellationToken::new(), running: Arc::default() }
    }

    pub fn attach(
        &self,
        job: JobBuilder<ForAgent>,
        spec: &JobSpec,
        agent: &Agent,
        variables: &Variables,
        store: Option<&Store>,
    ) -> Result<JobBuilder<ForAgent>> {
        // Every failure is logged from the job's events. With no callback, the library would log it again.
        let mut job = job.on_error(|_| {});
        for (hook, command) in spec.commands(variables)? {
            let command = command.redacting(&agent.redactor());
            let (hooks, runtime, limit) = (self.clone(), Handle::current(), spec.hook_timeout);
            let store = store.cloned();
            let call =
                move |record: &RunRecord| runtime.block_on(hooks.run(hook, &command, record, store.as_ref(), limit));
            job = match hook {
                Hook::Fire => job.on_fire(call),
                Hook::Success => job.on_success(call),
                Hook::Error => job.on_error(call),
                Hook::Skip => job.on_skip(call),
                Hook::Waiting => job.on_waiting(call),
            };
        }
        Ok(job)
    }

    /// Ends the commands that are still running.
    pub async fn stop(&self) {
        self.stop.cancel();
        drop(self.running.write().await);
    }

    async fn run(&self, hook: Hook, command: &Command, record: &RunRecord, store: Option<&Store>, limit: Duration) {
        let _running = self.running.read().await;
        let run = tokio::time::timeout(limit, async {
            command.run_with_timeout(&input(hook, record, store).await, limit).await
        });
        let problem = match self.stop.run_until_cancelled(run).await {
            Some(Ok(Ok(_))) => return,
            Some(Ok(Err(error))) => format!("failed: {error}"),
            Some(Err(_)) => format!("was ended at its hook_timeout of {}", text::span(limit)),
            None => "was ended, as this process is stopping".to_owned(),
        };
        self.log.about(&record.fire_id, Level::Error, "hook_failed", &format!("{} {problem}", hook.key()));
    }
}

/// The record, and for `on_waiting` the pending calls. Those are left out if the store cannot be read, so that the
/// alert still goes out.
async fn input(hook: Hook, record: &RunRecord, store: Option<&Store>) -> Value {
    let mut input = json!(record);
    if let (Hook::Waiting, Some(store)) = (hook, store)
        && let (Ok(Some(run)), Some(fields)) = (store.run(&record.fire_id).await, input.as_object_mut())
    {
        fields.insert("pending".into(), json!(run.pending()));
    }
    input
}
