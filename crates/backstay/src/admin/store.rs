//! A store's own methods, as an [`Admin`].

use super::interface::{Admin, AdminFuture};
use crate::agent::Agent;
use crate::run::Decision;
use crate::schedule::{JobInfo, RunRecord};
use crate::store::{RunFilter, RunSummary, Store, StoredRun};

impl Admin for Store {
    fn runs(&self, filter: RunFilter) -> AdminFuture<'_, Vec<RunSummary>> {
        Box::pin(Self::runs(self, filter))
    }

    fn stored_run<'a>(&'a self, run_id: &'a str) -> AdminFuture<'a, Option<StoredRun>> {
        Box::pin(Self::run(self, run_id))
    }

    fn run_summary<'a>(&'a self, run_id: &'a str) -> AdminFuture<'a, Option<RunSummary>> {
        Box::pin(Self::run_summary(self, run_id))
    }

    fn decide<'a>(&'a self, run_id: &'a str, call_id: &'a str, decision: Decision, by: &'a str) -> AdminFuture<'a, ()> {
        Box::pin(Self::decide(self, run_id, call_id, decision, by))
    }

    fn add_secrets_of(&self, agent: &Agent) {
        self.secrets().register(agent);
    }

    fn cancel<'a>(&'a self, run_id: &'a str) -> AdminFuture<'a, ()> {
        Box::pin(Self::cancel(self, run_id))
    }

    fn jobs(&self) -> AdminFuture<'_, Vec<JobInfo>> {
        Box::pin(Self::jobs(self))
    }

    fn job<'a>(&'a self, name: &'a str) -> AdminFuture<'a, JobInfo> {
        Box::pin(Self::job(self, name))
    }

    fn job_history<'a>(&'a self, name: &'a str, limit: usize) -> AdminFuture<'a, Vec<RunRecord>> {
        Box::pin(Self::job_history(self, name, limit))
    }

    fn pause_job<'a>(&'a self, name: &'a str) -> AdminFuture<'a, ()> {
        Box::pin(Self::pause_job(self, name))
    }

    fn resume_job<'a>(&'a self, name: &'a str) -> AdminFuture<'a, Option<RunRecord>> {
        Box::pin(Self::resume_job(self, name))
    }

    fn trigger_job<'a>(&'a self, name: &'a str) -> AdminFuture<'a, RunRecord> {
        Box::pin(Self::trigger_job(self, name))
    }

    fn remove_job<'a>(&'a self, name: &'a str) -> AdminFuture<'a, ()> {
        Box::pin(Self::remove_job(self, name))
    }
}
