use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstay::agent::{Run, SuspendedRun};
use backstay::model::{ResultStatus, Role, ToolResult};
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Error, Message, Outcome, Tool, ToolError, tool};
use serde_json::{Value, json};

/// One provider for each protocol.
pub const PROTOCOLS: [&str; 4] = ["openai", "anthropic", "google", "groq"];

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn call(name: &str) -> Reply {
    Reply::tool_call(name, json!({}))
}

pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Reply {
    calls.into_iter().fold(Reply::empty(), |reply, (name, arguments)| reply.and_tool_call(name, arguments))
}

/// A model that gives these replies and then says "done".
pub fn model_of(replies: impl IntoIterator<Item = Reply>) -> ScriptedModel {
    ScriptedModel::new(replies.into_iter().chain([Reply::text("done")]))
}

/// What a test's tools and hooks have seen.
#[derive(Clone, Default)]
pub struct Seen(Arc<Mutex<Vec<Value>>>);

impl Seen {
    pub fn push(&self, value: impl Into<Value>) {
        self.0.lock().unwrap().push(value.into());
    }

    pub fn all(&self) -> Vec<Value> {
        self.0.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.all().len()
    }

    /// A tool that notes its arguments, works for `seconds` and gives "ok".
    pub fn tool(&self, name: &str, seconds: u64) -> Tool {
        let seen = self.clone();
        tool(name).execute_raw(move |arguments: Value| {
            seen.push(arguments);
            async move {
                tokio::time::sleep(secs(seconds)).await;
                Ok::<_, ToolError>("ok")
            }
        })
    }
}

pub fn slow(name: &str, seconds: u64) -> Tool {
    Seen::default().tool(name, seconds)
}

pub fn giving(name: &str, result: impl Fn(Value) -> Value + Send + Sync + 'static) -> Tool {
    tool(name).execute_raw(move |arguments: Value| std::future::ready(Ok::<_, ToolError>(result(arguments))))
}

pub fn failing(name: &str) -> Tool {
    tool(name).try_execute(|(): ()| async { Err::<(), _>("out of stock") })
}

pub fn integers(names: &[&str]) -> Value {
    let properties: serde_json::Map<_, _> =
        names.iter().map(|&name| (name.into(), json!({"type": "integer"}))).collect();
    json!({"type": "object", "properties": properties, "required": names})
}

pub fn results(transcript: &[Message]) -> Vec<&ToolResult> {
    transcript.iter().flat_map(Message::tool_results).collect()
}

pub fn statuses(transcript: &[Message]) -> Vec<ResultStatus> {
    results(transcript).iter().map(|result| result.status).collect()
}

/// The transcript of a failed run, checked to be one that a provider accepts.
#[track_caller]
pub fn left_by(error: &Error) -> Vec<Message> {
    let transcript = error.partial_run().unwrap().transcript.clone();
    assert_paired(&transcript);
    transcript
}

/// Each reply's calls are followed at once by their results, in order, and there is no other result.
#[track_caller]
pub fn assert_paired(transcript: &[Message]) {
    for turn in transcript.chunk_by(|_, next| next.role() == Role::Tool) {
        let asked: Vec<_> = turn[0].tool_calls().map(|call| &call.id).collect();
        let answered: Vec<_> = results(turn).into_iter().map(|result| &result.call_id).collect();
        assert_eq!(asked, answered, "{transcript:#?}");
    }
}

/// The run as it waits, after a trip through JSON.
pub async fn suspended(run: Run) -> SuspendedRun {
    match run.outcome().await.unwrap() {
        Outcome::Suspended(run) => serde_json::from_str(&serde_json::to_string(&run).unwrap()).unwrap(),
        Outcome::Finished(run) => panic!("it did not wait: {run:#?}"),
    }
}

pub fn decided(mut run: SuspendedRun, decision: backstay::Decision) -> SuspendedRun {
    run.decide(&run.pending()[0].id, decision, "tester").unwrap();
    run
}

/// Runs the ignored test `name` in a process of its own.
pub async fn in_another_process(name: &str, variables: &[(&str, &str)]) {
    let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
    let output = command.args(["--exact", name, "--ignored"]).envs(variables.iter().copied()).output().await.unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}
