use backstay::model::ResultStatus;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{AgentEvent, Decision, ErrorCode, Message};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn prepare_step_changes_one_call_and_not_the_transcript() {
    let (model, seen) = (model_of([call("erase"), call("erase")]), Seen::default());
    let agent = model.client().agent("large").tool(seen.tool("erase", 0)).prepare_step(|step| {
        if step.progress.steps == 0 {
            step.set_model("small");
            step.retain_tools(|name| name != "erase");
            step.messages_mut().push(Message::user("Only plan."));
        }
    });
    let run = agent.build().unwrap().run("go").await.unwrap();
    let requests = model.requests();
    let sent: Vec<_> = requests.iter().map(|sent| (sent.model(), sent.tools().len(), sent.messages().len())).collect();
    assert_eq!(sent, [("small", 0, 2), ("large", 1, 3), ("large", 1, 5)]);
    assert_eq!((statuses(&run.transcript), seen.count()), (vec![ResultStatus::Failed, ResultStatus::Ok], 1));
}

#[tokio::test]
async fn stop_when_ends_the_run_with_its_calls_answered() {
    let agent = ScriptedModel::new([call("look"), call("submit")]).client().agent("m");
    let agent = agent.tools([slow("look", 0), slow("submit", 0)]).stop_when(|run| run.result_of("submit").is_some());
    let run = agent.build().unwrap().run("go").await.unwrap();
    assert_eq!((run.stopped_early, run.steps), (true, 2));
    assert_paired(&run.transcript);
}

#[tokio::test]
async fn a_panic_in_steering_fails_the_run_and_one_in_a_hook_does_not() {
    let agent = model_of([call("look"), call("look")]).client().agent("m").tool(slow("look", 0));
    let error = agent.clone().stop_when(|_| panic!("a bug")).build().unwrap().run("go").await.unwrap_err();
    assert_eq!((error.message.as_str(), left_by(&error).len()), ("stop_when panicked: a bug", 3));
    assert_eq!(agent.on_tool_start(|_, _| panic!("a bug")).build().unwrap().prompt("go").await.unwrap(), "done");
}

#[tokio::test]
async fn hooks_fire_in_order_and_not_again_for_what_a_resume_replays() {
    let seen = Seen::default();
    let [a, b, c, d, e, f, g] = std::array::from_fn(|_| seen.clone());
    let agent = (model_of([call("pay")]).client().agent("m").tool(slow("pay", 0).requires_approval()))
        .on_run_start(move |id| a.push(format!("run {id}")))
        .on_step_start(move |_, step| b.push(format!("step {step}")))
        .on_step_finish(move |_, step, _| c.push(format!("replied {step}")))
        .on_waiting(move |_, run| d.push(format!("waiting {}", run.pending()[0].call.name)))
        .on_tool_start(move |_, call| e.push(format!("tool {}", call.name)))
        .on_tool_finish(move |_, result| f.push(format!("result {}", result.content)))
        .on_run_finish(move |_, run| g.push(run.unwrap().output_text.clone()))
        .build()
        .unwrap();
    agent.resume(decided(suspended(agent.start("go").id("r")).await, Decision::Approve)).await.unwrap();
    let (before, after) = (["run r", "step 1", "replied 1", "waiting pay"], ["run r", "tool pay", "result ok"]);
    assert_eq!(seen.all(), [&before[..], &after, &["step 2", "replied 2", "done"]].concat());
}

#[tokio::test(start_paused = true)]
async fn a_stream_gives_every_event() {
    let model = model_of([Reply::status(503), Reply::reasoning("Hm.").and_tool_call("look", json!({}))]);
    let mut events = model.client().agent("m").tool(slow("look", 1)).build().unwrap().stream("go");
    let mut kinds = Vec::new();
    while let Some(event) = events.next().await {
        kinds.push(json!(event.unwrap())["type"].as_str().unwrap().to_owned());
    }
    let expected = "run_started step_started call reasoning_delta step_finished tool_started tool_finished \
                    step_started text_delta step_finished done";
    assert_eq!(kinds.join(" "), expected);
}

#[tokio::test(start_paused = true)]
async fn streamed_text_starts_over_only_for_a_caller_who_allows_it() {
    let half = || Reply::text("half").reset();
    let agent = model_of([half(), half()]).client().agent("m").build().unwrap();
    let error = agent.start("go").with_deltas().await.unwrap_err();
    assert_eq!((error.code, error.context.partial_text.as_deref()), (ErrorCode::Transport, Some("half")));
    let (mut events, mut shown) = (agent.start("go").allow_restarts().stream(), String::new());
    while let Some(event) = events.next().await {
        match event.unwrap() {
            AgentEvent::TextDelta { text } => shown += &text,
            AgentEvent::Restarted { .. } => shown.clear(),
            _ => {}
        }
    }
    assert_eq!(shown, "done");
}
