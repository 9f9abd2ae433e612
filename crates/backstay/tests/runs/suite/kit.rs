//! What the cases' agents are made of.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use backstay::agent::{AgentBuilder, PendingCall};
use backstay::model::ToolResult;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{AgentRun, Message, Outcome, Result, Tool, Usage, tool};
use serde_json::{Value, json};

/// Waits until `check` gives something.
pub async fn eventually<T, F: Future<Output = Option<T>>>(what: &str, check: impl Fn() -> F) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = check().await {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(240), "it never came true that {what}");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

pub fn tokens(input: u64, output: u64) -> Usage {
    let mut usage = Usage::default();
    usage.input_tokens = Some(input);
    usage.output_tokens = Some(output);
    usage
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
