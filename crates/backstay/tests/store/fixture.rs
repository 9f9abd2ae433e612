//! A store as each format version wrote it, which every later version must open and continue.

use std::path::{Path, PathBuf};
use std::time::Duration;

use backstay::schedule::FireStatus::{Failed, SkippedMisfire, SkippedOverlap, Succeeded, Waiting};
use backstay::schedule::{Jitter, ScheduledJob};
use backstay::testing::{Reply, ScriptedModel, TestClock};
use backstay::{Agent, Decision, Store, tool};
use serde_json::{Value, json};
use tokio::time::sleep;

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/store/format-1.db")
}

async fn start(path: &Path, clock: &TestClock, model: &ScriptedModel) -> (Store, Agent, ScheduledJob) {
    let store = Store::builder().clock(clock.clock()).open(path).await.unwrap();
    let refund = tool("refund").description("Refund").raw_schema(json!({"type": "object"})).requires_approval();
    let refund = refund.execute_raw(|_: Value| async { Ok::<_, String>("refunded") });
    let agent = model.client().agent("model").name("clerk").store(store.clone()).tool(refund).build().unwrap();
    let jitter = Jitter::new(Duration::ZERO, Duration::from_secs(5)).seed(1);
    let job = agent.cron("* * * * *").tz("Europe/Paris").jitter(jitter).name("refunds");
    (store, agent, job.invoke("Refund late orders.").await.unwrap())
}

#[tokio::test(start_paused = true)]
async fn format_1_opens_and_its_waiting_fire_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    std::fs::copy(fixture(), &path).unwrap();
    let clock = TestClock::starting_at("2027-06-01T00:06:30Z".parse().unwrap());
    let model = ScriptedModel::new([Reply::text("One refunded.")]);
    let (store, agent, job) = start(&path, &clock, &model).await;
    assert_eq!(agent.start("Hello.").id("greeting").await.unwrap().output_text, "Good morning.");

    let history = job.history(9).await.unwrap();
    let statuses: Vec<_> = history.iter().rev().map(|record| record.status).collect();
    assert_eq!(statuses, [Succeeded, Failed, SkippedMisfire, Waiting, SkippedOverlap]);
    let run = &history[1].fire_id;
    let pending = store.run(run).await.unwrap().unwrap().log.pending();
    store.decide(run, &pending[0].id, Decision::Approve, "ada").await.unwrap();
    sleep(Duration::from_secs(2)).await;
    assert_eq!(job.history(2).await.unwrap()[1].output_text(), Some("One refunded."));
}

#[tokio::test(start_paused = true)]
#[ignore = "writes the fixture; never run it for a format that has been released"]
async fn write_the_fixture() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    let clock = TestClock::starting_at("2027-06-01T00:00:30Z".parse().unwrap());
    let replies = [
        Reply::text("Good morning."),
        Reply::text("None is late."),
        Reply::status(401),
        Reply::tool_call("refund", json!({})),
    ];
    let model = ScriptedModel::new(replies);
    let (_store, agent, _job) = start(&path, &clock, &model).await;
    agent.start("Hello.").id("greeting").await.unwrap();
    sleep(Duration::from_secs(100)).await;
    clock.step(jiff::SignedDuration::from_secs(180));
    sleep(Duration::from_secs(60)).await;
    agent.scheduler().unwrap().shutdown(Duration::from_secs(1)).await;

    let copy = folder.path().join("copy.db");
    rusqlite::Connection::open(&path).unwrap().execute("VACUUM INTO ?", [copy.to_str()]).unwrap();
    std::fs::copy(copy, fixture()).unwrap();
}
