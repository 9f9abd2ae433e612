//! A store of format 1, which every later version must open and continue.
//!
//! The library wrote `format-1.db` with work in flight, by `write_the_fixture` in this file as commit 51746ac has it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstay::agent::WaitReason;
use backstay::schedule::FireStatus::{Failed, SkippedMisfire, SkippedOverlap, Succeeded, Waiting};
use backstay::schedule::{Jitter, ScheduledJob};
use backstay::store::{RunFilter, StoredStatus};
use backstay::testing::{Reply, ScriptedModel, TestClock};
use backstay::{Agent, Decision, ErrorCode, Store, tool};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::sleep;

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/store/format-1.db")
}

async fn open_copy() -> (TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    std::fs::copy(fixture(), &path).unwrap();
    let clock = TestClock::starting_at("2027-06-01T00:06:30Z".parse().unwrap());
    (folder, Store::builder().clock(clock.clock()).open(path).await.unwrap())
}

#[tokio::test]
async fn a_migration_does_not_start_while_an_older_process_has_the_file_open() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    std::fs::copy(fixture(), &path).unwrap();
    // As the old release leaves its connection while it is idle.
    let old = rusqlite::Connection::open(&path).unwrap();
    old.execute_batch("PRAGMA journal_mode = WAL; SELECT count(*) FROM runs").unwrap();

    let error = Store::builder().busy_timeout(Duration::from_millis(50)).open(&path).await.unwrap_err();
    assert!(error.code == ErrorCode::Storage && error.message.contains("stop every older backstay"), "{error}");
    assert_eq!(old.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(1));

    drop(old);
    let racers = (0..8).map(|_| Store::builder().busy_timeout(Duration::from_secs(120)).open(&path));
    for store in futures_util::future::try_join_all(racers).await.unwrap() {
        assert_eq!(store.runs(RunFilter::default()).await.unwrap().len(), 11);
    }
}

/// The tools that have started.
type Started = Arc<Mutex<Vec<&'static str>>>;

/// Its `ship` never returns, and its `refund` needs approval.
fn agent(name: &str, store: &Store, model: &ScriptedModel, started: &Started) -> Agent {
    let noting = |name: &'static str| {
        let started = Arc::clone(started);
        tool(name).description(name).raw_schema(json!({"type": "object"})).execute_raw(move |_: Value| {
            started.lock().unwrap().push(name);
            async move { if name == "ship" { std::future::pending().await } else { Ok::<_, String>("done") } }
        })
    };
    let tools = [noting("charge"), noting("ship"), noting("refund").requires_approval()];
    model.client().agent("model").name(name).store(store.clone()).tools(tools).build().unwrap()
}

async fn refunds(store: &Store, model: &ScriptedModel) -> ScheduledJob {
    let jitter = Jitter::new(Duration::ZERO, Duration::from_secs(5)).seed(1);
    let job = agent("clerk", store, model, &Started::default()).cron("* * * * *").tz("Europe/Paris").jitter(jitter);
    job.name("refunds").invoke("Refund late orders.").await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn format_1_is_read_whole() {
    let (_folder, store) = open_copy().await;
    let mut statuses = Vec::new();
    for summary in store.runs(RunFilter::default()).await.unwrap() {
        let run = store.run(&summary.run_id).await.unwrap().unwrap();
        let log = backstay::internal::store::log_of(&run);
        assert_eq!((log.machine().steps(), log.usage()), (summary.steps, summary.usage), "{}", summary.run_id);
        statuses.push(summary.status);
    }
    assert_eq!(StoredStatus::ALL.map(|status| statuses.iter().filter(|&&it| it == status).count()), [2, 2, 4, 2, 1]);
    let counters = store.job("refunds").await.unwrap().counters;
    assert_eq!((counters.fired, counters.succeeded, counters.failed), (3, 1, 1));
}

#[tokio::test(start_paused = true)]
async fn format_1_continues_its_runs_and_its_conversation() {
    let ((_folder, store), started) = (open_copy().await, Started::default());
    let model = ScriptedModel::from_fn(|request| Reply::text(format!("{} messages", request.messages().len())));
    let desk = agent("desk", &store, &model, &started);
    assert_eq!(desk.start("Hello.").id("finished").await.unwrap().output_text, "Good morning.");
    assert_eq!(desk.start("Charge, then fail.").id("failed").await.unwrap_err().code, ErrorCode::AuthFailed);
    assert_eq!(desk.resume("failed").await.unwrap().output_text, "3 messages");
    assert_eq!(desk.conversation("chat").prompt("Hello.").await.unwrap(), "5 messages");

    // A copy has no lock files, so its owner must be watched for a lease.
    assert!(store.recover([desk.clone()]).await.unwrap().is_empty());
    sleep(Duration::from_secs(16)).await;
    for (id, reason, decision) in [
        ("waiting", WaitReason::Approval, Decision::Approve),
        ("in-a-tool", WaitReason::UnknownOutcome, Decision::Supply { result: json!("shipped") }),
    ] {
        let pending = store.run(id).await.unwrap().unwrap().pending();
        assert_eq!(pending[0].reason, reason);
        store.decide(id, &pending[0].id, decision, "ada").await.unwrap();
    }
    sleep(Duration::from_secs(1)).await;
    for id in ["waiting", "in-a-tool", "in-a-model-call"] {
        let run = store.run_summary(id).await.unwrap().unwrap();
        assert_eq!((run.status, run.steps), (StoredStatus::Succeeded, 2), "{id}");
    }
    assert_eq!((started.lock().unwrap().clone(), model.requests().len()), (vec!["refund"], 5));
}

#[tokio::test(start_paused = true)]
async fn format_1_continues_its_waiting_fire() {
    let (_folder, store) = open_copy().await;
    let model = ScriptedModel::new([Reply::text("One refunded.")]);
    let job = refunds(&store, &model).await;
    let history = job.history(9).await.unwrap();
    let statuses: Vec<_> = history.iter().rev().map(|record| record.status).collect();
    assert_eq!(statuses, [Succeeded, Failed, SkippedMisfire, Waiting, SkippedOverlap]);
    let run = &history[1].fire_id;
    let pending = store.run(run).await.unwrap().unwrap().pending();
    store.decide(run, &pending[0].id, Decision::Approve, "ada").await.unwrap();
    sleep(Duration::from_secs(17)).await;
    assert_eq!(job.history(2).await.unwrap()[1].output_text(), Some("One refunded."));
}

#[tokio::test(start_paused = true)]
async fn recovery_forgets_a_run_whose_process_died_before_committing_its_input() {
    let (folder, store) = open_copy().await;
    let undo_commits = "DELETE FROM run_records WHERE run = (SELECT key FROM runs WHERE id = 'in-a-tool')";
    rusqlite::Connection::open(folder.path().join("store.db")).unwrap().execute(undo_commits, []).unwrap();
    store.recover([]).await.unwrap();
    sleep(Duration::from_secs(16)).await;
    assert!(store.run_summary("in-a-tool").await.unwrap().is_none());
    assert!(store.run_summary("in-a-model-call").await.unwrap().is_some());
}
