//! The library's suite for runs, on Temporal.

use backstay::{Outcome, Result};
use backstay_temporal::{Fleet, RunRequest};
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::run_suite::stage::{Backend, Runner, Stage};
use crate::server::Server;
use crate::stage::Working;

struct FleetRunner {
    fleet: Fleet,
    _worker: Working,
}

impl Runner for FleetRunner {
    fn start<'a>(&'a self, id: &'a str, prompt: &'a str, context: Value) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(self.fleet.run(RunRequest::new("agent", prompt).id(id).context(context)))
    }

    fn resume<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(self.fleet.resume(id))
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn on_temporal() {
    let server = Server::start().await;
    crate::run_suite::run(async |case| {
        let fleet = server.fleet(case).await;
        Backend(Box::new(move |agent| {
            let worker = Working::start(fleet.worker().agent(agent.build().unwrap()));
            Stage { admin: Box::new(fleet.clone()), runner: Box::new(FleetRunner { fleet, _worker: worker }) }
        }))
    })
    .await;
}
