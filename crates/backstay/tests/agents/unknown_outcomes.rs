//! What follows a call of unknown outcome in a run with no store. `durable/unknown_outcomes.rs` has the runs with one.

use backstay::agent::{AgentBuilder, WaitReason};
use backstay::model::ResultStatus::{Failed, Ok as Fine, Unknown};
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Decision, OnUnknownOutcome, Tool, ToolContext, ToolError, tool};
use serde_json::{Value, json};

use crate::log::Log;
use crate::support::*;

fn refund(id: u32) -> Reply {
    Reply::tool_call("refund", json!({"id": id}))
}

fn delegate(tool: &str, prompt: &str) -> Reply {
    Reply::tool_call(tool, json!({"prompt": prompt}))
}

/// Its first call times out, and the others answer.
fn flaky_refund(seen: &Seen) -> Tool {
    let seen = seen.clone();
    tool("refund").timeout(secs(5)).execute_raw(move |_: Value, context: ToolContext| {
        seen.push(context.idempotency_key());
        let takes = secs(if seen.count() == 1 { 60 } else { 0 });
        async move {
            tokio::time::sleep(takes).await;
            Ok::<_, ToolError>("refunded")
        }
    })
}

/// A sub-agent that makes one refund, after `wait` seconds.
fn refunder(name: &str, refund: Tool, wait: u64) -> Tool {
    let model = ScriptedModel::from_fn(move |request| match request.messages().len() {
        1 => self::refund(7).after(secs(wait)),
        _ => Reply::text("All done."),
    });
    model.client().agent("inner").tool(refund).build().unwrap().as_tool(name).unwrap()
}

fn agent(model: &ScriptedModel) -> AgentBuilder {
    model.client().agent("m")
}

#[tokio::test(start_paused = true)]
async fn the_tool_is_closed_whatever_the_arguments_and_the_log_names_the_cure() {
    let log = Log::default();
    // With one dispatcher only, a test on another thread could switch the warning off for all threads.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _logging = tracing::subscriber::set_default(tracing_subscriber::fmt().with_writer(log.writer()).finish());
    let (refunds, mails) = (Seen::default(), Seen::default());
    let model = model_of([refund(7), Reply::tool_call("refund", json!({"id": 7, "note": "again"})), call("mail")]);
    let run = agent(&model).tools([flaky_refund(&refunds), mails.tool("mail", 0)]).build().unwrap().run("go").await;
    assert_eq!(statuses(&run.unwrap().transcript), [Unknown, Failed, Fine]);
    assert_eq!((refunds.count(), mails.count()), (1, 1));
    assert!(log.take().contains("`idempotent()`"));
}

#[tokio::test(start_paused = true)]
async fn nobody_is_asked_to_approve_a_call_of_a_closed_tool() {
    let seen = Seen::default();
    let gated = flaky_refund(&seen).requires_approval_if(|call| call["id"] == 8);
    let run = agent(&model_of([refund(7), refund(8)])).tool(gated).build().unwrap().run("go").await.unwrap();
    assert_eq!((statuses(&run.transcript), seen.count()), (vec![Unknown, Failed], 1));
}

#[tokio::test(start_paused = true)]
async fn a_tools_choice_goes_over_its_agents() {
    use OnUnknownOutcome::{TellModel, Wait};
    for (of_agent, of_tool) in [(Wait, TellModel), (TellModel, Wait)] {
        let model = model_of([refund(7)]).allow_unused();
        let tool = flaky_refund(&Seen::default()).on_unknown_outcome(of_tool);
        let outcome =
            agent(&model).on_unknown_outcome(of_agent).tool(tool).build().unwrap().start("go").outcome().await;
        assert_eq!(outcome.unwrap().finished().is_err(), of_tool == Wait);
    }
}

#[tokio::test(start_paused = true)]
async fn a_held_call_pauses_the_steps_other_side_effects_and_the_model_sees_only_the_settled_result() {
    let (refunds, mails, reads) = (Seen::default(), Seen::default(), Seen::default());
    let model = model_of([refund(7).and_tool_call("mail", json!({})).and_tool_call("read", json!({}))]);
    let tools = [flaky_refund(&refunds), mails.tool("mail", 0), reads.tool("read", 0).idempotent()];
    let agent = agent(&model).tools(tools).max_concurrent_tools(1).on_unknown_outcome(OnUnknownOutcome::Wait);
    let agent = agent.build().unwrap();

    let waiting = suspended(agent.start("go").id("r")).await;
    let pending = waiting.pending();
    assert_eq!((pending.len(), pending[0].reason), (1, WaitReason::UnknownOutcome));
    assert!(pending[0].cause.as_ref().unwrap().contains("did not finish"), "{pending:?}");
    assert_eq!((model.request_count(), mails.count(), reads.count()), (1, 0, 1));

    let run = agent.resume(decided(waiting, Decision::Rerun)).await.unwrap();
    assert_eq!(statuses(model.requests()[1].messages()), [Fine, Fine, Fine]);
    assert_eq!((refunds.all(), mails.count()), (vec![json!("r:1:0"); 2], 1));
    assert!(run.unknown_outcomes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_supplied_result_opens_the_tool_again_and_a_denial_does_not() {
    let decisions = [Decision::Supply { result: "it worked".into() }, Decision::Deny { reason: String::new() }];
    for (decision, wanted) in decisions.into_iter().zip([[Fine, Fine, Fine], [Unknown, Failed, Failed]]) {
        let model = model_of([refund(7).and_tool_call("refund", json!({"id": 8})), refund(9)]);
        let tool = flaky_refund(&Seen::default()).on_unknown_outcome(OnUnknownOutcome::Wait);
        let agent = agent(&model).tool(tool).max_concurrent_tools(1).build().unwrap();
        let run = agent.resume(decided(suspended(agent.start("go")).await, decision)).await.unwrap();
        assert_eq!(statuses(&run.transcript), wanted);
    }
}

#[tokio::test(start_paused = true)]
async fn a_sub_agents_unknown_outcome_closes_its_tool_everywhere() {
    for declared_idempotent in [false, true] {
        let seen = Seen::default();
        let first = refunder("first", flaky_refund(&seen), 0);
        let first = if declared_idempotent { first.idempotent() } else { first };
        let tools = [first, refunder("second", flaky_refund(&seen), 0), flaky_refund(&seen)];
        let model = model_of([delegate("first", "a"), delegate("first", "b"), delegate("second", "a"), refund(7)]);
        let run = agent(&model).tools(tools).build().unwrap().run("go").await.unwrap();
        let unknown = run.unknown_outcomes();
        assert_eq!((seen.count(), unknown.len(), unknown[0].name.as_str()), (1, 1, "first"));
        assert_eq!(unknown[0].unknown_inside[0].arguments, json!({"id": 7}));
        assert!(unknown[0].content.contains("All done."), "{unknown:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_closes_the_tool_in_a_sub_agent_that_is_running_beside_it() {
    let seen = Seen::default();
    let model = model_of([refund(7).and_tool_call("late", json!({"prompt": "refund 7"}))]);
    let tools = [flaky_refund(&seen), refunder("late", flaky_refund(&seen), 10)];
    agent(&model).tools(tools).build().unwrap().run("go").await.unwrap();
    assert_eq!(seen.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_sub_agent_that_times_out_closes_the_tools_inside_it() {
    let seen = Seen::default();
    let tools = [refunder("helper", seen.tool("refund", 60), 0).timeout(secs(5)), seen.tool("refund", 0)];
    let run = agent(&model_of([delegate("helper", "a"), refund(7)])).tools(tools).build().unwrap().run("go").await;
    assert_eq!((statuses(&run.unwrap().transcript), seen.count()), (vec![Unknown, Failed], 1));
}

#[tokio::test(start_paused = true)]
async fn a_sub_agent_that_is_declared_idempotent_and_times_out_in_a_side_effect_is_held() {
    let helper = refunder("helper", slow("refund", 60), 0).idempotent().timeout(secs(5));
    let model = ScriptedModel::new([delegate("helper", "a")]);
    let agent = agent(&model).tool(helper).on_unknown_outcome(OnUnknownOutcome::Wait).build().unwrap();
    let cause = suspended(agent.start("go")).await.pending().remove(0).cause.unwrap();
    assert!(cause.contains(r#"Inside it, `refund` with {"id":7}"#), "{cause}");
}

#[tokio::test(start_paused = true)]
async fn a_sub_agent_at_work_starts_no_side_effect_once_its_outer_run_holds_a_call() {
    let (refunds, pays) = (Seen::default(), Seen::default());
    let inner = model_of([call("pay").after(secs(10))]).client().agent("inner").tool(pays.tool("pay", 0));
    let tools = [flaky_refund(&refunds), inner.build().unwrap().as_tool("late").unwrap()];
    let model = ScriptedModel::new([refund(7).and_tool_call("late", json!({"prompt": "pay"}))]);
    suspended(agent(&model).tools(tools).on_unknown_outcome(OnUnknownOutcome::Wait).build().unwrap().start("go")).await;
    assert_eq!(pays.count(), 0);
}

#[tokio::test]
async fn a_rerun_that_fails_leaves_the_first_try_unknown() {
    let tries = Seen::default();
    let seen = tries.clone();
    let refund = tool("refund").on_unknown_outcome(OnUnknownOutcome::Wait).execute_raw(move |_: Value| {
        seen.push(());
        let error = if seen.count() == 1 { "the request timed out" } else { "connection refused" };
        async move { Err::<(), _>(error) }
    });
    let agent = agent(&ScriptedModel::new([call("refund")])).tool(refund).build().unwrap();
    let waiting = suspended(agent.resume(decided(suspended(agent.start("go")).await, Decision::Rerun))).await;
    let pending = waiting.pending().remove(0);
    assert_eq!((pending.reason, tries.count()), (WaitReason::UnknownOutcome, 2));
    assert!(pending.cause.unwrap().ends_with("this try failed: connection refused"));
}

#[tokio::test(start_paused = true)]
async fn an_approval_from_before_an_unknown_outcome_does_not_open_the_closed_tool() {
    let seen = Seen::default();
    let model = model_of([refund(7).and_tool_call("refund", json!({"id": 7, "note": "again"}))]);
    let tool = flaky_refund(&seen).requires_approval().on_unknown_outcome(OnUnknownOutcome::Wait);
    let agent = agent(&model).tool(tool).max_concurrent_tools(1).build().unwrap();
    let both_approved = decided(decided(suspended(agent.start("go")).await, Decision::Approve), Decision::Approve);
    let denied = decided(suspended(agent.resume(both_approved)).await, Decision::Deny { reason: String::new() });
    let run = agent.resume(denied).await.unwrap();
    assert_eq!((statuses(&run.transcript), seen.count()), (vec![Unknown, Failed], 1));
}
