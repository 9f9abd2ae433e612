//! A job's activities. A tick only reads and writes objects, so one that is lost or repeated starts nothing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use backstay::internal::job::AgentJob;
use backstay::schedule::FireStatus;
use backstay::{CancellationToken, Result};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use super::archive::Fire;
use super::protocol::{Command, Order, Tick, Ticked};
use super::snapshot::Snapshot;
use super::tick::{FireRun, TickResult, tick};
use crate::fault::configuration;
use crate::fleet::Fleet;
use crate::heartbeat::Heartbeat;
use crate::objects::Key;
use crate::run::{self, RunRequest};

pub(crate) struct JobActivities {
    jobs: HashMap<String, AgentJob>,
    fleet: Fleet,
    abort: CancellationToken,
}

#[activities]
impl JobActivities {
    #[activity(name = "backstay.tick")]
    pub(crate) async fn tick(self: Arc<Self>, ctx: ActivityContext, tick: Tick) -> Result<Ticked, ActivityError> {
        Ok(Heartbeat::new(&ctx, &self.abort).during(Box::pin(self.write_next_snapshot(tick))).await??)
    }

    #[activity(name = "backstay.act")]
    pub(crate) async fn act(
        self: Arc<Self>,
        ctx: ActivityContext,
        of: (String, Vec<Order>),
    ) -> Result<(), ActivityError> {
        Ok(Heartbeat::new(&ctx, &self.abort).during(Box::pin(self.carry_out(&of.0, of.1))).await??)
    }

    #[activity(name = "backstay.tell")]
    pub(crate) async fn tell(self: Arc<Self>, ctx: ActivityContext, of: (String, Key)) -> Result<(), ActivityError> {
        Ok(Heartbeat::new(&ctx, &self.abort).during(Box::pin(self.call_back(&of.0, of.1))).await??)
    }
}

impl JobActivities {
    pub(crate) fn new(jobs: HashMap<String, AgentJob>, fleet: Fleet, abort: CancellationToken) -> Self {
        Self { jobs, fleet, abort }
    }

    /// The error makes Temporal try again, so a job that no worker has stands still until one has it.
    fn job(&self, name: &str) -> Result<&AgentJob> {
        self.jobs.get(name).ok_or_else(|| configuration(format!("this worker has no job `{name}`")))
    }

    async fn write_next_snapshot(&self, Tick { job: input, commands }: Tick) -> Result<Ticked> {
        let definition = self.job(&input.name)?;
        let objects = self.fleet.job_objects(&input.name);
        let mut snapshot: Snapshot = objects.get(input.snapshot).await?;
        for key in std::mem::replace(&mut snapshot.archive.litter, vec![input.snapshot]) {
            objects.discard(key).await;
        }
        snapshot.count_history(&objects).await?;
        let in_progress = snapshot.job.open.iter().filter(|fire| fire.is_in_progress());
        let mut run_ids: HashSet<_> = in_progress.map(|fire| fire.record.fire_id.clone()).collect();
        for command in &commands {
            if let Command::Follow(fire_id, _) = command {
                snapshot.load_fire(&objects, fire_id).await?;
                run_ids.insert(fire_id.clone());
            }
        }
        let runs = try_join_all(run_ids.into_iter().map(|id| self.read_run(id))).await?.into_iter().flatten().collect();

        let TickResult { job, replies, mut orders, mut news, wake } =
            tick(snapshot.job, definition, commands, runs, Timestamp::now());
        snapshot.job = job;
        let dropped = snapshot.trim(&objects).await?;
        if !dropped.is_empty() {
            orders.push(Order::Forget(dropped));
        }
        // A failure is kept even with no callback, so that it is logged.
        news.retain(|fire| {
            fire.record.status == FireStatus::Failed || definition.callback(fire.record.status).is_some()
        });
        let news = if news.is_empty() { None } else { Some(objects.put(&news).await?) };
        Ok(Ticked { snapshot: objects.put(&snapshot).await?, replies, orders, news, wake })
    }

    async fn read_run(&self, run_id: String) -> Result<Option<(String, FireRun)>> {
        let Some(run) = self.fleet.find_run(&run_id).await? else { return Ok(None) };
        let is_bounded = run.memo.fire.as_ref().is_some_and(|fire| fire.until.is_some());
        let report = self.fleet.report(&run).await?;
        Ok(Some((run_id, FireRun { report, report_key: run.memo.report, is_bounded })))
    }

    async fn carry_out(&self, name: &str, orders: Vec<Order>) -> Result<()> {
        let job = self.job(name)?;
        let fleet = &self.fleet;
        let fire = |attempt, until| {
            Some(run::Fire { job_workflow: fleet.job_workflow_id(name), attempt, until, resume: None })
        };
        for order in orders {
            match order {
                Order::Launch(id) => {
                    let request = RunRequest::new(job.agent.name(), job.input.clone()).id(id).context(&job.context);
                    fleet.launch(&request, fire(1, None)).await?;
                }
                Order::Retry { fire_id, attempt, until } => {
                    let Some(run) = fleet.find_run(&fire_id).await? else { continue };
                    let run = fleet.closed(run).await?;
                    if run.memo.fire.as_ref().is_none_or(|last| last.attempt < attempt) {
                        fleet.reopen(run, fire(attempt, until)).await?;
                    }
                }
                Order::Cancel(id) => fleet.cancel_if_unfinished(&id).await?,
                Order::Forget(ids) => fleet.forget(ids).await?,
            }
        }
        Ok(())
    }

    async fn call_back(&self, name: &str, news: Key) -> Result<()> {
        let job = self.job(name)?;
        let objects = self.fleet.job_objects(name);
        let fires: Vec<Fire> = objects.get(news).await?;
        // All is read first, so that a failed read cannot make a callback run twice.
        for record in try_join_all(fires.into_iter().map(|fire| self.fleet.whole_record(fire))).await? {
            let Some(callback) = job.callback(record.status) else {
                let error = record.error.as_ref().map(tracing::field::display);
                tracing::error!(fire = record.fire_id, attempts = record.attempt, error, "a job failed");
                continue;
            };
            if let Err(error) = tokio::task::spawn_blocking(move || callback(&record)).await {
                tracing::error!(job = name, %error, "a job's callback panicked");
            }
        }
        objects.discard(news).await;
        Ok(())
    }
}
