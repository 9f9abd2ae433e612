//! An agent as a job. A fire is a durable run with the fire's id, so a retry, a decision and a restart all resume it.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::builder::{JobBuilder, job_starters};
use super::definition::JobDefinition;
use super::handle::ScheduledJob;
use super::scheduler::Scheduler;
use super::task::{Attempt, Interrupted, Takeover, Task};
use crate::agent::journal::Manager;
use crate::agent::{Agent, Run};
use crate::error::{Error, ErrorCode, Result};
use crate::job::{AttemptReport, Progress, Schedule, Trigger, output_of};
use crate::model::{Bound, EffectiveBound};
use crate::run::{Input, Outcome};
use crate::store::{Store, StoredStatus, Topic};

/// What a [`JobBuilder`] for an agent holds besides the schedule.
#[derive(Debug)]
pub struct ForAgent {
    agent: Agent,
    scheduler: Option<Scheduler>,
    context: Result<Value>,
}

impl Agent {
    job_starters!(ForAgent, |agent| ForAgent { agent, scheduler: None, context: Ok(Value::Null) });
}

impl JobBuilder<ForAgent> {
    /// Gives the job to this scheduler in place of the client's. Its store keeps the runs, so it must be the agent's,
    /// if the agent has one.
    pub fn scheduler(mut self, scheduler: &Scheduler) -> Self {
        self.target.scheduler = Some(scheduler.clone());
        self
    }

    /// Gives each fire's run this [context](crate::agent::Run::context).
    pub fn context(mut self, context: impl serde::Serialize) -> Self {
        let unwritable = |error| Error::configuration(format!("the job's context cannot be written as JSON: {error}"));
        self.target.context = serde_json::to_value(context).map_err(unwritable);
        self
    }

    /// Starts the job, which runs the agent on `input` at each fire, and resolves once it is registered.
    pub async fn invoke(mut self, input: impl Into<Input>) -> Result<ScheduledJob> {
        let ForAgent { agent, scheduler, context } = self.target;
        let input = checked(input.into())?;
        let scheduler = scheduler.map_or_else(|| agent.scheduler(), Ok)?;
        let store = scheduler.store().clone();
        if agent.store().is_some_and(|own| !own.is(&store)) {
            return Err(Error::configuration(format!(
                "the agent `{}` and the scheduler have different stores",
                agent.name()
            )));
        }
        self.spec.tokens.extend(agent.0.token.clone());
        let name = agent.name().to_owned();
        let task = AgentTask { agent: agent.with_store(&store), store, input, context: context? };
        self.spec.register(&scheduler, Some(name), Arc::new(task)).await
    }

    /// Describes the job without starting it, for a driver that runs jobs elsewhere. It needs a name.
    pub fn define(self, input: impl Into<Input>) -> Result<JobDefinition> {
        self.spec.define(self.target.agent, checked(input.into())?, self.target.context?)
    }
}

fn checked(input: Input) -> Result<Input> {
    if input.messages().is_empty() {
        return Err(Error::invalid_request("the job's input has no messages"));
    }
    Ok(input)
}

struct AgentTask {
    agent: Agent,
    store: Store,
    input: Input,
    context: Value,
}

impl AgentTask {
    async fn prepare(&self, attempt: &Attempt) -> Result<Run> {
        let fire = &attempt.fire;
        let stored = if attempt.continues { self.store.run(&fire.id).await? } else { None };
        let stored = stored.filter(|run| !run.log.records().is_empty());
        let mut run = match stored {
            // The run goes on with the input that it began with, though the job may have another by now.
            Some(_) => self.agent.stored(&fire.id),
            None => self.agent.start(self.input.clone()).id(&fire.id).context(&self.context),
        };
        run.options.reopen = attempt.retries && stored.is_some_and(|run| run.summary.status == StoredStatus::Failed);
        run.options.manager = Some(Manager::Job(attempt.job.clone()));
        run.options.release = Some(attempt.release.clone());
        run.options.deadline = Some(fire.deadline);
        Ok(run.cancellation_token(fire.token.clone()))
    }

    /// An error is the fire's own only if its run is over, or could never go on.
    async fn progress_after(&self, error: Error, attempt: &Attempt) -> Result<Progress, Interrupted> {
        let summary = self.store.run_summary(&attempt.fire.id).await.map_err(Interrupted)?;
        let is_over = summary.is_some_and(|run| run.status.is_finished());
        let was_released = attempt.release.drain.is_cancelled() || self.store.is_shutting_down();
        match error.code {
            _ if is_over => {}
            ErrorCode::Storage => return Err(Interrupted(error)),
            ErrorCode::Cancelled if was_released => return Err(Interrupted(error)),
            _ => self.cancel_run(&attempt.fire.id).await,
        }
        Ok(Progress::Failed(error))
    }
}

impl Task for AgentTask {
    fn attempt(&self, attempt: Attempt) -> BoxFuture<'_, Result<AttemptReport, Interrupted>> {
        Box::pin(async move {
            let progress = match async { self.prepare(&attempt).await?.outcome().await }.await {
                Ok(Outcome::Finished(run)) => {
                    return Ok(AttemptReport {
                        usage: Some(run.usage_total),
                        unknown_outcomes: Some(run.unknown_outcomes().into_iter().cloned().collect()),
                        progress: Progress::Succeeded(Some(output_of(run))),
                    });
                }
                Ok(Outcome::Suspended(_)) => Progress::Waiting,
                Err(error) => self.progress_after(error, &attempt).await?,
            };
            // A fire that failed early has no run.
            let summary = self.store.run_summary(&attempt.fire.id).await.ok().flatten();
            let (usage, unknown_outcomes) = summary.map(|run| (run.usage, run.unknown_outcomes)).unzip();
            Ok(AttemptReport { progress, usage, unknown_outcomes })
        })
    }

    fn total(&self) -> EffectiveBound {
        self.agent.timeouts().get(Bound::TotalExecution)
    }

    fn takeover(&self) -> Takeover {
        Takeover::Resume
    }

    fn decided<'a>(&'a self, fire_id: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let mut hints = self.store.subscribe(Topic::Run(fire_id.to_owned()));
            loop {
                let now = self.store.clock().now();
                match self.store.run_summary(fire_id).await {
                    Ok(Some(run))
                        if run.status == StoredStatus::Waiting && run.expires_at.is_none_or(|at| now < at) => {}
                    Ok(_) => return,
                    Err(error) => tracing::warn!(%error, "cannot see whether a waiting fire has been decided"),
                }
                hints.changed().await;
            }
        })
    }

    fn cancel_run<'a>(&'a self, fire_id: &'a str) -> BoxFuture<'a, ()> {
        // There may be no run yet.
        Box::pin(async move { drop(self.store.cancel_if_unfinished(fire_id).await) })
    }
}
