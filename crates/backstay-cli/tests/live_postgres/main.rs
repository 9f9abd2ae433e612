//! The real binary on real PostgreSQL servers. Each `Project` stands for a host. `scripts/live/postgres.sh` runs these.
#![cfg(all(unix, feature = "postgres"))]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

#[path = "../http/served.rs"]
#[allow(dead_code)]
mod served;
#[path = "../../../backstay/tests/live_postgres/servers.rs"]
#[allow(dead_code)]
mod servers;
#[path = "../cli/support.rs"]
#[allow(dead_code)]
mod support;

use serde_json::{Value, json};
use served::{MANIFEST, Served, read_all};
use servers::{fresh_database, server};
use support::{Project, Ran, assert_contains, eventually, run};

/// The password in the script's URLs.
const PASSWORD: &str = "test-password";

/// Runs a command with the store in `BACKSTAY_STORE`.
async fn on(url: &str, host: &Project, words: &[&str]) -> Ran {
    run(host.command(words).env("BACKSTAY_STORE", url)).await
}

fn start(agent: &str, id: &str) -> Value {
    json!({ "agent": agent, "prompt": "Go", "run_id": id })
}

async fn replicas_share_runs_decisions_events_and_jobs(url: String) {
    let [one, two, laptop] = [(); 3].map(|()| Project::with_manifest(MANIFEST));
    let first = Served::start(&one, &["--store", &url]).await;
    let token_file = one.path(".backstay/token");
    let second = Served::start(&two, &["--store", &url, "--token-file", token_file.to_str().unwrap()]).await;
    assert_eq!(first.token, second.token);

    first.call("POST /api/runs", start("refunder", "r"), 202).await;
    let browser = second.open("GET /api/runs/r/events", &[], "").await;
    second.run_when("r", "waiting").await;
    let approved = on(&url, &laptop, &["runs", "approve", "r", "--by", "ada", "--json"]).await.json(0);
    assert_eq!(approved["served"], Value::Null);
    assert_contains(&read_all(browser).await, &[r#""by":"ada""#, r#""type":"succeeded","output_text":"Done.""#]);
    first.call("POST /api/runs/r/approve", json!({ "call": "1.0" }), 409).await;
    let refunds: String = [&one, &two].iter().filter_map(|host| host.read("refunds")).collect();
    assert_eq!(refunds, "{\"id\":7}\n");

    first.call("POST /api/runs", start("sleeper", "s"), 202).await;
    eventually(|| one.read("asleep")).await;
    second.call("POST /api/runs/s/cancel", Value::Null, 200).await;
    second.run_when("s", "cancelled").await;

    let fire = second.call("POST /api/jobs/daily/trigger", Value::Null, 202).await;
    first.run_when(&fire["fire_id"].as_str().unwrap().replace('#', "%23"), "succeeded").await;
    assert_eq!(second.get("/api/runs?agent=refunder").await["runs"][0]["run_id"], "r");
    assert!(!second.get("/api/activity").await["hours"].as_array().unwrap().is_empty());
    assert_eq!(second.send("GET /healthz", &[], "").await.status, 200);
    assert_contains(&second.send("GET /metrics", &[], "").await.body, &["backstay_"]);
    assert!(!one.path(".backstay/store.db").exists() && !laptop.path(".backstay").exists());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_share_all_their_work() {
    replicas_share_runs_decisions_events_and_jobs(fresh_database(&server("15"), "replicas").await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_share_all_their_work_through_pgbouncer() {
    replicas_share_runs_decisions_events_and_jobs(fresh_database(&server("PGBOUNCER"), "replicas").await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_batch_waits_for_another_hosts_decision_and_is_pruned_only_once_it_is_finished() {
    let url = &fresh_database(&server("NEWEST"), "batch").await;
    let [worker, laptop] = [(); 2].map(|()| Project::with_manifest(MANIFEST));
    worker.write("in.csv", "text\nfirst\nsecond\n");
    let batch = ["batch", "refunder", "in.csv", "--prompt", "{text}", "--out", "out.jsonl", "--json"];
    let prune = async || on(url, &laptop, &["runs", "prune", "--older-than", "1ms", "--json"]).await.json(0);
    assert_eq!(on(url, &worker, &batch).await.json(75)["waiting"], 2);

    let waiting = on(url, &laptop, &["runs", "list", "--json"]).await.json(0);
    for (row, pruned) in [(0, 0), (1, 2)] {
        on(url, &laptop, &["runs", "approve", waiting["runs"][row]["run_id"].as_str().unwrap(), "--json"])
            .await
            .json(0);
        on(url, &worker, &batch).await;
        assert_eq!(prune().await["deleted"], pruned);
    }
    assert_eq!(on(url, &worker, &batch).await.json(0)["succeeded"], 2);
    assert_eq!(worker.read("refunds").unwrap().lines().count(), 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_import_moves_waiting_and_interrupted_runs_and_jobs_and_the_file_takes_no_more() {
    let url = &fresh_database(&server("PGBOUNCER"), "import").await;
    let host = Project::with_manifest(MANIFEST);
    let mut old = Served::start(&host, &[]).await;
    for (agent, id, status) in
        [("hello", "done", "succeeded"), ("refunder", "waits", "waiting"), ("sleeper", "cut", "running")]
    {
        old.call("POST /api/runs", start(agent, id), 202).await;
        old.run_when(id, status).await;
    }
    old.call("POST /api/jobs/daily/pause", Value::Null, 200).await;
    eventually(|| host.read("asleep")).await;
    assert_contains(&on(url, &host, &["import"]).await.stderr, &["stop every backstay"]);
    old.process.kill().await.unwrap();

    let before = host.run(&["runs", "list", "--json"]).await.json(0);
    let imported = on(url, &host, &["import", "--json"]).await.json(0);
    assert_eq!(imported, json!({ "runs": 3, "unfinished_runs": 2, "jobs": 1 }));
    assert_eq!(on(url, &host, &["runs", "list", "--json"]).await.json(0), before);
    assert_contains(&host.run(&["run", "hello", "Hi"]).await.stderr, &["imported into another store"]);
    assert_contains(&on(url, &host, &["import"]).await.stderr, &["not empty"]);

    let new_host = Project::with_manifest(MANIFEST);
    let new = Served::start(&new_host, &["--store", url]).await;
    assert_eq!(new.get("/api/jobs/daily").await["paused"], true);
    assert_eq!(new.run_when("cut", "waiting").await["pending"][0]["reason"], "unknown_outcome");
    new.call("POST /api/runs/waits/approve", Value::Null, 200).await;
    new.run_when("waits", "succeeded").await;
    assert_eq!((new_host.read("refunds").unwrap().lines().count(), new_host.read("asleep")), (1, None));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_password_is_in_no_hint_error_or_stored_run() {
    let url = &fresh_database(&server("NEWEST"), "password").await;
    let bare = &url.replace(&format!(":{PASSWORD}"), "");
    let host = Project::with_manifest(MANIFEST);
    let waiting = host.run(&["run", "refunder", "Go", "--run-id", "r", "--max-steps", "9", "--store", url]).await;
    assert_contains(&format!("{waiting:?}"), &["runs approve r", bare]);
    let shown = run(host.command(&["runs", "show", "r", "--json", "--store", bare]).env("PGPASSWORD", PASSWORD)).await;
    assert_eq!(shown.json(0)["status"], "waiting");

    let mut said = vec![waiting, shown, on(url, &host, &["--help"]).await, host.run(&["import", url]).await];
    for broken in [
        url.replace(PASSWORD, &format!("{PASSWORD}-wrong")),
        format!("{url}_absent"),
        format!("{url}?sslmode=nonsense"),
        url.replace("postgres://", "mysql://"),
        url.replace("postgres://", "postgres:/"),
        url.replace("127.0.0.1:", "127.0.0.1:x"),
    ] {
        let failed = on(&broken, &host, &["runs", "list", "--json"]).await;
        assert!(failed.status != 0 && failed.stdout.contains("\"error\""), "{failed:#?}");
        said.push(failed);
    }
    assert!(!format!("{said:?}").contains(PASSWORD), "{said:#?}");
    assert_eq!(host.path("").read_dir().unwrap().count(), 1, "a URL became a file");
}
