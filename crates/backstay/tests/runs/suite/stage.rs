//! One agent on one backend, as a case sees it.

use backstay::admin::Admin;
use backstay::agent::{AgentBuilder, PendingCall};
use backstay::store::{RunSummary, StoredRun};
use backstay::{Decision, Outcome, Result};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

/// The id of a case's run.
pub const RUN: &str = "run/1";

/// An empty backend, waiting for a case's agent.
pub struct Backend(pub Box<dyn FnOnce(AgentBuilder) -> Stage + Send>);

impl Backend {
    pub fn stage(self, agent: AgentBuilder) -> Stage {
        self.0(agent.name("agent"))
    }
}

/// Starts and resumes the agent's runs, which [`Admin`] does not do.
pub trait Runner: Send + Sync {
    fn start<'a>(&'a self, id: &'a str, prompt: &'a str, context: Value) -> BoxFuture<'a, Result<Outcome>>;

    fn resume<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Outcome>>;
}

pub struct Stage {
    pub runner: Box<dyn Runner>,
    pub admin: Box<dyn Admin>,
}

impl Stage {
    pub async fn run(&self, prompt: &str) -> Result<Outcome> {
        self.runner.start(RUN, prompt, json!({"tenant": "acme"})).await
    }

    pub async fn resume(&self) -> Result<Outcome> {
        self.runner.resume(RUN).await
    }

    pub async fn decide(&self, call: &PendingCall, decision: Decision) -> Result<()> {
        self.admin.decide(RUN, &call.id, decision, "ada").await
    }

    pub async fn cancel(&self) -> Result<()> {
        self.admin.cancel(RUN).await
    }

    pub async fn stored(&self) -> StoredRun {
        self.admin.stored_run(RUN).await.unwrap().unwrap()
    }

    pub async fn summary(&self) -> RunSummary {
        self.admin.run_summary(RUN).await.unwrap().unwrap()
    }
}
