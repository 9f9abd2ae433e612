//! The shared suite on a store in memory and on a SQLite file.

use backstay::admin::Admin;
use backstay::agent::AgentBuilder;
use backstay::schedule::{ForAgent, JobBuilder, Scheduler};
use backstay::testing::TestClock;
use backstay::{Outcome, Result, Store};

use crate::suite::{self, Driver, PROMPT};
use crate::support::{at, secs};

/// The operator's store.
struct OnStore(Store);

impl Driver for OnStore {
    type Server = Scheduler;

    fn admin(&self) -> &(dyn Admin + 'static) {
        &self.0
    }

    async fn serve(&self, job: JobBuilder<ForAgent>) -> Scheduler {
        // A file is opened anew, so that the scheduler has a lease of its own and gets no hints from the operator.
        let store = match self.0.path() {
            Some(path) => Store::builder().clock(self.0.clock().clone()).open(path).await.unwrap(),
            None => self.0.clone(),
        };
        let scheduler = Scheduler::new(store);
        job.scheduler(&scheduler).invoke(PROMPT).await.unwrap();
        scheduler
    }

    async fn shut_down(&self, scheduler: Scheduler) {
        assert!(scheduler.shutdown(secs(30)).await);
    }

    async fn resume(&self, agent: AgentBuilder, run_id: &str) -> Result<Outcome> {
        agent.store(self.0.clone()).build()?.resume(run_id).outcome().await
    }
}

#[tokio::test(start_paused = true)]
async fn jobs_keep_their_rules_in_memory() {
    let builder = Store::builder().clock(TestClock::starting_at(at(0)).clock());
    suite::run(async |_| OnStore(builder.clone().in_memory().unwrap())).await;
}

#[tokio::test(start_paused = true)]
async fn jobs_keep_their_rules_in_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let builder = Store::builder().clock(TestClock::starting_at(at(0)).clock());
    suite::run(async |case| OnStore(builder.clone().open(folder.path().join(case)).await.unwrap())).await;
}
