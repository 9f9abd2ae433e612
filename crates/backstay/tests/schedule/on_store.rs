//! The suite for jobs, as it drives a store of any kind.

use std::time::Duration;

use backstay::admin::Admin;
use backstay::agent::AgentBuilder;
use backstay::schedule::{ForAgent, JobBuilder, Scheduler};
use backstay::{Outcome, Result, Store};

use crate::job_suite::{Driver, PROMPT};

pub struct OnStore {
    /// The operator's store.
    pub store: Store,
    /// Its path or URL, unless it is in memory.
    pub location: Option<String>,
}

impl Driver for OnStore {
    type Server = Scheduler;

    fn admin(&self) -> &(dyn Admin + 'static) {
        &self.store
    }

    async fn serve(&self, job: JobBuilder<ForAgent>) -> Scheduler {
        // The store is opened anew, so that the scheduler has a lease of its own and gets no hints from the operator.
        let store = match &self.location {
            Some(location) => Store::builder().clock(self.store.clock().clone()).open(location).await.unwrap(),
            None => self.store.clone(),
        };
        let scheduler = Scheduler::new(store);
        job.scheduler(&scheduler).invoke(PROMPT).await.unwrap();
        scheduler
    }

    async fn shut_down(&self, scheduler: Scheduler) {
        assert!(scheduler.shutdown(Duration::from_secs(30)).await);
    }

    async fn resume(&self, agent: AgentBuilder, run_id: &str) -> Result<Outcome> {
        agent.store(self.store.clone()).build()?.resume(run_id).outcome().await
    }
}
