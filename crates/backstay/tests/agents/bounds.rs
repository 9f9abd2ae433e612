use backstay::model::{BoundSource, EffectiveBound, ResultStatus};
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Bound, Config, Error, ErrorCode, ToolContext, ToolErrorPolicy, tool};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

#[track_caller]
pub fn assert_fired(error: &Error, name: Bound, seconds: u64, source: BoundSource) {
    let bound = EffectiveBound { name, value: secs(seconds), source };
    assert_eq!((error.code, error.context.bound), (ErrorCode::Timeout, Some(bound)), "{error}");
    assert!(error.message.contains(&format!("{name} of {seconds}s (")), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_tool_is_bounded() {
    let agent = ScriptedModel::new([call("slow")]).client().agent("m").tool(slow("slow", 60));
    let agent = agent.tool_execution_timeout(secs(5)).tool_error_policy(ToolErrorPolicy::FailFast).build().unwrap();
    let began = Instant::now();
    let error = agent.run("go").await.unwrap_err();
    assert_fired(&error, Bound::ToolExecution, 5, BoundSource::Agent);
    assert!(error.message.contains("set on the agent"), "{error}");
    assert_eq!((began.elapsed(), error.context.tool.as_deref(), error.context.step), (secs(5), Some("slow"), Some(1)));
    assert_eq!(statuses(&left_by(&error)), [ResultStatus::Unknown]);
}

#[tokio::test(start_paused = true)]
async fn a_model_call_is_bounded_with_its_retries() {
    for streams in [false, true] {
        let model = ScriptedModel::new([Reply::status(503).after(secs(10)), Reply::hang()]);
        let agent = model.builder().tool_execution_timeout(secs(30)).build().unwrap().agent("m").build().unwrap();
        let began = Instant::now();
        let run = agent.start("go");
        let error = if streams { run.with_deltas() } else { run }.await.unwrap_err();
        assert_fired(&error, Bound::ToolExecution, 30, BoundSource::Client);
        assert!((secs(30)..secs(31)).contains(&began.elapsed()));
        assert_eq!((error.context.attempts.len(), left_by(&error).len()), (2, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_starts_afresh() {
    let spare = ScriptedModel::new([Reply::text("done").after(secs(25))]).named("spare");
    let client = ScriptedModel::new([Reply::hang()]).builder().fallback(spare.client(), "other").build().unwrap();
    let agent = client.agent("m").tool_execution_timeout(secs(30)).build().unwrap();
    assert_eq!(agent.prompt("go").await.unwrap(), "done");
}

#[tokio::test(start_paused = true)]
async fn the_total_ends_a_run_wherever_it_is() {
    // Each step is 10 s of the model and 10 s of the tool.
    for (total, tool, step) in [(35, Some("slow"), 2), (45, None, 3)] {
        let model = ScriptedModel::from_fn(|_| call("slow").after(secs(10)));
        let agent = model.client().agent("m").tool(slow("slow", 10)).build().unwrap();
        let began = Instant::now();
        let error = agent.start("go").total_execution_timeout(secs(total)).await.unwrap_err();
        assert_fired(&error, Bound::TotalExecution, total, BoundSource::Request);
        assert_eq!(
            (began.elapsed(), error.context.tool.as_deref(), error.context.step),
            (secs(total), tool, Some(step))
        );
        left_by(&error);
    }
}

#[tokio::test(start_paused = true)]
async fn looking_up_private_data_is_bounded_and_spends_the_total() {
    for look_up in [8, 800] {
        let agent = ScriptedModel::from_fn(|_| Reply::hang()).client().agent("m").total_execution_timeout(secs(10));
        let agent = agent.private_data_from("token", move |_| async move {
            sleep(secs(look_up)).await;
            Ok::<_, Error>("a private value")
        });
        let began = Instant::now();
        let error = agent.build().unwrap().run("go").await.unwrap_err();
        assert_fired(&error, Bound::TotalExecution, 10, BoundSource::Agent);
        assert_eq!(began.elapsed(), secs(10));
    }
}

#[tokio::test(start_paused = true)]
async fn the_nearest_setting_wins() {
    use BoundSource::{Agent, Client, Default, Environment, Request, Tool};
    let order = [(900, Default), (50, Environment), (40, Client), (30, Agent), (20, Request), (60, Tool)];
    for (layers, (seconds, source)) in order.into_iter().enumerate() {
        let variables = |name: &str| (layers >= 1 && name == "BACKSTAY_TOOL_EXECUTION_TIMEOUT").then(|| "50s".into());
        let client = ScriptedModel::new([call("slow")]).builder().config(Config::from_variables(variables).unwrap());
        let client = if layers >= 2 { client.tool_execution_timeout(secs(40)) } else { client };
        let agent = client.build().unwrap().agent("m").tool_error_policy(ToolErrorPolicy::FailFast);
        let agent = if layers >= 3 { agent.tool_execution_timeout(secs(30)) } else { agent };
        let tool = if layers >= 5 { slow("slow", 1000).timeout(secs(60)) } else { slow("slow", 1000) };
        let agent = agent.tool(tool).build().unwrap();
        assert_eq!(agent.timeouts().get(Bound::ToolExecution).source, order[layers.min(3)].1);
        let run = if layers >= 4 { agent.start("go").tool_execution_timeout(secs(20)) } else { agent.start("go") };
        assert_fired(&run.await.unwrap_err(), Bound::ToolExecution, seconds, source);
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_slot_does_not_spend_a_tools_time() {
    let model = model_of([calls((0..20).map(|n| ("slow", json!({"n": n}))))]);
    let agent = model.client().agent("m").tool(slow("slow", 4).timeout(secs(5))).build().unwrap();
    let began = Instant::now();
    assert_eq!(statuses(&agent.run("go").await.unwrap().transcript), [ResultStatus::Ok; 20]);
    assert_eq!(began.elapsed(), secs(12), "eight at once");
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_trips_nothing() {
    let agent = model_of([call("slow")]).client().agent("m").tool(slow("slow", 1)).timeout(secs(5)).build().unwrap();
    let mut events = agent.stream("go");
    while !events.next().await.unwrap().unwrap().is_last() {
        sleep(secs(60)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_reads_the_earlier_of_its_deadline_and_the_runs() {
    let left = tool("left").execute(|(): (), run: ToolContext| async move { run.deadline().remaining().as_secs() });
    let agent = model_of([call("left").after(secs(30))]).client().agent("m").tool(left);
    let run = agent.total_execution_timeout(secs(100)).build().unwrap().run("go").await.unwrap();
    assert_eq!(results(&run.transcript)[0].content, "70");
}

#[tokio::test(start_paused = true)]
async fn zero_is_refused_and_the_longest_duration_is_not() {
    let agent = model_of([call("slow")]).client().agent("m");
    assert_eq!(agent.clone().dependency_wait_timeout(secs(0)).build().unwrap_err().code, ErrorCode::Configuration);
    assert_eq!(agent.clone().max_steps(0).build().unwrap_err().code, ErrorCode::Configuration);
    let agent = agent.tool(slow("slow", 1).timeout(std::time::Duration::MAX));
    let agent = Bound::ALL.iter().fold(agent, |agent, &name| agent.bound(name, std::time::Duration::MAX));
    assert_eq!(agent.build().unwrap().prompt("go").await.unwrap(), "done");
}
