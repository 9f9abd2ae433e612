//! What the cases are made of.

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstay::admin::Admin;
use backstay::agent::AgentBuilder;
use backstay::model::JsonObject;
use backstay::schedule::{FireStatus, ForAgent, JobBuilder, RunRecord};
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Decision, Retry, Tool, ToolError, tool};
use serde_json::json;

use super::Driver;

/// The name of each case's job. It has an `@`, as a fire's id does between the name and the slot.
pub const JOB: &str = "ops@night";
pub const SECOND: Duration = Duration::from_secs(1);
pub const DAY: Duration = Duration::from_secs(86_400);

/// A driver, with shorthands for its one job.
pub struct Stage<D>(pub D);

impl<D: Driver> Deref for Stage<D> {
    type Target = dyn Admin;

    fn deref(&self) -> &Self::Target {
        self.0.admin()
    }
}

impl<D: Driver> Stage<D> {
    /// Serves the job, and waits until it is registered.
    pub async fn serve(&self, job: JobBuilder<ForAgent>) -> D::Server {
        let server = self.0.serve(job.name(JOB)).await;
        eventually("the job is registered", async || self.job(JOB).await.ok()).await;
        server
    }

    /// Triggers the job, and gives the fire's id.
    pub async fn trigger(&self) -> String {
        self.trigger_job(JOB).await.unwrap().fire_id
    }

    /// The job's records, oldest first, once they are `ready`.
    pub async fn records_when(&self, ready: impl Fn(&[RunRecord]) -> bool) -> Vec<RunRecord> {
        let read = async || {
            let mut records = self.job_history(JOB, usize::MAX).await.unwrap();
            records.reverse();
            ready(&records).then_some(records)
        };
        eventually("the job's history got that far", read).await
    }

    /// The job's records, once the first `count` have their outcomes.
    pub async fn finished(&self, count: usize) -> Vec<RunRecord> {
        let is_finished = |record: &RunRecord| record.status.is_finished();
        self.records_when(|records| records.get(..count).is_some_and(|first| first.iter().all(is_finished))).await
    }

    /// The record of this fire, once it has this status.
    pub async fn record_with(&self, fire_id: &str, status: FireStatus) -> RunRecord {
        let is_meant = |record: &RunRecord| record.fire_id == fire_id && record.status == status;
        self.records_when(|records| records.iter().any(is_meant)).await.into_iter().find(is_meant).unwrap()
    }

    /// Waits until the first fire is in a back-off.
    pub async fn backing_off(&self) {
        self.records_when(|records| records[0].retry_at.is_some()).await;
    }

    /// Decides on the call for which this run waits.
    pub async fn decide_on(&self, run_id: &str, decision: Decision) {
        let pending = self.stored_run(run_id).await.unwrap().unwrap().pending();
        self.decide(run_id, &pending[0].id, decision, "ada").await.unwrap();
    }

    /// How many fires started, succeeded, failed and were cancelled.
    pub async fn totals(&self) -> [u64; 4] {
        let counters = self.job(JOB).await.unwrap().counters;
        [counters.fired, counters.succeeded, counters.failed, counters.cancelled]
    }
}

pub async fn eventually<T>(what: &str, check: impl AsyncFn() -> Option<T>) -> T {
    let poll = async {
        loop {
            match check().await {
                Some(found) => return found,
                None => tokio::time::sleep(SECOND / 5).await,
            }
        }
    };
    tokio::time::timeout(300 * SECOND, poll).await.unwrap_or_else(|_| panic!("it never came true that {what}"))
}

/// An agent that gives these replies, and leaves retries to its job.
pub fn clerk(replies: impl IntoIterator<Item = Reply>) -> AgentBuilder {
    clerk_on(&ScriptedModel::new(replies).allow_unused())
}

pub fn clerk_on(model: &ScriptedModel) -> AgentBuilder {
    model.builder().without_breaker().build().unwrap().agent("model").name("clerk").max_retries(0)
}

/// A job that fires only when it is triggered, within a test's time.
pub fn on_demand(agent: AgentBuilder) -> JobBuilder<ForAgent> {
    agent.build().unwrap().every(DAY)
}

pub fn retry(attempts: u32, back_off: Duration) -> Retry {
    Retry::builder().max_attempts(attempts).base(back_off).max_delay(DAY).build().unwrap()
}

pub fn call_pay() -> Reply {
    Reply::tool_call("pay", json!({}))
}

pub fn statuses(records: &[RunRecord]) -> Vec<FireStatus> {
    records.iter().map(|record| record.status).collect()
}

/// What tools, hooks and callbacks were called with.
#[derive(Clone)]
pub struct Seen<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Seen<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, value: T) {
        self.0.lock().unwrap().push(value);
    }

    pub fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    /// All calls, once there are at least `count`.
    pub async fn reach(&self, count: usize) -> Vec<T> {
        eventually("it was called", async || Some(self.all()).filter(|calls| calls.len() >= count)).await
    }
}

impl Seen<RunRecord> {
    pub fn callback(&self) -> impl Fn(&RunRecord) + use<> {
        let calls = self.clone();
        move |record| calls.push(record.clone())
    }
}

impl Seen<()> {
    /// The tool `pay`, which answers after `time`.
    pub fn pay(&self, time: Duration) -> Tool {
        let calls = self.clone();
        tool("pay").execute(move |_: JsonObject| {
            calls.push(());
            async move {
                tokio::time::sleep(time).await;
                "paid"
            }
        })
    }

    /// The tool `pay`, whose answer is lost.
    pub fn pay_with_lost_answer(&self) -> Tool {
        let calls = self.clone();
        tool("pay").try_execute(move |_: JsonObject| {
            calls.push(());
            async { Err::<(), _>(ToolError::unknown_outcome("the bank did not answer")) }
        })
    }
}
