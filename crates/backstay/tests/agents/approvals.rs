use backstay::agent::{SuspendedRun, WaitReason};
use backstay::model::BoundSource;
use backstay::model::ResultStatus::{Failed, Ok as Fine, Unknown};
use backstay::testing::{Reply, ScriptedModel};
use backstay::{
    Agent, Bound, CancellationToken, Decision, Error, ErrorCode, Tool, ToolContext, ToolError, ToolErrorPolicy, tool,
};
use serde_json::{Value, json};

use crate::bounds::assert_fired;
use crate::support::*;

fn refund(cents: u32) -> Reply {
    Reply::tool_call("refund", json!({"cents": cents}))
}

fn gated(seen: &Seen) -> Tool {
    seen.tool("refund", 0).raw_schema(integers(&["cents"])).requires_approval_if(|call| call["cents"] != 1)
}

#[tokio::test]
async fn only_the_calls_that_the_predicate_picks_wait() {
    let seen = Seen::default();
    let reply = refund(1).and_tool_call("refund", json!({"cents": 900})).and_tool_call("refund", json!({"cents": "x"}));
    let agent = model_of([reply]).client().agent("m").tool(gated(&seen)).build().unwrap();
    let waiting = suspended(agent.start("go")).await;
    let pending = waiting.pending();
    assert_eq!((pending.len(), pending[0].reason, seen.count()), (1, WaitReason::Approval, 1));
    assert_eq!(pending[0].call.arguments, json!({"cents": 900}));

    let mut waiting = suspended(agent.resume(waiting)).await;
    waiting.decide(&pending[0].id, Decision::Approve, "first").unwrap();
    let late = waiting.decide(&pending[0].id, Decision::Deny { reason: "no".into() }, "second");
    assert_eq!(late.unwrap_err().code, ErrorCode::InvalidRequest);
    let run = agent.resume(waiting).await.unwrap();
    assert_eq!((statuses(&run.transcript), seen.count(), run.steps), (vec![Fine, Fine, Failed], 2, 2));
}

#[tokio::test]
async fn the_model_is_told_of_each_decision() {
    let cases = [
        (Decision::Deny { reason: "too much".into() }, "refused this call: too much", vec![]),
        (Decision::Edit { arguments: json!({"cents": 5}) }, r#"arguments to {"cents":5}"#, vec![json!({"cents": 5})]),
        (Decision::Supply { result: json!("paid by cheque") }, "paid by cheque", vec![]),
    ];
    for (decision, words, made) in cases {
        let seen = Seen::default();
        let agent = model_of([refund(900)]).client().agent("m").tool(gated(&seen)).build().unwrap();
        let run = agent.resume(decided(suspended(agent.start("go")).await, decision)).await.unwrap();
        assert!(results(&run.transcript)[0].content.contains(words), "{run:#?}");
        assert_eq!(seen.all(), made);
    }
}

#[tokio::test]
async fn a_denial_does_not_trip_fail_fast_and_an_approval_covers_one_call() {
    let seen = Seen::default();
    let agent = ScriptedModel::new([refund(9), refund(9), refund(9)]).client().agent("m").tool(gated(&seen));
    let agent = agent.tool_error_policy(ToolErrorPolicy::FailFast).build().unwrap();
    let denied = decided(suspended(agent.start("go")).await, Decision::Deny { reason: String::new() });
    let approved = decided(suspended(agent.resume(denied)).await, Decision::Approve);
    let error = agent.resume(approved).await.unwrap_err();
    assert_eq!((error.code, seen.count()), (ErrorCode::Waiting, 1));
    assert_eq!(statuses(&left_by(&error)), [Failed, Fine, Failed]);
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_person_is_not_execution_time() {
    let model = ScriptedModel::new([refund(9).and_tool_call("mail", json!({})).after(secs(40)), Reply::hang()]);
    let seen = Seen::default();
    let agent = model.client().agent("m").tools([gated(&seen), seen.tool("mail", 0).after_tool("refund")]);
    let agent = agent.total_execution_timeout(secs(100)).build().unwrap();
    let waiting = suspended(agent.start("go")).await;
    tokio::time::sleep(secs(86_400)).await;
    let began = tokio::time::Instant::now();
    let error = agent.resume(decided(waiting, Decision::Approve)).await.unwrap_err();
    assert_fired(&error, Bound::TotalExecution, 100, BoundSource::Agent);
    assert_eq!((began.elapsed(), seen.count()), (secs(60), 2));
}

#[tokio::test]
async fn the_wait_has_its_own_bound() {
    let seen = Seen::default();
    let agent = ScriptedModel::new([refund(9)]).client().agent("m").tool(gated(&seen));
    let agent = agent.approval_timeout(secs(1)).build().unwrap();
    let mut waiting = suspended(agent.start("go")).await;
    tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
    let late = waiting.decide("1.0", Decision::Approve, "tester").unwrap_err();
    for error in [late, agent.resume(waiting).await.unwrap_err()] {
        assert_fired(&error, Bound::Approval, 1, BoundSource::Agent);
    }
    assert_eq!(seen.count(), 0);
}

#[tokio::test]
async fn an_approved_call_does_not_run_on_a_tool_that_has_changed() {
    let seen = Seen::default();
    let agent = ScriptedModel::new([refund(9)]).client().agent("m");
    let approved =
        decided(suspended(agent.clone().tool(gated(&seen)).build().unwrap().start("go")).await, Decision::Approve);
    let changed = agent.tool(gated(&seen).raw_schema(integers(&["dollars"]))).build().unwrap();
    assert_eq!(suspended(changed.resume(approved)).await.pending()[0].reason, WaitReason::ToolChanged);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_gave_no_answer_is_never_said_not_to_have_run() {
    let seen = Seen::default();
    let agent = model_of([refund(9).and_tool_call("ship", json!({}))]).client().agent("m");
    let agent = agent.tools([gated(&seen), slow("ship", 60).timeout(secs(5))]).build().unwrap();
    let waiting = suspended(agent.resume(decided(suspended(agent.start("go")).await, Decision::Approve))).await;
    assert_eq!(waiting.pending()[0].reason, WaitReason::UnknownOutcome);

    let cancelled = CancellationToken::new();
    cancelled.cancel();
    let rerun = agent.resume(decided(waiting.clone(), Decision::Rerun)).cancellation_token(cancelled);
    assert_eq!(statuses(&left_by(&rerun.await.unwrap_err())), [Failed, Unknown]);
    let run = agent.resume(decided(waiting, Decision::Deny { reason: "once is enough".into() })).await.unwrap();
    assert!(results(&run.transcript)[1].content.contains("may have had its effect"));
    assert_eq!((statuses(&run.transcript), seen.count()), (vec![Fine, Unknown], 1));
}

/// The same agent in both processes, each with its own vault.
fn shop(model: ScriptedModel, vault: &'static str) -> Agent {
    let refund = tool("refund").execute_raw(move |call: Value, run: ToolContext| async move {
        let has_token = call["token"] == format!("{vault} for acme");
        Ok::<_, ToolError>(json!([call["order"], has_token, run.idempotency_key()]))
    });
    let refund = refund.depends_on_tool("find", "order").depends_on_private_data("shop", "token").requires_approval();
    (model.client().agent("m").tools([giving("find", |_| std::process::id().into()), refund]))
        .private_data_from("shop", move |run| async move {
            Ok::<_, Error>(format!("{vault} for {}", run.as_str().unwrap()))
        })
        .build()
        .unwrap()
}

#[tokio::test]
#[ignore = "run by the test below, in a process of its own"]
async fn approve_and_resume() {
    let path = std::env::var("SUSPENDED_RUN").unwrap();
    let waiting: SuspendedRun = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let run = shop(model_of([]), "new token").resume(decided(waiting, Decision::Approve)).await.unwrap();
    std::fs::write(path, serde_json::to_vec(&run).unwrap()).unwrap();
}

#[tokio::test]
async fn another_process_resumes_the_serialised_run() {
    let agent = shop(ScriptedModel::new([call("find"), refund(9)]), "old token");
    let file = tempfile::NamedTempFile::new().unwrap();
    serde_json::to_writer(&file, &suspended(agent.start("go").id("r1").context("acme")).await).unwrap();
    in_another_process("approvals::approve_and_resume", &[("SUSPENDED_RUN", file.path().to_str().unwrap())]).await;
    let run: backstay::AgentRun = serde_json::from_slice(&std::fs::read(file.path()).unwrap()).unwrap();
    assert_eq!(results(&run.transcript)[1].content, json!([std::process::id(), true, "r1:2:0"]).to_string());
    assert_eq!((run.output_text.as_str(), run.steps, run.usage_total.total_tokens()), ("done", 3, Some(45)));
}
