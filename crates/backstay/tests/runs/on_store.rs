//! The suite for runs, as it drives a store of any kind.

use backstay::admin::Admin;
use backstay::{Agent, Outcome, Result, Store};
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::run_suite::stage::{Backend, Runner, Stage};

impl Runner for Agent {
    fn start<'a>(&'a self, id: &'a str, prompt: &'a str, context: Value) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(Agent::start(self, prompt).id(id).context(context).outcome())
    }

    fn resume<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(Agent::resume(self, id).outcome())
    }
}

/// The agent gets the first store, and the operator the second.
pub fn backend(agents: Store, admins: Store) -> Backend {
    Backend(Box::new(move |agent| {
        let agent = agent.store(agents).build().unwrap();
        admins.add_secrets_of(&agent);
        Stage { runner: Box::new(agent), admin: Box::new(admins) }
    }))
}
