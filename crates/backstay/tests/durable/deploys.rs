//! Shutdown, recovery and takeover.

use std::time::Duration;

use backstay::internal::store::log_of;
use backstay::store::StoredStatus;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Bound, Decision, ErrorCode};
use serde_json::json;

use crate::shop::{Shop, status, suspended, until};

#[tokio::test]
async fn a_shutdown_lets_the_tool_finish_and_the_next_process_goes_on() {
    let shop = Shop::new();
    let old = shop.open().await;
    let agent = shop.agent(&old, shop.slow_refund()).build().unwrap();
    let run = tokio::spawn(agent.start("go").id("r").into_future());
    shop.refunds_started(1).await;
    let finish_tool = async { shop.gate.add_permits(1) };
    tokio::join!(biased; old.shutdown(Duration::from_secs(100)), finish_tool).0.unwrap();
    assert_eq!((run.await.unwrap().unwrap_err().code, shop.model.request_count()), (ErrorCode::Cancelled, 1));
    assert_eq!(agent.run("another").await.unwrap_err().code, ErrorCode::Cancelled);

    let new = shop.open().await;
    assert!(!new.run_summary("r").await.unwrap().unwrap().attended);
    assert_eq!(new.recover([shop.agent(&new, shop.refund()).build().unwrap()]).await.unwrap(), ["r"]);
    until(async || status(&new, "r").await == StoredStatus::Succeeded).await;
    assert_eq!((shop.model.request_count(), shop.refunds().len()), (2, 1));
}

#[tokio::test]
async fn recovery_continues_a_run_once_it_is_decided() {
    let shop = Shop::new();
    let store = shop.open().await;
    let agent = shop.agent(&store, shop.refund().requires_approval()).build().unwrap();
    let pending = suspended(agent.start("go").id("r").outcome().await).pending().remove(0);
    assert!(store.recover([agent]).await.unwrap().is_empty());
    shop.open().await.decide("r", &pending.id, Decision::Approve, "me").await.unwrap();
    until(async || status(&store, "r").await == StoredStatus::Succeeded).await;
    assert_eq!(shop.refunds().len(), 1);
}

#[tokio::test]
async fn an_owner_whose_lease_was_taken_commits_nothing() {
    let shop = Shop::new();
    let (stale, fresh) = (shop.open().await, shop.open().await);
    let run = tokio::spawn(shop.agent(&stale, shop.slow_refund()).build().unwrap().start("go").id("r").into_future());
    shop.refunds_started(1).await;
    shop.free_locks();
    suspended(shop.agent(&fresh, shop.refund()).build().unwrap().resume("r").outcome().await);
    let records = async || log_of(&fresh.run("r").await.unwrap().unwrap()).records().len();
    let before = records().await;

    shop.gate.add_permits(1);
    assert_eq!(run.await.unwrap().unwrap_err().code, ErrorCode::Storage);
    stale.shutdown(Duration::ZERO).await.unwrap();
    assert_eq!((records().await, shop.model.request_count()), (before, 1));
    assert_eq!(status(&fresh, "r").await, StoredStatus::Waiting);
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_run_has_the_time_it_had_left_and_a_reopened_one_has_all() {
    let secs = Duration::from_secs;
    let call = Reply::tool_call("refund", json!({"id": 7})).after(secs(70));
    let shop = Shop::with(ScriptedModel::new([call, Reply::hang(), Reply::text("done").after(secs(90))]));
    let store = shop.builder().in_memory().unwrap();
    let agent = shop.agent(&store, shop.refund().requires_approval()).total_execution_timeout(secs(100));
    let agent = agent.build().unwrap();
    let pending = suspended(agent.start("go").id("r").outcome().await).pending().remove(0);
    tokio::time::sleep(secs(5000)).await;
    store.decide("r", &pending.id, Decision::Approve, "me").await.unwrap();

    let resumed = tokio::time::Instant::now();
    let bound = agent.resume("r").await.unwrap_err().context.bound.unwrap();
    assert_eq!((bound.name, bound.value, resumed.elapsed().as_secs()), (Bound::TotalExecution, secs(100), 30));
    assert_eq!(agent.resume("r").await.unwrap().output_text, "done");
}

#[tokio::test]
async fn a_sub_agents_finished_tool_is_not_repeated_when_the_outer_call_is_rerun() {
    let inner = [Reply::tool_call("refund", json!({"id": 7})), Reply::hang(), Reply::text("refunded")];
    let shop = Shop::with(ScriptedModel::new(inner));
    let boss = ScriptedModel::new([Reply::tool_call("clerk", json!({"prompt": "refund 7"})), Reply::text("done")]);
    let outer = |store: &backstay::Store| {
        let clerk = shop.agent(store, shop.refund()).build().unwrap().as_tool("clerk").unwrap();
        boss.client().agent("m").name("boss").store(store.clone()).tool(clerk).build().unwrap()
    };
    let old = shop.open().await;
    let run = tokio::spawn(outer(&old).start("go").id("r").into_future());
    until(async || shop.model.request_count() == 2).await;
    old.shutdown(Duration::ZERO).await.unwrap();
    run.await.unwrap().unwrap_err();

    let new = shop.open().await;
    let pending = suspended(outer(&new).resume("r").outcome().await).pending().remove(0);
    new.decide("r", &pending.id, Decision::Rerun, "me").await.unwrap();
    let run = outer(&new).resume("r").await.unwrap();
    // Two calls of each agent, one of the inner one's from before the crash.
    assert_eq!((run.output_text.as_str(), run.usage_total.total_tokens()), ("done", Some(60)));
    assert_eq!(shop.refunds(), ["r:1:0:1:0"]);
}

/// Suspends run `r` and approves its call, for an agent whose private data comes from `look_up`.
async fn approved<F: Future<Output = std::io::Result<&'static str>> + Send + 'static>(
    shop: &Shop,
    store: &backstay::Store,
    look_up: impl Fn() -> F + Send + Sync + 'static,
) -> backstay::Agent {
    let agent = shop.agent(store, shop.refund().requires_approval());
    let pending = suspended(agent.clone().build().unwrap().start("go").id("r").outcome().await).pending().remove(0);
    store.decide("r", &pending.id, Decision::Approve, "me").await.unwrap();
    agent.private_data_from("token", move |_| look_up()).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_look_up_that_hangs_does_not_hold_up_a_shutdown() {
    let shop = Shop::new();
    let store = shop.builder().in_memory().unwrap();
    let run = tokio::spawn(approved(&shop, &store, std::future::pending).await.resume("r").into_future());
    tokio::time::sleep(Duration::from_secs(1)).await;
    let began = tokio::time::Instant::now();
    store.shutdown(Duration::from_secs(5)).await.unwrap();
    assert_eq!((began.elapsed().as_secs(), run.await.unwrap().unwrap_err().code), (5, ErrorCode::Cancelled));
    assert_eq!(status(&store, "r").await, StoredStatus::Running);
}

#[tokio::test(start_paused = true)]
async fn recovery_tries_again_after_a_look_up_failed() {
    let shop = Shop::new();
    let store = shop.builder().in_memory().unwrap();
    let began = tokio::time::Instant::now();
    let vault = move || async move {
        if began.elapsed().as_secs() < 12 { Err(std::io::Error::other("the vault is down")) } else { Ok("a-secret") }
    };
    store.recover([approved(&shop, &store, vault).await]).await.unwrap();
    until(async || status(&store, "r").await == StoredStatus::Succeeded).await;
    assert_eq!((shop.refunds().len(), began.elapsed().as_secs()), (1, 15));
}

#[tokio::test]
async fn a_run_that_the_store_goes_on_with_gives_its_caller_nothing_to_continue() {
    let shop = Shop::new();
    let store = shop.open().await;
    let waiting = shop.agent(&store, shop.refund().requires_approval()).build().unwrap().run("go").await.unwrap_err();
    let run = tokio::spawn(shop.agent(&store, shop.slow_refund()).build().unwrap().start("go").into_future());
    shop.refunds_started(1).await;
    store.shutdown(Duration::ZERO).await.unwrap();
    let released = run.await.unwrap().unwrap_err();
    assert!(released.context.acted);
    for (error, stored) in [(waiting, StoredStatus::Waiting), (released, StoredStatus::Running)] {
        assert!(error.partial_run().is_none(), "{error}");
        assert_eq!(status(&store, error.context.run_id.as_ref().unwrap()).await, stored);
    }
}
