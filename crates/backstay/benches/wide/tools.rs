//! Whole runs in memory, with a model that needs no socket.

use backstay::agent::AgentBuilder;
use backstay::testing::Reply;
use backstay::{Message, Tool, tool};
use serde_json::{Value, json};

use crate::inputs::{numbered_tool, replying, words};
use crate::{Meter, Result, ensure};

/// An agent whose model makes these calls, a list for each step.
pub fn calling(steps: impl IntoIterator<Item = Vec<(&'static str, Value)>>) -> AgentBuilder {
    let reply =
        |calls: Vec<_>| calls.into_iter().fold(Reply::empty(), |all, (name, with)| all.and_tool_call(name, with));
    replying(steps.into_iter().map(reply).collect()).agent("model").name("bench").max_steps(100_000)
}

/// Times a run in which `calls` tool calls must succeed.
pub async fn time_run(meter: &Meter, agent: AgentBuilder, calls: usize) -> Result<f64> {
    let agent = agent.build()?;
    let run = async || {
        let transcript = agent.run("Go.").await?.transcript;
        let succeeded = transcript.iter().flat_map(Message::tool_results).filter(|result| !result.is_error());
        ensure(succeeded.count() == calls, "every call succeeds")
    };
    meter.time(run).await
}

pub async fn steps(meter: &Meter, steps: usize) -> Result<f64> {
    time_run(meter, calling((0..steps).map(|order| vec![look_up(order)])).tool(numbered_tool(0)), steps).await
}

pub async fn arguments(meter: &Meter, items: usize) -> Result<f64> {
    let line = |(count, sku)| json!({"sku": sku, "count": count, "state": "new"});
    let lines: Vec<Value> = words(0).take(items).enumerate().map(line).collect();
    time_run(meter, calling([vec![("tool_0", json!({"order": 1, "lines": lines}))]]).tool(numbered_tool(0)), 1).await
}

pub async fn parallel(meter: &Meter, calls: usize) -> Result<f64> {
    time_run(meter, calling([(0..calls).map(look_up).collect()]).tool(numbered_tool(0)), calls).await
}

/// One step, in which each of half the calls takes the result of another.
pub async fn dependent_parallel(meter: &Meter, calls: usize) -> Result<f64> {
    let step = (0..calls / 2).flat_map(|order| [refund(order), look_up(order)]).collect();
    time_run(meter, calling([step]).tools(dependent_tools()), calls).await
}

/// Two steps: each call of the second takes the result of one in the first.
pub async fn dependent_waves(meter: &Meter, calls: usize) -> Result<f64> {
    let steps = [look_up, refund].map(|call| (0..calls / 2).map(call).collect());
    time_run(meter, calling(steps).tools(dependent_tools()), calls).await
}

/// Each step of the second half takes a result from half a run before.
pub async fn dependent_steps(meter: &Meter, steps: usize) -> Result<f64> {
    let calls = (0..steps / 2).map(look_up).chain((0..steps / 2).map(refund));
    time_run(meter, calling(calls.map(|call| vec![call])).tools(dependent_tools()), steps).await
}

/// From the tools' definitions to an agent, with each schema compiled.
pub async fn build(meter: &Meter, tools: usize) -> Result<f64> {
    let client = replying(Vec::new());
    meter.time(async || Ok(client.agent("model").tools((0..tools).map(numbered_tool)).build().map(drop)?)).await
}

fn look_up(order: usize) -> (&'static str, Value) {
    ("tool_0", json!({"order": order}))
}

fn refund(order: usize) -> (&'static str, Value) {
    ("refund", json!({"order": order}))
}

fn dependent_tools() -> [Tool; 2] {
    let refund = tool("refund")
        .raw_schema(json!({"type": "object", "properties": {"order": {"type": "integer"}, "found": {}}}))
        .depends_on_tool("tool_0", "found")
        .execute_raw(async |with: Value| ensure(with.get("order") == with.get("found"), "the results are paired"));
    [numbered_tool(0), refund]
}
