//! What ends a run: its limits, and a cancellation.

use std::time::Duration;

use backstay::agent::WaitReason;
use backstay::model::BoundSource;
use backstay::store::StoredStatus;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Bound, Budget, Decision, ErrorCode};
use serde_json::json;

use super::kit::*;
use super::stage::Backend;

pub async fn max_steps_ends_the_run(backend: Backend) {
    let calls = Calls::default();
    let agent = script([call("look"), call("look")]).tool(calls.tool("look", AT_ONCE)).max_steps(2);
    let error = backend.stage(agent).run("go").await.unwrap_err();
    assert_eq!((error.code, error.partial_run().unwrap().steps, calls.count()), (ErrorCode::MaxStepsExceeded, 2, 1));
}

pub async fn a_budget_counts_sub_agents(backend: Backend) {
    let helper = script([Reply::text("helped").usage(tokens(60, 0))]).build().unwrap().as_tool("helper").unwrap();
    let ask = Reply::tool_call("helper", json!({"prompt": "help"})).usage(tokens(50, 0));
    let error = backend.stage(script([ask]).tool(helper).budget(Budget::tokens(100))).run("go").await.unwrap_err();
    assert_eq!(error.code, ErrorCode::BudgetExceeded);
    assert_eq!(error.partial_run().unwrap().usage_total.total_tokens(), Some(110));
}

pub async fn the_total_bound_ends_a_hung_tool(backend: Backend) {
    let (late, total) = (Calls::default(), Duration::from_secs(4));
    let agent = script([call("hung").and_tool_call("late", json!({}))])
        .tools([Calls::default().tool("hung", NEVER), late.tool("late", AT_ONCE)])
        .max_concurrent_tools(1)
        .total_execution_timeout(total);
    let error = backend.stage(agent).run("go").await.unwrap_err();
    let bound = error.context.bound.unwrap();
    assert_eq!((error.code, bound.name, bound.value), (ErrorCode::Timeout, Bound::TotalExecution, total));
    assert_eq!((bound.source, error.context.tool.as_deref(), late.count()), (BoundSource::Agent, Some("hung"), 0));
}

pub async fn a_cancelled_tool_needs_a_person_at_the_resume(backend: Backend) {
    let calls = Calls::default();
    let stage = backend.stage(script([call("pay"), Reply::text("done")]).tool(calls.tool("pay", NEVER)));
    let cancel = async {
        calls.reach(1).await;
        stage.cancel().await.unwrap();
    };
    assert_eq!(tokio::join!(stage.run("go"), cancel).0.unwrap_err().code, ErrorCode::Cancelled);
    assert_eq!(stage.stored().await.summary.status, StoredStatus::Cancelled);
    assert!(stage.cancel().await.unwrap_err().is_conflict());

    let waiting = pending(stage.resume().await);
    assert_eq!(waiting[0].reason, WaitReason::UnknownOutcome);
    stage.decide(&waiting[0], Decision::Supply { result: json!("it went through") }).await.unwrap();
    let run = answer(stage.resume().await);
    assert_eq!((&*results(&run.transcript)[0].content, calls.count()), ("it went through", 1));
}

pub async fn a_model_call_and_a_wait_can_be_cancelled(backend: Backend) {
    let model = ScriptedModel::new([Reply::hang(), call("pay")]);
    let stage =
        backend.stage(model.client().agent("model").tool(Calls::default().tool("pay", AT_ONCE).requires_approval()));
    let cancel = async {
        eventually("the model was asked", || async { (model.request_count() > 0).then_some(()) }).await;
        stage.cancel().await.unwrap();
    };
    assert_eq!(tokio::join!(stage.run("go"), cancel).0.unwrap_err().code, ErrorCode::Cancelled);

    let waiting = pending(stage.resume().await);
    stage.cancel().await.unwrap();
    let is_cancelled = || async { (stage.stored().await.summary.status == StoredStatus::Cancelled).then_some(()) };
    eventually("it was cancelled", is_cancelled).await;
    assert!(stage.decide(&waiting[0], Decision::Approve).await.unwrap_err().is_conflict());
}
