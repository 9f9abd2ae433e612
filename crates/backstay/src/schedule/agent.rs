//! An agent as a job. A fire is a durable run with the fire's id, so a retry, a decision and a restart all resume it.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::builder::job_starters;
use super::engine::Engine;
use super::handover::with_handover;
use super::plan::{Schedule, Trigger, output_of};
use super::task::{Attempt, Attempted, End, Task};
use super::{JobBuilder, JobDefinition, ScheduledJob, Scheduler};
use crate::agent::{Agent, Run};
use crate::client::Client;
use crate::error::{Error, ErrorCode, Result};
use crate::model::{Bound, EffectiveBound};
use crate::run::{Input, Outcome};
use crate::store::{Store, StoredStatus, lock};

/// How soon a waiting fire hears of a decision.
const DECISION_POLL: Duration = Duration::from_millis(500);

/// What a [`JobBuilder`] for an agent holds besides the schedule.
#[derive(Debug)]
pub struct ForAgent {
    agent: Agent,
    scheduler: Option<Scheduler>,
    context: Result<Value>,
}

impl Agent {
    job_starters!(ForAgent, |agent| ForAgent { agent, scheduler: None, context: Ok(Value::Null) });

    /// The scheduler that gets this agent's jobs: its client's one for the agent's store, or for memory.
    pub fn scheduler(&self) -> Result<Scheduler> {
        let Some(store) = self.store() else { return self.0.client.scheduler() };
        let schedulers = Schedulers::of(&self.0.client)?;
        let mut stored = lock(&schedulers.stored);
        stored.retain(|engine| engine.strong_count() > 0);
        let found = stored.iter().filter_map(Weak::upgrade).find(|engine| engine.store.is(store));
        Ok(found.map(|engine| Scheduler { engine }).unwrap_or_else(|| {
            let made = Scheduler::new(store.clone());
            stored.push(Arc::downgrade(&made.engine));
            made
        }))
    }
}

/// A client's schedulers. Those of stores last while they have jobs or handles, so a client keeps no file open.
#[derive(Default)]
struct Schedulers {
    in_memory: Mutex<Option<Scheduler>>,
    stored: Mutex<Vec<Weak<Engine>>>,
}

impl Schedulers {
    fn of(client: &Client) -> Result<&Self> {
        let slot = client.schedulers().get_or_init(|| Box::new(Self::default()));
        slot.downcast_ref().ok_or_else(|| Error::configuration("the client has no schedulers"))
    }
}

impl Client {
    /// The scheduler for the jobs of this client's agents that have no store. It is made when first needed.
    pub fn scheduler(&self) -> Result<Scheduler> {
        let schedulers = Schedulers::of(self)?;
        let mut slot = lock(&schedulers.in_memory);
        let scheduler = slot.take().map_or_else(Scheduler::in_memory, Ok)?;
        Ok(slot.insert(scheduler).clone())
    }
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
        let (ForAgent { agent, scheduler, context }, input) = (self.target, checked(input.into())?);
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
        self.spec.register(&scheduler, Some(name), Arc::new(AgentTask { agent, store, input, context: context? })).await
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
        let (agent, fire) = (with_handover(&self.agent, &self.store, attempt), &attempt.fire);
        let stored = if attempt.continues { self.store.run(&fire.id).await? } else { None };
        let stored = stored.filter(|run| !run.log.records().is_empty());
        let mut run = match stored {
            // It goes on with the input that it began with, though the job may have another by now.
            Some(_) => agent.stored(&fire.id),
            None => agent.start(self.input.clone()).id(&fire.id).context(&self.context),
        };
        run.options.reopen = attempt.retries && stored.is_some_and(|run| run.summary.status == StoredStatus::Failed);
        (run.options.managed, run.options.deadline) = (true, Some(fire.deadline));
        Ok(run.cancellation_token(fire.token.clone()))
    }

    /// An error is the fire's own only if the run is over, or could never go on.
    async fn judge(&self, error: Error, attempt: &Attempt) -> End {
        let is_over = match self.store.run_summary(&attempt.fire.id).await {
            Ok(summary) => summary.is_some_and(|run| run.status.is_finished()),
            Err(unreadable) => return End::Interrupted(unreadable),
        };
        let handed_over = attempt.release.is_cancelled() || self.store.is_shutting_down();
        match error.code {
            _ if is_over => {}
            ErrorCode::Storage => return End::Interrupted(error),
            ErrorCode::Cancelled if handed_over => return End::Interrupted(error),
            _ => self.discard(&attempt.fire.id).await,
        }
        End::Finished(Err(error))
    }
}

impl Task for AgentTask {
    fn attempt(&self, attempt: Attempt) -> BoxFuture<'_, Attempted> {
        Box::pin(async move {
            let end = match async { self.prepare(&attempt).await?.outcome().await }.await {
                Ok(Outcome::Finished(run)) => {
                    return Attempted { usage: Some(run.usage_total), end: End::Finished(Ok(Some(output_of(run)))) };
                }
                Ok(Outcome::Suspended(_)) => End::Waiting,
                Err(error) => self.judge(error, &attempt).await,
            };
            Attempted { end, usage: self.store.run_summary(&attempt.fire.id).await.ok().flatten().map(|run| run.usage) }
        })
    }

    fn total(&self) -> EffectiveBound {
        self.agent.timeouts().get(Bound::TotalExecution)
    }

    fn is_resumable(&self) -> bool {
        true
    }

    fn decided<'a>(&'a self, fire_id: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            loop {
                tokio::time::sleep(DECISION_POLL).await;
                let now = self.store.clock().now();
                match self.store.run_summary(fire_id).await {
                    Ok(Some(run))
                        if run.status == StoredStatus::Waiting && run.expires_at.is_none_or(|at| now < at) => {}
                    Ok(_) => return,
                    Err(error) => tracing::warn!(%error, "cannot see whether a waiting fire has been decided"),
                }
            }
        })
    }

    fn discard<'a>(&'a self, fire_id: &'a str) -> BoxFuture<'a, ()> {
        // There may be no run yet.
        Box::pin(async move { drop(self.store.cancel_if_unfinished(fire_id).await) })
    }
}
