//! What follows a call of unknown outcome in a run that a store keeps.

use backstay::agent::WaitReason;
use backstay::model::ResultStatus;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Agent, Decision, OnUnknownOutcome, Store, Tool, ToolContext, ToolError, tool};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

use crate::shop::*;

/// Its first call loses its answer. `keys` gets the idempotency key of each start.
fn flaky_refund(keys: &Arc<Mutex<Vec<String>>>) -> Tool {
    let keys = keys.clone();
    tool("refund").execute_raw(move |_: Value, context: ToolContext| {
        let mut keys = keys.lock().unwrap();
        keys.push(context.idempotency_key());
        std::future::ready((keys.len() > 1).then_some("refunded").ok_or(ToolError::unknown_outcome("the line dropped")))
    })
}

fn outer(store: &Store, inner: &Agent) -> Agent {
    let model = ScriptedModel::from_fn(|request| match request.messages().last().unwrap().tool_results().next() {
        Some(result) => Reply::text(&result.content),
        None => Reply::tool_call("helper", json!({"prompt": "refund 7"})),
    });
    let builder = model.client().agent("m").name("outer").store(store.clone());
    builder.tool(inner.as_tool("helper").unwrap()).build().unwrap()
}

#[tokio::test]
async fn the_run_waits_and_the_model_is_not_told() {
    let (shop, keys) = (Shop::new(), Arc::default());
    let store = shop.open().await;
    let agent = shop.agent(&store, flaky_refund(&keys)).build().unwrap();
    let pending = suspended(agent.start("refund 7").id("r").outcome().await).pending();
    assert_eq!(
        (pending[0].reason, pending[0].cause.as_deref()),
        (WaitReason::UnknownOutcome, Some("the line dropped"))
    );
    assert_eq!(shop.model.request_count(), 1);

    shop.open().await.decide("r", &pending[0].id, Decision::Rerun, "ann").await.unwrap();
    assert_eq!(agent.resume("r").await.unwrap().output_text, "refunded");
    assert_eq!(*keys.lock().unwrap(), ["r:1:0", "r:1:0"]);
}

#[tokio::test]
async fn tell_model_also_holds_after_a_crash() {
    let shop = Shop::new();
    shop.die_in(shop.slow_refund()).await;
    let agent = shop.agent(&shop.open().await, shop.refund()).on_unknown_outcome(OnUnknownOutcome::TellModel);
    let run = agent.build().unwrap().resume("r").await.unwrap();
    assert_eq!((run.unknown_outcomes()[0].status, shop.refunds().len()), (ResultStatus::Unknown, 1));
}

#[tokio::test]
async fn the_outer_run_waits_for_a_sub_agents_call_and_a_rerun_reaches_that_call() {
    let (shop, keys) = (Shop::new(), Arc::default());
    let store = shop.open().await;
    let agent = outer(&store, &shop.agent(&store, flaky_refund(&keys)).build().unwrap());
    let mut waiting = suspended(agent.start("go").id("r").outcome().await);
    let pending = waiting.pending().remove(0);
    let cause = pending.cause.unwrap();
    assert!(cause.contains(r#"`refund` with {"id":7}"#) && cause.contains("the line dropped"), "{cause}");
    assert_eq!(shop.model.request_count(), 1);

    waiting.decide(&pending.id, Decision::Rerun, "ann").unwrap();
    assert_eq!(agent.resume(waiting).await.unwrap().output_text, "refunded");
    assert_eq!(*keys.lock().unwrap(), ["r:1:0:1:0", "r:1:0:1:0"]);
    assert_eq!(store.run("r:1:0").await.unwrap().unwrap().decisions()[0].by, "ann");
}

#[tokio::test]
async fn a_turn_whose_process_died_in_a_side_effect_waits_and_holds_up_the_next() {
    let shop = Shop::new();
    let chat = async |refund| shop.agent(&shop.open().await, refund).build().unwrap().conversation("c");
    let _dying = tokio::spawn(chat(shop.slow_refund()).await.start("refund 7").id("1").outcome());
    shop.refunds_started(1).await;
    shop.free_locks();

    let error = chat(shop.refund()).await.prompt("Hello?").await.unwrap_err();
    assert_eq!((error.code, shop.model.request_count()), (backstay::ErrorCode::Waiting, 1));
    let pending = shop.open().await.run("1").await.unwrap().unwrap().pending();
    assert_eq!(pending[0].reason, WaitReason::UnknownOutcome);
}
