use std::pin::Pin;

use crate::agent::Agent;
use crate::error::Result;
use crate::run::Decision;
use crate::schedule::{JobInfo, RunRecord};
use crate::store::{RunFilter, RunSummary, StoredRun};

/// What a method of [`Admin`] gives.
pub type AdminFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// Reads and controls runs and jobs by their ids, from any process. `Store` and `backstay_temporal::Fleet` implement it.
///
/// A run or a job that does not exist is [not found](crate::Error::is_not_found). A request that its state does not
/// allow is a [conflict](crate::Error::is_conflict).
pub trait Admin: Send + Sync {
    /// Lists runs, newest first. A fleet lists its unfinished runs before the others.
    fn runs(&self, filter: RunFilter) -> AdminFuture<'_, Vec<RunSummary>>;

    /// The run of this id, with its answer, pending calls and [timeline](StoredRun::timeline).
    fn stored_run<'a>(&'a self, run_id: &'a str) -> AdminFuture<'a, Option<StoredRun>>;

    /// The run's line in a list.
    fn run_summary<'a>(&'a self, run_id: &'a str) -> AdminFuture<'a, Option<RunSummary>> {
        Box::pin(async move { Ok(self.stored_run(run_id).await?.map(|run| run.summary)) })
    }

    /// Records that `by` decided on the call with this [`PendingCall::id`](crate::agent::PendingCall::id). The first
    /// decision wins.
    fn decide<'a>(&'a self, run_id: &'a str, call_id: &'a str, decision: Decision, by: &'a str) -> AdminFuture<'a, ()>;

    /// Makes [`decide`](Self::decide) remove `agent`'s secrets from the decisions on its runs, for as long as `agent`
    /// lives. An agent that was built with this store, or given to a worker of this fleet, needs no such call.
    fn add_secrets_of(&self, agent: &Agent);

    /// Stops a run that is running or waiting.
    fn cancel<'a>(&'a self, run_id: &'a str) -> AdminFuture<'a, ()>;

    /// Lists the jobs by name.
    fn jobs(&self) -> AdminFuture<'_, Vec<JobInfo>>;

    /// The job of this name.
    fn job<'a>(&'a self, name: &'a str) -> AdminFuture<'a, JobInfo>;

    /// The job's latest `limit` fires, newest first.
    fn job_history<'a>(&'a self, name: &'a str, limit: usize) -> AdminFuture<'a, Vec<RunRecord>>;

    /// Holds back the job's scheduled fires.
    fn pause_job<'a>(&'a self, name: &'a str) -> AdminFuture<'a, ()>;

    /// Continues a paused job from now. Gives the record of the fires that the pause skipped, if there were any.
    fn resume_job<'a>(&'a self, name: &'a str) -> AdminFuture<'a, Option<RunRecord>>;

    /// Queues a fire now, outside the schedule.
    fn trigger_job<'a>(&'a self, name: &'a str) -> AdminFuture<'a, RunRecord>;

    /// Deletes the job and its history.
    fn remove_job<'a>(&'a self, name: &'a str) -> AdminFuture<'a, ()>;
}
