//! Two `serve` processes on one store.

use std::time::Duration;

use backstay::{ErrorCode, Store};
use rustix::process::Signal;

use crate::serve::*;
use crate::support::{Project, agent_on, assert_contains, eventually};

/// Whether a write waits this long in vain.
async fn is_locked(project: &Project, job: &str, patience: Duration) -> bool {
    let store = Store::builder().check_integrity(false).busy_timeout(patience).open(project.path(STORE)).await;
    let written = async { store?.resume_job(job).await }.await;
    written.inspect_err(|error| assert_eq!(error.code, ErrorCode::Storage, "{error}")).is_err()
}

#[tokio::test]
async fn each_slot_fires_once() {
    let model = calling(&["charge"]).await;
    let schedule = "every = '100ms'\noverlap = 'allow'\noverlap_limit = 1000";
    let project =
        Project::with_manifest(agent_on(&model) + "tools = ['charge']" + &noting_tool("charge") + &job("j", schedule));
    let (one, other) = tokio::join!(Serve::start(&project, &[]), Serve::start(&project, &[]));
    // They must really have raced.
    let both_fired = || [&one, &other].iter().all(|serve| serve.log().contains(" fired"));
    eventually(|| (both_fired() && lines(&project, "charge.log").len() >= 20).then_some(())).await;
    ok(&project, &["jobs", "pause", "j"]).await;
    let is_over = |record: &serde_json::Value| !record["finished_at"].is_null();
    until(&project, &["jobs", "history", "j"], |it| it["records"].as_array().unwrap().iter().all(is_over)).await;
    let logs = one.stop().await + &other.stop().await;

    let records = history(&project, "j").await;
    assert_each_slot_has_one_outcome(&records, Duration::from_millis(100));
    let mut fires: Vec<_> = records.into_iter().filter(|it| it.skipped.is_none()).map(|it| it.fire_id).collect();
    let mut charged = lines(&project, "charge.log");
    fires.sort();
    charged.sort();
    assert_eq!(charged, fires);
    assert_eq!((model.request_count(), logs.matches(" fired").count()), (2 * fires.len(), fires.len()));
}

fn gated(model: &backstay::testing::Loopback) -> Project {
    let tools = [noting_tool("charge"), gated_tool("first") + "idempotent = true", gated_tool("second")].concat();
    Project::with_manifest(agent_on(model) + "tools = ['charge', 'first', 'second']" + &tools + &job("j", DORMANT))
}

#[tokio::test]
async fn the_other_finishes_the_fire_and_the_run_of_one_that_is_killed() {
    let model = calling(&["charge", "first"]).await;
    let project = gated(&model);
    let mut victim = Serve::start(&project, &["--lease", "2s"]).await;
    ok(&project, &["jobs", "trigger", "j"]).await;
    has_lines(&project, "first.log", 1).await;
    let mut run = project.command(&["run", "a", "go", "--run-id", "r", "--lease", "2s"]).spawn().unwrap();
    has_lines(&project, "first.log", 2).await;
    let heir = Serve::start(&project, &[]).await;
    victim.child.kill().await.unwrap();
    run.kill().await.unwrap();
    project.write("first.open", "");

    let fire = latest_is(&project, "j", "succeeded").await;
    let fire = fire["fire_id"].as_str().unwrap();
    for id in [fire, "r"] {
        let shown = until(&project, &["runs", "show", id], |run| run["status"] == "succeeded").await;
        assert_eq!(results(&shown)[1], heir.pid().as_raw_nonzero().to_string());
    }
    assert_eq!((lines(&project, "charge.log"), model.request_count()), (vec![fire.to_owned(), "r".to_owned()], 6));
}

#[tokio::test]
async fn one_that_wakes_after_its_lease_commits_nothing() {
    let model = calling(&["first", "second", "charge"]).await;
    let project = gated(&model);
    let stale = Serve::start(&project, &["--lease", "2s"]).await;
    let fire = ok(&project, &["jobs", "trigger", "j"]).await;
    let fire = fire["fire_id"].as_str().unwrap();
    has_lines(&project, "first.log", 1).await;
    stale.freeze();
    while is_locked(&project, "j", Duration::from_millis(20)).await {
        stale.send(Signal::CONT);
        tokio::time::sleep(Duration::from_millis(50)).await;
        stale.freeze();
    }
    // Its tool is not frozen, so it wakes with a result in hand, for a run that is still going on.
    project.write("first.open", "");
    let heir = Serve::start(&project, &[]).await;
    has_lines(&project, "second.log", 1).await;
    let before = ok(&project, &["runs", "show", fire]).await;
    stale.send(Signal::CONT);
    stale.says("lost the store's lease").await;
    stale.stop().await;
    assert_eq!(ok(&project, &["runs", "show", fire]).await, before);

    project.write("second.open", "");
    latest_is(&project, "j", "succeeded").await;
    let heir = heir.pid().as_raw_nonzero().to_string();
    assert_eq!(results(&ok(&project, &["runs", "show", fire]).await)[..2], [&heir, &heir]);
    let counts = [lines(&project, "second.log").len(), lines(&project, "charge.log").len(), model.request_count()];
    assert_eq!(counts, [1, 1, 4]);
}

#[tokio::test]
async fn one_that_freezes_with_the_write_lock_is_reported_and_outlasted() {
    let agent = "[agents.a]\nprovider = 'scripted'\nmodel = 'm'\nscript = [{ text = 'Done.' }]";
    let project = Project::with_manifest(agent.to_owned() + &job("j", "every = '200ms'"));
    project.write("busy.toml", agent.to_owned() + &job("busy", "every = '2ms'"));
    let other = Serve::start(&project, &["--busy-timeout", "500ms"]).await;
    let frozen = Serve::start(&project, &["--config", "busy.toml"]).await;
    other.says("succeeded").await;
    frozen.freeze();
    // The long look tells the frozen one's lock from the other's passing one.
    while !(is_locked(&project, "j", Duration::from_millis(10)).await
        && is_locked(&project, "j", Duration::from_secs(2)).await)
    {
        frozen.send(Signal::CONT);
        tokio::time::sleep(Duration::from_millis(fastrand::u64(1..20))).await;
        frozen.freeze();
    }
    other.says("locked for the whole busy_timeout of 500ms; it may be frozen").await;
    let refused = project.run(&["jobs", "pause", "j", "--busy-timeout", "100ms", "--json"]).await.json(1);
    assert_contains(refused["error"]["message"].as_str().unwrap(), &["locked", "frozen"]);
    let held_up_at = history(&project, "j").await.len();

    frozen.send(Signal::CONT);
    frozen.stop().await;
    let has_fired_again = |it: &serde_json::Value| {
        it["records"].as_array().unwrap().iter().rev().skip(held_up_at).any(|record| record["status"] == "succeeded")
    };
    until(&project, &["jobs", "history", "j"], has_fired_again).await;
    ok(&project, &["jobs", "pause", "j"]).await;
    let is_over = |record: &serde_json::Value| !record["finished_at"].is_null();
    until(&project, &["jobs", "history", "j"], |it| it["records"].as_array().unwrap().iter().all(is_over)).await;
    let records = history(&project, "j").await;
    assert_each_slot_has_one_outcome(&records, Duration::from_millis(200));
    assert!(records.iter().all(|record| record.error.is_none()), "{records:#?}");
}
