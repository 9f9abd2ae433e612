//! Calls tools through an agent, and watches processes. The other tests of tools use it too.
#![allow(dead_code)]

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use backstay::model::ToolResult;
use backstay::testing::{Reply, ScriptedModel};
use backstay::tool::Command;
use backstay::{Agent, Message, Tool};
use serde_json::Value;

/// An agent whose model makes these calls, one a step, and then answers.
pub fn agent(tools: Vec<Tool>, calls: &[(&str, Value)]) -> Agent {
    let calls = calls.iter().map(|(name, arguments)| Reply::tool_call(*name, arguments.clone()));
    let model = ScriptedModel::new(calls.chain([Reply::text("done")])).allow_unused();
    model.client().agent("model").tools(tools).build().unwrap()
}

pub fn results_in(transcript: &[Message]) -> Vec<ToolResult> {
    transcript.iter().flat_map(Message::tool_results).cloned().collect()
}

/// What the model reads for each of these calls.
pub async fn results(tools: Vec<Tool>, calls: &[(&str, Value)]) -> Vec<ToolResult> {
    let run = tokio::time::timeout(PATIENCE, agent(tools, calls).run("go")).await.expect("the run hangs").unwrap();
    results_in(&run.transcript)
}

/// The same with a run for each call, so that an unknown outcome does not close the tool to the next.
pub async fn results_of_separate_runs(tools: Vec<Tool>, calls: &[(&str, Value)]) -> Vec<ToolResult> {
    let mut all = Vec::new();
    for (name, arguments) in calls {
        all.push(result(tools.clone(), name, arguments.clone()).await);
    }
    all
}

pub async fn result(tools: Vec<Tool>, name: &str, arguments: Value) -> ToolResult {
    results(tools, &[(name, arguments)]).await.remove(0)
}

/// Gives `upstream` the private value `pin`. Returns its result, and the length of the `pin` that a dependant got.
pub async fn passed_on(upstream: Tool, pin: &str) -> (String, usize) {
    let name = upstream.name().to_owned();
    let measure =
        backstay::tool("measure").depends_on_tool(&name, "given").execute_raw(|arguments: Value| async move {
            arguments["given"]["pin"].as_str().map(str::len).ok_or("no pin")
        });
    let calls = [name.as_str(), "measure"].map(|name| Reply::tool_call(name, serde_json::json!({})));
    let agent = ScriptedModel::new(calls.into_iter().chain([Reply::text("done")])).client().agent("model");
    let agent = agent.tools([upstream.depends_on_private_data("pin", "pin"), measure]).private_data("pin", pin);
    let both = results_in(&agent.build().unwrap().run("go").await.unwrap().transcript);
    (both[0].content.clone(), both[1].content.parse().unwrap())
}

pub fn shell(script: &str, folder: &Path) -> Command {
    Command::new("sh").args(["-c", script]).current_dir(folder)
}

/// Runs the current test again in a process of its own, in which [`is_child`] holds.
pub fn own_process() -> tokio::process::Command {
    let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env("IS_TEST_CHILD", "1");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

pub fn is_child() -> bool {
    std::env::var_os("IS_TEST_CHILD").is_some()
}

/// Far below the bounds that would otherwise end a wait, and far above what a loaded machine needs.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub async fn until(what: &str, holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.unwrap_or_else(|_| panic!("never happened: {what}"));
}

pub fn read(folder: &Path, file: &str) -> String {
    std::fs::read_to_string(folder.join(file)).unwrap_or_default()
}

/// Waits for a script to write a line to `file`.
pub async fn written(folder: &Path, file: &str) -> String {
    until(file, || read(folder, file).ends_with('\n')).await;
    read(folder, file).trim().to_owned()
}

/// Sends a signal to a process that the test started, or with a leading `-` to its group.
pub fn send(signal: &str, target: &str) {
    assert!(std::process::Command::new("sh").args(["-c", "kill -$0 $1", signal, target]).status().unwrap().success());
}

/// Also true of a child that has ended and was not reaped.
pub fn exists(pid: &str) -> bool {
    std::process::Command::new("sh").args(["-c", "kill -0 $0", pid]).output().unwrap().status.success()
}

/// An orphan is not ours to reap, and a container's init may never do it.
pub async fn ends(pid: &str) {
    let is_zombie = || read(Path::new("/proc"), &format!("{pid}/stat")).contains(") Z ");
    until("the end of a process", || !exists(pid) || is_zombie()).await;
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {:?}", text.chars().take(5000).collect::<String>());
}
