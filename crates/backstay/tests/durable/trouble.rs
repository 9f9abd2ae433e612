//! A store that is locked, full or gone, and runs that no agent continues.

use std::time::Duration;

use backstay::agent::WaitReason;
use backstay::store::StoredStatus;
use backstay::testing::{Reply, ScriptedModel, TestClock};
use backstay::{Decision, ErrorCode, Store, is_retryable};
use rusqlite::Connection;
use serde_json::json;
use tokio::time::sleep;

use crate::shop::{Shop, status, suspended};

const LEASE: Duration = Duration::from_secs(15);

/// A store on the paused clock, whose writes give up on a lock at once.
async fn open(shop: &Shop) -> Store {
    let clock = TestClock::starting_at(jiff::Timestamp::UNIX_EPOCH).clock();
    Store::builder().clock(clock).lease(LEASE).busy_timeout(Duration::from_millis(10)).open(shop.path()).await.unwrap()
}

/// Holds the write lock until it is dropped.
fn lock(shop: &Shop) -> Connection {
    let connection = Connection::open(shop.path()).unwrap();
    connection.busy_timeout(Duration::from_secs(120)).unwrap();
    connection.execute_batch("BEGIN IMMEDIATE").unwrap();
    connection
}

#[tokio::test(start_paused = true)]
async fn a_result_in_hand_is_written_when_the_lock_is_gone() {
    let shop = Shop::new();
    let agent = shop.agent(&open(&shop).await, shop.slow_refund()).build().unwrap();
    let run = tokio::spawn(agent.start("go").id("r").into_future());
    shop.refunds_started(1).await;
    let locked = lock(&shop);
    shop.gate.add_permits(1);
    sleep(Duration::from_secs(3)).await;
    drop(locked);
    assert_eq!(run.await.unwrap().unwrap().output_text, "refunded 7");
    assert_eq!(shop.refunds().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn results_in_hand_outlast_the_lease() {
    let calls = Reply::tool_call("refund", json!({"id": 7})).and_tool_call("refund", json!({"id": 8}));
    let shop = Shop::with(ScriptedModel::new([calls, Reply::text("Both.")]));
    let agent = shop.agent(&open(&shop).await, shop.slow_refund()).build().unwrap();
    let run = tokio::spawn(agent.start("go").id("r").into_future());
    shop.refunds_started(2).await;
    let locked = lock(&shop);
    // The second result comes while the first one's commit is stuck.
    for _ in 0..2 {
        shop.gate.add_permits(1);
        sleep(Duration::from_secs(1)).await;
    }
    sleep(LEASE).await;
    drop(locked);
    assert_eq!(run.await.unwrap().unwrap_err().code, ErrorCode::Storage);
    assert_eq!(agent.resume("r").await.unwrap().output_text, "Both.");
    assert_eq!(shop.refunds().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_neighbour_that_was_locked_out_too_leaves_the_owner_time_to_write_its_result() {
    let shop = Shop::new();
    let agent = shop.agent(&open(&shop).await, shop.slow_refund()).build().unwrap();
    let run = tokio::spawn(agent.start("go").id("r").into_future());
    shop.refunds_started(1).await;
    let neighbour = open(&shop).await;
    neighbour.recover([shop.agent(&neighbour, shop.refund()).build().unwrap()]).await.unwrap();
    let locked = lock(&shop);
    shop.gate.add_permits(1);
    sleep(LEASE + Duration::from_secs(5)).await;
    neighbour.check_health().await.unwrap_err();
    assert!(neighbour.run_summary("r").await.unwrap().unwrap().attended);
    drop(locked);

    let error = run.await.unwrap().unwrap_err();
    assert!(error.message.contains("locked") && error.message.contains("lost its lease"), "{error}");
    sleep(Duration::from_secs(6)).await;
    assert_eq!((status(&neighbour, "r").await, shop.refunds().len()), (StoredStatus::Succeeded, 1));
}

#[tokio::test(start_paused = true)]
async fn a_result_is_given_up_at_the_runs_deadline_and_its_outcome_is_then_unknown() {
    let shop = Shop::new();
    let agent = shop.agent(&open(&shop).await, shop.slow_refund());
    let agent = agent.total_execution_timeout(Duration::from_secs(3)).build().unwrap();
    let run = tokio::spawn(agent.start("go").id("r").into_future());
    shop.refunds_started(1).await;
    let locked = lock(&shop);
    shop.gate.add_permits(1);
    assert_eq!(run.await.unwrap().unwrap_err().code, ErrorCode::Storage);
    drop(locked);
    assert_eq!(suspended(agent.resume("r").outcome().await).pending()[0].reason, WaitReason::UnknownOutcome);
}

#[tokio::test(start_paused = true)]
async fn a_release_that_failed_is_tried_again() {
    let shop = Shop::with(ScriptedModel::from_fn(|_| Reply::hang()));
    let store = open(&shop).await;
    let agent = shop.agent(&store, shop.refund()).build().unwrap();
    // The neighbour keeps the lease alive, so only a release can free the run.
    tokio::spawn(agent.start("go").id("neighbour").into_future());
    let run = agent.start("go").id("r").total_execution_timeout(Duration::from_secs(2));
    let run = tokio::spawn(run.into_future());
    sleep(Duration::from_secs(1)).await;
    let locked = lock(&shop);
    assert_eq!(run.await.unwrap().unwrap_err().code, ErrorCode::Storage);
    sleep(Duration::from_secs(1)).await;
    drop(locked);
    sleep(Duration::from_secs(1)).await;
    let attended = async |id| store.run_summary(id).await.unwrap().unwrap().attended;
    assert_eq!([attended("neighbour").await, attended("r").await], [true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_busy_store_is_retryable_and_unhealthy() {
    let shop = Shop::new();
    let store = open(&shop).await;
    let locked = lock(&shop);
    let error = shop.agent(&store, shop.refund()).build().unwrap().run("go").await.unwrap_err();
    assert!(error.code == ErrorCode::Storage && is_retryable(&error), "{error}");
    store.check_health().await.unwrap_err();
    drop(locked);
    sleep(Duration::from_secs(1)).await;
    store.check_health().await.unwrap();
}

#[tokio::test]
async fn a_full_store_is_unhealthy() {
    let shop = Shop::with(ScriptedModel::from_fn(|_| Reply::text("Done.")));
    let store = Store::builder().max_size(400 * 1024).open(shop.path()).await.unwrap();
    let agent = shop.agent(&store, shop.refund()).build().unwrap();
    while agent.run("x".repeat(5000)).await.is_ok() {}
    let error = store.check_health().await.unwrap_err();
    assert!(error.message.contains("full") && !error.retryable, "{error}");
}

#[tokio::test]
async fn a_deleted_or_replaced_file_stops_new_work() {
    for (extension, fate) in [("db", "deleted"), ("db", "replaced"), ("db-wal", "deleted")] {
        let shop = Shop::new();
        let store = shop.open().await;
        let agent = shop.agent(&store, shop.refund()).build().unwrap();
        agent.run("go").await.unwrap();
        let file = shop.path().with_extension(extension);
        let moved = shop.path().with_extension("moved");
        std::fs::rename(&file, &moved).unwrap();
        if fate == "replaced" {
            std::fs::write(&file, "").unwrap();
        }
        if extension == "db-wal" {
            // The write-ahead log is looked at ten times a second.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        for error in [agent.run("go").await.unwrap_err(), store.check_health().await.unwrap_err()] {
            assert!(error.code == ErrorCode::Storage && error.message.contains(fate), "{error}");
        }
        assert_eq!(shop.refunds().len(), 1);

        std::fs::rename(&moved, &file).unwrap();
        agent.run("go").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_agent_no_process_has_is_marked_until_one_does() {
    let shop = Shop::new();
    let store = open(&shop).await;
    let agent = shop.agent(&store, shop.refund().requires_approval()).build().unwrap();
    let pending = suspended(agent.start("go").id("r").outcome().await).pending();
    store.recover([]).await.unwrap();
    store.decide("r", &pending[0].id, Decision::Approve, "ada").await.unwrap();
    let is_missing = async || store.run_summary("r").await.unwrap().unwrap().agent_missing;
    assert!(!is_missing().await);
    sleep(Duration::from_secs(3)).await;
    assert!(is_missing().await);

    store.recover([agent]).await.unwrap();
    sleep(Duration::from_secs(1)).await;
    assert_eq!((status(&store, "r").await, is_missing().await), (StoredStatus::Succeeded, false));
}

#[test]
fn dropping_the_last_handle_does_not_wait_and_the_runtime_finishes_its_writes() {
    let shop = Shop::new();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let store = Store::builder().busy_timeout(Duration::from_secs(600)).open(shop.path()).await.unwrap();
        let locked = lock(&shop);
        assert!(futures_util::FutureExt::now_or_never(store.finish_batch("b")).is_none());
        // The queued write cannot finish before the next line, so a drop that waited for it would hang.
        drop(store);
        drop(locked);
    });
    drop(runtime);
    assert!(!shop.path().with_extension("db-wal").exists());
    let count = |row: &rusqlite::Row<'_>| row.get::<_, i64>(0);
    assert_eq!(
        Connection::open(shop.path()).unwrap().query_row("SELECT count(*) FROM finished_batches", [], count),
        Ok(1)
    );
}
