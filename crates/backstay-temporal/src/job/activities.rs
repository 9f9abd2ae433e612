//! A job's activities. A tick only reads and writes objects, so one that is lost or repeated starts nothing.

use std::collections::HashMap;
use std::sync::Arc;

use backstay::schedule::FireStatus;
use backstay::schedule::driver::Job;
use backstay::{CancellationToken, Result};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use super::ledger::{Fire, Ledger};
use super::protocol::{Command, Order, Tick, Ticked};
use super::tick::{Sighting, Ticker};
use crate::fault::configuration;
use crate::fleet::Fleet;
use crate::objects::Key;
use crate::pulse::Pulse;
use crate::run::{self, RunRequest};

pub(crate) struct JobActivities {
    jobs: HashMap<String, Job>,
    fleet: Fleet,
    halt: CancellationToken,
}

#[activities]
impl JobActivities {
    #[activity(name = "backstay.tick")]
    pub(crate) async fn tick(self: Arc<Self>, ctx: ActivityContext, tick: Tick) -> Result<Ticked, ActivityError> {
        Ok(Pulse::new(&ctx, &self.halt).during(Box::pin(self.next_ledger(tick))).await??)
    }

    #[activity(name = "backstay.act")]
    pub(crate) async fn act(
        self: Arc<Self>,
        ctx: ActivityContext,
        of: (String, Vec<Order>),
    ) -> Result<(), ActivityError> {
        Ok(Pulse::new(&ctx, &self.halt).during(Box::pin(self.carry_out(&of.0, of.1))).await??)
    }

    #[activity(name = "backstay.tell")]
    pub(crate) async fn tell(self: Arc<Self>, ctx: ActivityContext, of: (String, Key)) -> Result<(), ActivityError> {
        Ok(Pulse::new(&ctx, &self.halt).during(Box::pin(self.call_back(&of.0, of.1))).await??)
    }
}

impl JobActivities {
    pub(crate) fn new(jobs: HashMap<String, Job>, fleet: Fleet, halt: CancellationToken) -> Self {
        Self { jobs, fleet, halt }
    }

    /// A job that no worker has stands still, as one in a store does with no scheduler.
    fn job(&self, name: &str) -> Result<&Job> {
        self.jobs.get(name).ok_or_else(|| configuration(format!("this worker has no job `{name}`")))
    }

    async fn next_ledger(&self, Tick { job: standing, commands }: Tick) -> Result<Ticked> {
        let (job, shelf) = (self.job(&standing.name)?, self.fleet.objects.shelf("jobs", &standing.name));
        let mut ledger: Ledger = shelf.get(standing.ledger).await?;
        for key in std::mem::replace(&mut ledger.litter, vec![standing.ledger]) {
            shelf.discard(key).await;
        }
        (ledger.agent, ledger.history_limit) = (job.agent.name().to_owned(), job.history_limit);
        for command in &commands {
            if let Command::Follow(fire_id, resume) = command {
                ledger.reopen(&shelf, fire_id, *resume).await?;
            }
        }
        let sightings = try_join_all(ledger.open.iter().map(|fire| self.sight(fire))).await?;

        let mut ticker = Ticker::new(&mut ledger, &job.retry, Timestamp::now());
        ticker.follow(sightings);
        let replies = commands.into_iter().map(|command| ticker.obey(command)).collect();
        ticker.advance();
        let (wake, Ticker { mut orders, mut news, .. }) = (ticker.wake(), ticker);
        let forgotten = ledger.trim(&shelf).await?;
        orders.extend((!forgotten.is_empty()).then_some(Order::Forget(forgotten)));

        // A failure that nobody hears of is logged.
        news.retain(|fire| fire.record.status == FireStatus::Failed || job.callback(fire.record.status).is_some());
        let news = if news.is_empty() { None } else { Some(shelf.put(&news).await?) };
        Ok(Ticked { ledger: shelf.put(&ledger).await?, replies, orders, news, wake })
    }

    async fn sight(&self, fire: &Fire) -> Result<Option<Sighting>> {
        if fire.record.status == FireStatus::Pending {
            return Ok(None);
        }
        let Some(run) = self.fleet.find_run(&fire.record.fire_id).await? else { return Ok(None) };
        let is_bounded = run.memo.fire.as_ref().is_some_and(|fire| fire.until.is_some());
        Ok(Some(Sighting { report: self.fleet.report(&run).await?, key: run.memo.report, is_bounded }))
    }

    async fn carry_out(&self, name: &str, orders: Vec<Order>) -> Result<()> {
        let (job, fleet) = (self.job(name)?, &self.fleet);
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
        let (job, shelf) = (self.job(name)?, self.fleet.objects.shelf("jobs", name));
        let fires: Vec<Fire> = shelf.get(news).await?;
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
        shelf.discard(news).await;
        Ok(())
    }
}
