//! One face for an agent in a local store and on a fleet, and what the tests' agents are made of.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use backstay::agent::{AgentBuilder, PendingCall};
use backstay::model::ToolResult;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Agent, AgentRun, CancellationToken, Decision, Message, Outcome, Result, Store, Tool, tool};
use backstay_temporal::{Fleet, FleetBuilder, Objects, RunRequest, Worker};
use serde_json::{Value, json};

use crate::server::{Server, eventually};

/// An overloaded machine must not pass for a lost worker.
pub const TAKEOVER: Duration = Duration::from_secs(30);

impl Server {
    pub fn builder(&self, queue: &str) -> FleetBuilder {
        let objects = Objects::folder(self.folder.path().join("objects")).unwrap();
        let fleet = Fleet::builder(objects).address(self.address()).task_queue(queue);
        fleet.takeover_after(TAKEOVER).patience(Duration::from_secs(120))
    }

    pub async fn fleet(&self, queue: &str) -> Fleet {
        self.builder(queue).connect().await.unwrap()
    }
}

/// A worker in this process, until it is dropped.
pub struct Working(CancellationToken, Option<tokio::task::JoinHandle<Result<()>>>);

impl Working {
    pub fn start(worker: Worker) -> Self {
        let token = CancellationToken::new();
        Self(token.clone(), Some(tokio::spawn(worker.run(token))))
    }

    pub async fn stop(mut self) {
        self.0.cancel();
        self.1.take().unwrap().await.unwrap().unwrap();
    }
}

impl Drop for Working {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

pub enum Place {
    Local,
    Temporal(Fleet),
}

pub enum Stage {
    Local(Agent, Store),
    Temporal(Fleet, #[expect(dead_code, reason = "it works while it is held")] Working),
}

pub const RUN: &str = "run/1";

impl Place {
    pub fn stage(self, agent: AgentBuilder) -> Stage {
        match self {
            Self::Local => {
                let store = Store::in_memory().unwrap();
                Stage::Local(agent.name("agent").store(store.clone()).build().unwrap(), store)
            }
            Self::Temporal(fleet) => {
                let working = Working::start(fleet.worker().agent(agent.name("agent").build().unwrap()));
                Stage::Temporal(fleet, working)
            }
        }
    }
}

impl Stage {
    pub async fn run(&self, prompt: &str) -> Result<Outcome> {
        let context = json!({"tenant": "acme"});
        match self {
            Self::Local(agent, _) => agent.start(prompt).id(RUN).context(context).outcome().await,
            Self::Temporal(fleet, _) => fleet.run(RunRequest::new("agent", prompt).id(RUN).context(context)).await,
        }
    }

    pub async fn resume(&self) -> Result<Outcome> {
        match self {
            Self::Local(agent, _) => agent.resume(RUN).outcome().await,
            Self::Temporal(fleet, _) => fleet.resume(RUN).await,
        }
    }

    pub async fn decide(&self, call: &PendingCall, decision: Decision) -> Result<()> {
        match self {
            Self::Local(_, store) => store.decide(RUN, &call.id, decision, "ada").await,
            Self::Temporal(fleet, _) => fleet.decide(RUN, &call.id, decision, "ada").await,
        }
    }

    pub async fn cancel(&self) -> Result<()> {
        match self {
            Self::Local(_, store) => store.cancel(RUN).await,
            Self::Temporal(fleet, _) => fleet.cancel(RUN).await,
        }
    }

    pub async fn stored(&self) -> backstay::store::StoredRun {
        match self {
            Self::Local(_, store) => store.run(RUN).await,
            Self::Temporal(fleet, _) => fleet.stored_run(RUN).await,
        }
        .unwrap()
        .unwrap()
    }
}

pub fn answer(outcome: Result<Outcome>) -> AgentRun {
    outcome.unwrap().finished().unwrap()
}

pub fn pending(outcome: Result<Outcome>) -> Vec<PendingCall> {
    match outcome.unwrap() {
        Outcome::Suspended(run) => run.pending(),
        Outcome::Finished(run) => panic!("it did not wait: {}", run.output_text),
    }
}

pub fn results(transcript: &[Message]) -> Vec<&ToolResult> {
    transcript.iter().flat_map(Message::tool_results).collect()
}

pub fn script(replies: impl IntoIterator<Item = Reply>) -> AgentBuilder {
    ScriptedModel::new(replies).allow_unused().client().agent("model")
}

pub fn call(tool: &str) -> Reply {
    Reply::tool_call(tool, json!({}))
}

/// Counts a tool's calls.
#[derive(Clone, Default)]
pub struct Calls(Arc<AtomicUsize>);

impl Calls {
    pub fn add(&self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }

    pub fn count(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }

    pub async fn reach(&self, count: usize) {
        eventually("the tool was called", || async { (self.count() >= count).then_some(()) }).await;
    }

    /// A tool that gives its own name after `time`.
    pub fn tool(&self, name: &'static str, time: Duration) -> Tool {
        let calls = self.clone();
        tool(name).execute(move |_: serde_json::Map<String, Value>| {
            calls.add();
            async move {
                tokio::time::sleep(time).await;
                name
            }
        })
    }
}

pub const AT_ONCE: Duration = Duration::ZERO;
pub const NEVER: Duration = Duration::from_secs(3600);
