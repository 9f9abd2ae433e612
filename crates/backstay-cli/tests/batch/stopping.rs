use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use backstay::Usage;
use backstay::testing::{Loopback, Reply};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::rig::{Rig, numbered};
use crate::support::{Project, agent_on, assert_contains, finish, shell_tool};

#[tokio::test]
async fn a_bad_key_or_spent_quota_stops_it_and_a_rerun_finishes_it() {
    for (status, code) in [(401, "AuthFailed"), (402, "QuotaExceeded")] {
        let is_mended = AtomicBool::new(false);
        let fault = move |prompt: &str| (prompt == "3" && !is_mended.swap(true, SeqCst)).then(|| Reply::status(status));
        let rig = Rig::new(numbered(10), fault).await;
        let report = rig.batch(&["--concurrency", "1"]).await.json(1);
        assert_eq!((&report["error"]["code"], &report["remaining"]), (&json!(code), &json!(8)));
        assert_eq!((rig.answers().len(), rig.server.request_count()), (2, 3));
        rig.batch(&[]).await.json(0);
        assert_eq!((rig.answers().concat(), rig.server.request_count()), ("12345678910".into(), 11));
    }
}

#[tokio::test]
async fn a_budget_counts_what_earlier_runs_spent() {
    let rig = Rig::new(numbered(10), |_| Some(Reply::text("x").usage(Usage::new(60, 40)))).await;
    for (budget, calls) in [("300", 3), ("300", 3), ("500", 5)] {
        let ran = rig.batch(&["--concurrency", "1", "--budget-tokens", budget]).await;
        assert_eq!((&ran.json(1)["error"]["code"], rig.server.request_count()), (&json!("BudgetExceeded"), calls));
        assert_contains(&ran.stderr, &["raise --budget-tokens"]);
    }
    assert_contains(&rig.batch(&["--budget-usd", "1"]).await.refusal(), &["price"]);
    rig.project.write("backstay.toml", agent_on(&rig.server) + "price = { input = 1000, output = 1000 }");
    let report = rig.batch(&["--concurrency", "1", "--budget-usd", "$0.15"]).await.json(1);
    assert_eq!((&report["succeeded"], rig.server.request_count()), (&json!(7), 7));
}

#[tokio::test]
async fn ctrl_c_lets_the_rows_in_flight_finish_and_starts_no_more() {
    let is_slow = Arc::new(AtomicBool::new(true));
    let slow = is_slow.clone();
    let fault = move |prompt: &str| slow.load(SeqCst).then(|| Reply::text(prompt).after(Duration::from_secs(3)));
    let rig = Rig::new(numbered(9), fault).await;
    let child = rig.command_on("in.csv", &["--concurrency", "2"]).spawn().unwrap();
    rig.server.received(2).await;
    kill_process(Pid::from_raw(child.id().unwrap().cast_signed()).unwrap(), Signal::INT).unwrap();
    assert_eq!(finish(child).await.json(130)["status"], "stopped");
    assert!(rig.answers().len() < 9);
    assert_eq!(rig.answers().len(), rig.server.request_count());

    is_slow.store(false, SeqCst);
    rig.batch(&[]).await.json(0);
    assert_eq!((rig.answers().concat(), rig.server.request_count()), ("123456789".into(), 9));
}

#[tokio::test]
async fn a_row_that_waits_goes_on_once_it_is_decided() {
    let server = Loopback::start([Reply::tool_call("refund", json!({"id": 1})), Reply::text("done")]).await;
    let tool = shell_tool("refund", "echo x >> refunds");
    let project = Project::with_manifest(format!("{}tools = ['refund']\n{tool}approval = true", agent_on(&server)));
    project.write("in.csv", numbered(1));
    let rig = Rig { project, server };
    rig.batch(&[]).await.json(75);
    assert_eq!((rig.answers(), rig.project.read("refunds")), (vec!["waiting".to_owned()], None));
    let approved = rig.project.run(&["runs", "approve", rig.lines()[0]["run_id"].as_str().unwrap()]).await;
    assert_eq!(approved.status, 0, "{approved:#?}");
    rig.batch(&[]).await.json(0);
    assert_eq!((rig.answers(), rig.project.read("refunds")), (vec!["done".to_owned()], Some("x\n".into())));
}

#[tokio::test]
async fn a_row_that_a_person_cancels_fails_alone() {
    let fault = |prompt: &str| match prompt {
        "1" => Some(Reply::tool_call("refund", json!({"id": 1}))),
        "2" => Some(Reply::hang()),
        _ => None,
    };
    let rig = Rig::new(numbered(3), fault).await;
    let tool = shell_tool("refund", "true");
    rig.project.write("backstay.toml", format!("{}tools = ['refund']\n{tool}approval = true", agent_on(&rig.server)));
    let cancel = async |status: &str| {
        let listed = rig.project.run(&["runs", "list", "--status", status, "--json"]).await.json(0);
        rig.project.run(&["runs", "cancel", listed["runs"][0]["run_id"].as_str().unwrap(), "--json"]).await.json(0);
    };
    let child = rig.command_on("in.csv", &["--concurrency", "1"]).spawn().unwrap();
    rig.server.received(2).await;
    cancel("running").await;
    finish(child).await.json(1);
    assert_eq!(rig.answers(), ["waiting", "failed", "3"]);

    cancel("waiting").await;
    rig.batch(&[]).await.json(1);
    assert_eq!(rig.answers(), ["failed", "failed", "3"]);
    assert_eq!(rig.server.request_count(), 3);
}

#[tokio::test]
async fn an_outage_stops_it_and_a_plain_rerun_makes_up_for_it() {
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let rig = Rig::new(numbered(50), move |_| down.load(SeqCst).then(|| Reply::status(503))).await;
    // Each rerun gets past the rows that have failed before.
    for requests in [20, 60] {
        let ran = rig.batch(&["--concurrency", "1", "--max-retries", "0"]).await;
        assert_eq!((&ran.json(1)["status"], rig.server.request_count()), (&json!("stopped"), requests));
        assert_contains(&ran.stderr, &["20 rows in a row have failed"]);
    }
    is_down.store(false, SeqCst);
    assert_eq!(rig.batch(&[]).await.json(0)["succeeded"], 50);
}

#[tokio::test]
async fn after_a_budget_stop_its_counts_are_those_of_runs_list() {
    let failed_runs = async |rig: &Rig| {
        let listed = rig.project.run(&["runs", "list", "--status", "failed", "--json"]).await.json(0);
        listed["runs"].as_array().unwrap().len()
    };
    let flags = ["--concurrency", "1", "--budget-tokens", "15"];
    let rig = Rig::new(numbered(3), |_| None).await;
    let report = rig.batch(&flags).await.json(1);
    assert_eq!([&report["failed"], &report["cut_short"], &report["remaining"]], [0, 0, 2]);
    assert_eq!(failed_runs(&rig).await, 0);

    let rig = Rig::new(numbered(3), |_| Some(Reply::tool_call("t", json!({})))).await;
    rig.project.write("backstay.toml", format!("{}tools = ['t']{}", agent_on(&rig.server), shell_tool("t", "true")));
    let ran = rig.batch(&flags).await;
    assert_eq!((&ran.json(1)["cut_short"], failed_runs(&rig).await), (&json!(1), 1));
    assert_contains(&ran.stderr, &["cut 1 row short, which `runs list` shows as failed"]);
}
