//! The suite for runs, in memory and on a SQLite file. `scripts/live/temporal.sh` runs it on Temporal.
#![cfg(all(feature = "testing", feature = "schedule"))]
#![allow(missing_docs, clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

mod suite;

use backstay::admin::Admin;
use backstay::{Agent, Outcome, Result, Store};
use futures_util::future::BoxFuture;
use serde_json::Value;
use suite::stage::{Backend, Runner, Stage};

impl Runner for Agent {
    fn start<'a>(&'a self, id: &'a str, prompt: &'a str, context: Value) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(Agent::start(self, prompt).id(id).context(context).outcome())
    }

    fn resume<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(Agent::resume(self, id).outcome())
    }
}

fn backend(agents: Store, admins: Store) -> Backend {
    Backend(Box::new(move |agent| {
        let agent = agent.store(agents).build().unwrap();
        admins.add_secrets_of(&agent);
        Stage { runner: Box::new(agent), admin: Box::new(admins) }
    }))
}

#[tokio::test(flavor = "multi_thread")]
async fn in_memory() {
    suite::run(async |_| {
        let store = Store::in_memory().unwrap();
        backend(store.clone(), store)
    })
    .await;
}

/// The file is opened twice, so that decisions and cancellations come as from another process.
#[tokio::test(flavor = "multi_thread")]
async fn on_a_sqlite_file() {
    let folder = tempfile::tempdir().unwrap();
    suite::run(async |case| {
        let path = folder.path().join(format!("{case}.db"));
        backend(Store::open(&path).await.unwrap(), Store::open(&path).await.unwrap())
    })
    .await;
}
