//! Approvals, interrupted calls and cancellations, decided by id from another process.

use std::sync::{Arc, Mutex};

use backstay::agent::WaitReason;
use backstay::model::ResultStatus;
use backstay::store::StoredStatus;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Bound, Decision, ErrorCode};
use serde_json::json;

use crate::shop::{Shop, status, suspended, until};

#[tokio::test]
async fn an_interrupted_call_waits_for_a_person() {
    let cases = [
        (Decision::Rerun, "refunded 7", 2),
        (Decision::Supply { result: json!("it went through") }, "it went through", 1),
        (
            Decision::Deny { reason: "too late".into() },
            "Error: a person refused this call: too late\nIt had started before and gave no answer, so it may have had its effect.",
            1,
        ),
    ];
    for (decision, answer, refunds) in cases {
        let shop = Shop::new();
        shop.die_in(shop.slow_refund()).await;
        let store = shop.open().await;
        let agent = shop.agent(&store, shop.refund()).build().unwrap();
        let pending = suspended(agent.resume("r").outcome().await).pending().remove(0);
        assert_eq!((pending.reason, shop.refunds().len()), (WaitReason::UnknownOutcome, 1));
        store.decide("r", &pending.id, Decision::Approve, "me").await.unwrap_err();

        let status = if matches!(decision, Decision::Deny { .. }) { ResultStatus::Unknown } else { ResultStatus::Ok };
        store.decide("r", &pending.id, decision, "me").await.unwrap();
        let run = agent.resume("r").await.unwrap();
        assert_eq!((&*run.output_text, run.transcript[2].tool_results().next().unwrap().status), (answer, status));
        assert_eq!((shop.refunds(), shop.model.request_count()), (vec!["r:1:0".to_owned(); refunds], 2));
    }
}

#[tokio::test]
async fn the_model_cannot_repeat_an_interrupted_call_that_a_person_failed() {
    let call = || Reply::tool_call("refund", json!({"id": 7}));
    let shop = Shop::with(ScriptedModel::new([call(), call(), Reply::text("I cannot tell")]));
    shop.die_in(shop.slow_refund()).await;
    let store = shop.open().await;
    let agent = shop.agent(&store, shop.refund()).build().unwrap();
    let pending = suspended(agent.resume("r").outcome().await).pending().remove(0);
    store.decide("r", &pending.id, Decision::Deny { reason: String::new() }, "me").await.unwrap();
    agent.resume("r").await.unwrap();
    assert_eq!(shop.refunds().len(), 1);
}

#[tokio::test]
async fn an_interrupted_call_runs_again_only_if_its_tool_was_and_is_idempotent() {
    for (was, is) in [(true, true), (true, false), (false, true)] {
        let shop = Shop::new();
        let marked = |tool: backstay::Tool, idempotent| if idempotent { tool.idempotent() } else { tool };
        shop.die_in(marked(shop.slow_refund(), was)).await;
        let result = shop.agent(&shop.open().await, marked(shop.refund(), is)).build().unwrap().resume("r").await;
        let expected = if was && is { (None, 2) } else { (Some(ErrorCode::Waiting), 1) };
        assert_eq!((result.err().map(|error| error.code), shop.refunds().len()), expected);
    }
}

#[tokio::test]
async fn an_approved_call_whose_tool_has_changed_or_gone_waits_again() {
    let schema = json!({"type": "object", "properties": {"id": {"type": "number"}}});
    for gone in [false, true] {
        let shop = Shop::new();
        let store = shop.open().await;
        let refund = shop.refund().requires_approval();
        let old = shop.agent(&store, refund.clone()).build().unwrap();
        let approval = suspended(old.start("go").id("r").outcome().await).pending().remove(0);
        store.decide("r", &approval.id, Decision::Approve, "me").await.unwrap();

        let refund = if gone { refund.renamed("other") } else { refund.raw_schema(schema.clone()) };
        let new = shop.agent(&store, refund).build().unwrap();
        let changed = suspended(new.resume("r").outcome().await).pending().remove(0);
        assert_eq!((changed.reason, shop.refunds().len()), (WaitReason::ToolChanged, 0));
        store.decide("r", &approval.id, Decision::Rerun, "a stale page").await.unwrap_err();
        store.decide("r", &changed.id, Decision::Rerun, "me").await.unwrap();
        let answer = new.resume("r").await.unwrap().output_text;
        assert_eq!(answer, if gone { "Error: there is no tool named `refund`" } else { "refunded 7" });
    }
}

#[tokio::test]
async fn a_wait_for_a_person_ends_at_its_own_bound() {
    let shop = Shop::new();
    let store = shop.open().await;
    let agent = shop.agent(&store, shop.refund().requires_approval()).build().unwrap();
    let pending = suspended(agent.start("go").id("r").outcome().await).pending().remove(0);
    shop.advance(7 * 24 * 3600 - 600);
    suspended(agent.start("go").id("r").outcome().await);

    shop.advance(601);
    assert_eq!(store.decide("r", &pending.id, Decision::Approve, "me").await.unwrap_err().code, ErrorCode::Timeout);
    let heard = Arc::new(Mutex::new(Vec::new()));
    let sink = heard.clone();
    let listening = shop.agent(&store, shop.refund()).on_run_finish(move |id, outcome| {
        sink.lock().unwrap().push((id.to_owned(), outcome.unwrap_err().code));
    });
    store.recover([listening.build().unwrap()]).await.unwrap();
    assert_eq!(*heard.lock().unwrap(), [("r".to_owned(), ErrorCode::Timeout)]);
    assert_eq!(status(&store, "r").await, StoredStatus::Failed);
    let error = agent.start("go").id("r").await.unwrap_err();
    assert_eq!((error.context.bound.unwrap().name, shop.refunds().len()), (Bound::Approval, 0));
}

#[tokio::test]
async fn another_process_cancels_a_running_a_waiting_and_an_orphaned_run() {
    let shop = Shop::new();
    shop.die_in(shop.slow_refund()).await;
    let (here, there) = (shop.open().await, shop.open().await);
    let gated = shop.agent(&here, shop.refund().requires_approval()).build().unwrap();
    suspended(gated.start("go").id("waiting").outcome().await);
    let live =
        tokio::spawn(shop.agent(&here, shop.slow_refund()).build().unwrap().start("go").id("live").into_future());
    shop.refunds_started(2).await;

    for id in ["r", "waiting", "live"] {
        there.cancel(id).await.unwrap();
        until(async || status(&there, id).await == StoredStatus::Cancelled).await;
        assert_eq!(there.cancel(id).await.unwrap_err().code, ErrorCode::InvalidRequest);
    }
    assert_eq!(live.await.unwrap().unwrap_err().code, ErrorCode::Cancelled);
    for id in ["r", "live"] {
        let agent = shop.agent(&here, shop.refund()).build().unwrap();
        assert_eq!(suspended(agent.resume(id).outcome().await).pending()[0].reason, WaitReason::UnknownOutcome);
    }
}

#[tokio::test]
async fn a_decision_on_the_suspended_value_reaches_the_store() {
    let shop = Shop::new();
    let store = shop.open().await;
    let agent = shop.agent(&store, shop.refund().requires_approval()).build().unwrap();
    let mut waiting = suspended(agent.start("go").id("r").outcome().await);
    waiting.decide(&waiting.pending()[0].id, Decision::Approve, "on-call").unwrap();
    for copy in [waiting.clone(), waiting] {
        assert_eq!(agent.resume(copy).await.unwrap().output_text, "refunded 7");
    }
    assert_eq!(shop.refunds().len(), 1);
}

#[tokio::test]
async fn a_decision_on_the_suspended_value_that_the_store_refuses_is_an_error() {
    let shop = Shop::new();
    let store = shop.open().await;
    let agent = shop.agent(&store, shop.refund().requires_approval()).build().unwrap();
    let mut waiting = suspended(agent.start("go").id("r").outcome().await);
    let call = waiting.pending().remove(0).id;
    store.decide("r", &call, Decision::Approve, "first").await.unwrap();
    waiting.decide(&call, Decision::Deny { reason: "No.".into() }, "second").unwrap();
    assert!(agent.resume(waiting.clone()).await.unwrap_err().is_conflict());
    assert!(shop.refunds().is_empty());

    let elsewhere = shop.agent(&backstay::Store::in_memory().unwrap(), shop.refund()).build().unwrap();
    assert!(elsewhere.resume(waiting).await.unwrap_err().is_not_found());
}

#[tokio::test]
async fn a_stored_run_says_that_it_has_acted_unless_it_is_being_resumed() {
    let shop =
        Shop::with(ScriptedModel::new([Reply::tool_call("refund", json!({})), Reply::status(503), Reply::status(503)]));
    let agent = shop.agent(&shop.open().await, shop.refund()).build().unwrap();
    assert!(agent.start("go").id("r").await.unwrap_err().context.acted);
    assert!(!agent.resume("r").await.unwrap_err().context.acted);
}

#[tokio::test]
async fn a_decision_in_serialised_text_does_not_reach_the_store() {
    let shop = Shop::new();
    let agent = shop.agent(&shop.open().await, shop.refund().requires_approval()).build().unwrap();
    let mut copy = suspended(agent.start("go").id("r").outcome().await);
    copy.decide(&copy.pending()[0].id, Decision::Approve, "anyone").unwrap();
    let copy: backstay::agent::SuspendedRun = serde_json::from_value(json!(copy)).unwrap();
    let waiting = agent.resume(copy).outcome().await.unwrap().finished().unwrap_err();
    assert_eq!((waiting.code, waiting.partial_run(), shop.refunds().len()), (ErrorCode::Waiting, None, 0));
}
