//! The shared suite for jobs, on Temporal.

use backstay::admin::Admin;
use backstay::agent::AgentBuilder;
use backstay::schedule::{ForAgent, JobBuilder};
use backstay::{Outcome, Result};
use backstay_temporal::Fleet;

use crate::job_suite::{self, Driver, PROMPT};
use crate::server::Server;
use crate::stage::Working;

struct OnTemporal<'a> {
    server: &'a Server,
    queue: &'a str,
    fleet: Fleet,
}

impl Driver for OnTemporal<'_> {
    type Server = Working;

    fn admin(&self) -> &(dyn Admin + 'static) {
        &self.fleet
    }

    async fn serve(&self, job: JobBuilder<ForAgent>) -> Working {
        // A connection can have only one worker for a task queue.
        let fleet = self.server.fleet(self.queue).await;
        Working::start(fleet.worker().job(job.define(PROMPT).unwrap()))
    }

    async fn shut_down(&self, worker: Working) {
        worker.stop().await;
    }

    /// The job's worker has the agent already.
    async fn resume(&self, _: AgentBuilder, run_id: &str) -> Result<Outcome> {
        self.fleet.resume(run_id).await
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn keep_their_rules() {
    let server = Server::start().await;
    job_suite::run(async |queue| OnTemporal { server: &server, queue, fleet: server.fleet(queue).await }).await;
}
