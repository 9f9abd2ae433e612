use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use backstay::schedule::{Fire, FireStatus, JobEvent, JobEvents, Scheduler};
use backstay::testing::{Reply, ScriptedModel};
use backstay::{ErrorCode, Store, tool};
use futures_util::StreamExt;
use futures_util::future::join_all;
use jiff::Timestamp;
use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::tempdir;
use tokio::sync::{Notify, mpsc};

use crate::dormant;

async fn impatient(path: &Path) -> Store {
    Store::builder().busy_timeout(Duration::from_millis(100)).open(path).await.unwrap()
}

/// Holds the write lock until it is dropped, as a process that froze in a transaction does.
fn freeze(path: &Path) -> Connection {
    let connection = Connection::open(path).unwrap();
    connection.busy_timeout(Duration::from_secs(120)).unwrap();
    connection.execute_batch("BEGIN IMMEDIATE").unwrap();
    connection
}

async fn until(events: &mut JobEvents, wanted: fn(&JobEvent) -> bool) {
    while !wanted(&events.next().await.unwrap()) {}
}

#[tokio::test]
async fn a_held_lock_is_reported_while_reads_go_on_and_writes_recover() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("store.db");
    let store = impatient(&path).await;
    dormant(&store, "job").await.unwrap();

    let frozen = freeze(&path);
    for result in join_all((0..2000).map(|_| store.pause_job("job"))).await {
        let error = result.unwrap_err();
        assert!(error.code == ErrorCode::Storage && error.message.contains("busy_timeout of 100ms"), "{error}");
    }
    assert!(!impatient(&path).await.job("job").await.unwrap().paused);
    drop(frozen);
    store.pause_job("job").await.unwrap();
    assert!(store.job("job").await.unwrap().paused);
}

#[tokio::test]
async fn a_locked_store_delays_a_fire_and_its_record_but_is_never_the_outcome() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("store.db");
    let scheduler = Scheduler::new(impatient(&path).await);
    let (runs, finish, mut events) = (Arc::new(AtomicU32::new(0)), Arc::new(Notify::new()), scheduler.events());
    let (counted, gate) = (runs.clone(), finish.clone());
    let job = scheduler.at(Timestamp::MAX).name("job").invoke(move |_| {
        counted.fetch_add(1, Ordering::SeqCst);
        let gate = gate.clone();
        async move {
            gate.notified().await;
            Ok("done")
        }
    });
    let job = job.await.unwrap();

    // This thread is the scheduler's too, so the lock is taken before the scheduler can see the trigger.
    job.trigger_now().await.unwrap();
    let frozen = freeze(&path);
    until(&mut events, |event| matches!(event, JobEvent::StoreFailed { .. })).await;
    drop(frozen);
    until(&mut events, |event| matches!(event, JobEvent::Fired(_))).await;

    let frozen = freeze(&path);
    finish.notify_one();
    until(&mut events, |event| matches!(event, JobEvent::StoreFailed { .. })).await;
    drop(frozen);
    until(&mut events, |event| matches!(event, JobEvent::Succeeded(_))).await;
    assert_eq!((job.history(9).await.unwrap().len(), runs.load(Ordering::SeqCst)), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_cannot_be_renewed_stops_the_work_and_the_store_then_gets_a_new_one() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("store.db");
    let clock = backstay::testing::TestClock::starting_at(Timestamp::UNIX_EPOCH);
    let store = Store::builder().clock(clock.clock()).busy_timeout(Duration::from_millis(10));
    let scheduler = Scheduler::new(store.open(&path).await.unwrap());
    let (started, mut attempts) = mpsc::unbounded_channel();
    let job = scheduler.at(clock.now()).name("job").idempotent().invoke(move |fire: Fire| {
        started.send(fire.token).unwrap();
        async {
            tokio::time::sleep(Duration::from_secs(60)).await;
            Ok(())
        }
    });
    let job = job.await.unwrap();
    let first = attempts.recv().await.unwrap();
    let frozen = freeze(&path);
    first.cancelled().await;
    assert!((10..=15).contains(&clock.now().as_second()), "{}", clock.now());
    tokio::time::sleep(Duration::from_secs(2)).await;
    drop(frozen);
    job.wait().await;
    assert_eq!((job.history(9).await.unwrap()[0].status, attempts.len()), (FireStatus::Succeeded, 1));
}

#[tokio::test(start_paused = true)]
async fn an_idle_store_writes_nothing() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("store.db");
    let clock = backstay::testing::TestClock::starting_at(Timestamp::UNIX_EPOCH);
    let store = Store::builder().clock(clock.clock()).open(&path).await.unwrap();
    dormant(&store, "job").await.unwrap().trigger_now().await.unwrap();
    let watcher = Connection::open(&path).unwrap();
    let version = || watcher.pragma_query_value(None, "data_version", |row| row.get::<_, i64>(0)).unwrap();
    let at_first = version();
    tokio::time::sleep(Duration::from_secs(10)).await;
    let once_idle = version();
    tokio::time::sleep(Duration::from_secs(100)).await;
    assert!(at_first != once_idle && once_idle == version());
}

#[tokio::test]
async fn a_failed_write_does_not_undo_those_it_was_grouped_with() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("store.db");
    let store = Store::open(&path).await.unwrap();
    for name in ["a", "b"] {
        dormant(&store, name).await.unwrap();
    }
    let frozen = freeze(&path);
    let mut writes = Box::pin(join_all(["missing", "a", "missing", "b"].map(|name| store.pause_job(name))));
    assert!(futures_util::FutureExt::now_or_never(&mut writes).is_none());
    drop(frozen);
    assert_eq!(writes.await.iter().map(Result::is_ok).collect::<Vec<_>>(), [false, true, false, true]);
    assert!(store.jobs().await.unwrap().iter().all(|job| job.paused));
}

#[tokio::test]
async fn a_full_disk_is_a_storage_error_that_loses_nothing_acknowledged() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("store.db");
    let store = Store::builder().max_size(256 * 1024).open(&path).await.unwrap();
    let names: Vec<_> = (0..600).map(|number| format!("{number:0200}")).collect();
    let results = join_all(names.iter().map(|name| dormant(&store, name))).await;
    let error = results.iter().find_map(|result| result.as_ref().err()).unwrap();
    assert!(error.code == ErrorCode::Storage && error.message.contains("disk is full"), "{error}");

    let acknowledged: Vec<_> = results.iter().flatten().map(|job| job.name()).collect();
    let stored = Store::open(&path).await.unwrap().jobs().await.unwrap();
    assert_eq!(stored.iter().map(|job| job.name.as_str()).collect::<Vec<_>>(), acknowledged);
    for name in acknowledged {
        store.remove_job(name).await.unwrap();
    }
    dormant(&store, "with room again").await.unwrap();
}

#[tokio::test]
async fn no_tool_starts_whose_start_could_not_be_committed() {
    let folder = tempdir().unwrap();
    let store = Store::builder().max_size(256 * 1024).open(folder.path().join("store.db")).await.unwrap();
    let model = ScriptedModel::new([Reply::tool_call("refund", json!({"note": "x".repeat(300_000)}))]);
    let refunds = Arc::new(AtomicU32::new(0));
    let counted = refunds.clone();
    let refund = tool("refund")
        .description("Refund")
        .raw_schema(json!({"type": "object"}))
        .execute_raw(move |_: Value| std::future::ready(Ok::<_, String>(counted.fetch_add(1, Ordering::SeqCst))));
    let agent = model.client().agent("model").name("clerk").store(store).tool(refund).build().unwrap();
    assert_eq!(agent.prompt("Refund it.").await.unwrap_err().code, ErrorCode::Storage);
    assert_eq!(refunds.load(Ordering::SeqCst), 0);
}
