//! What running the same id again means.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use backstay::store::{RunFilter, StoredStatus};
use backstay::{Budget, ErrorCode};
use serde_json::{Value, json};

use crate::shop::{Shop, status, until};

#[tokio::test]
async fn a_finished_run_gives_its_stored_outcome_and_fires_no_hook() {
    let shop = Shop::new();
    let first = shop.agent(&shop.open().await, shop.refund()).build().unwrap().start("go").id("r").await.unwrap();

    let heard = Arc::new(AtomicUsize::new(0));
    let count = heard.clone();
    let agent =
        shop.agent(&shop.open().await, shop.refund()).on_event(move |_, _| _ = count.fetch_add(1, Ordering::SeqCst));
    assert_eq!(agent.build().unwrap().start("go").id("r").await.unwrap(), first);
    assert_eq!((shop.model.request_count(), shop.refunds().len(), heard.load(Ordering::SeqCst)), (2, 1, 0));
}

#[tokio::test]
async fn the_same_id_with_another_input_context_or_agent_is_an_error() {
    let shop = Shop::new();
    let store = shop.open().await;
    let agent = shop.agent(&store, shop.refund()).build().unwrap();
    let other = shop.agent(&store, shop.refund()).name("other").build().unwrap();
    agent.start("go").id("r").await.unwrap();
    for run in [agent.start("stop"), agent.start("go").context("tenant"), other.start("go")] {
        let error = run.id("r").await.unwrap_err();
        assert_eq!(error.code, ErrorCode::InvalidRequest);
        assert!(error.message.contains("`r` exists"), "{error}");
    }
    assert_eq!(agent.resume("nobody").await.unwrap_err().message, "the store has no run `nobody`");
}

#[tokio::test]
async fn a_second_caller_waits_and_gets_the_owners_result() {
    let shop = Shop::new();
    let (here, there) = (shop.open().await, shop.open().await);
    let start =
        |store| tokio::spawn(shop.agent(store, shop.slow_refund()).build().unwrap().start("go").id("r").into_future());
    let owner = start(&here);
    shop.refunds_started(1).await;
    let others = [start(&here), start(&there)];
    tokio::time::sleep(Duration::from_millis(300)).await;
    shop.gate.add_permits(1);
    let answer = owner.await.unwrap().unwrap();
    for other in others {
        assert_eq!(other.await.unwrap().unwrap(), answer);
    }
    assert_eq!((shop.model.request_count(), shop.refunds().len()), (2, 1));
}

#[tokio::test]
async fn a_budget_adds_up_over_resumes() {
    let shop = Shop::new();
    let agent = shop.agent(&shop.open().await, shop.refund()).budget(Budget::tokens(15)).build().unwrap();
    assert_eq!(agent.start("go").id("r").await.unwrap_err().code, ErrorCode::BudgetExceeded);
    assert_eq!(agent.resume("r").await.unwrap_err().code, ErrorCode::BudgetExceeded);
    let run = agent.resume("r").budget(Budget::tokens(16)).await.unwrap();
    assert_eq!((run.usage_total.total_tokens(), shop.model.request_count()), (Some(30), 2));
}

#[tokio::test]
async fn dropping_the_future_records_a_cancellation() {
    let shop = Shop::new();
    let store = shop.open().await;
    let run = tokio::spawn(shop.agent(&store, shop.slow_refund()).build().unwrap().start("go").id("r").into_future());
    shop.refunds_started(1).await;
    run.abort();
    until(async || status(&store, "r").await == StoredStatus::Cancelled).await;
}

#[tokio::test]
async fn runs_are_listed_followed_and_pruned() {
    let shop = Shop::new();
    let store = shop.open().await;
    let agent = shop.agent(&store, shop.refund()).build().unwrap();
    let gated = shop.agent(&store, shop.refund().requires_approval()).name("gated").build().unwrap();
    for (id, agent) in [("a", &agent), ("b", &gated), ("c", &agent)] {
        agent.start(format!("prompt {id}")).id(id).outcome().await.unwrap();
    }
    let list = async |filter: Value| {
        let runs = store.runs(serde_json::from_value::<RunFilter>(filter).unwrap()).await.unwrap();
        runs.into_iter().map(|run| run.title).collect::<Vec<_>>()
    };
    assert_eq!(list(json!({})).await, ["prompt c", "prompt b", "prompt a"]);
    assert_eq!(list(json!({"status": "waiting"})).await, ["prompt b"]);
    assert_eq!(list(json!({"agent": "support", "before": "c"})).await, ["prompt a"]);

    assert_eq!(store.prune_runs(Duration::from_secs(3600)).await.unwrap(), 0);
    shop.advance(3601);
    assert_eq!(store.prune_runs(Duration::from_secs(3600)).await.unwrap(), 2);
    assert_eq!(list(json!({})).await, ["prompt b"]);
}
