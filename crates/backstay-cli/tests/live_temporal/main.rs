//! The commands against a real Temporal server. `scripts/live/temporal.sh` runs them.
#![cfg(all(feature = "temporal", unix))]
#![allow(missing_docs, dead_code, clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

#[path = "../../../backstay-temporal/tests/live_temporal/server.rs"]
mod server;
#[path = "../cli/support.rs"]
mod support;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use server::{Server, eventually};
use support::{Project, assert_contains, finish, run, shell_tool};
use tokio::io::AsyncReadExt;

const MANIFEST: &str = r#"
[agents.clerk]
provider = "scripted"
model = "none"
tools = ["refund"]
script = [{ tool = "refund", arguments = { id = 7 } }, { text = "Refunded." }]

[agents.reporter]
provider = "scripted"
model = "none"
script = [{ text = "All is well." }]

[jobs.report]
agent = "reporter"
prompt = "Report."
every = "24h"
on_success = ["sh", "-c", "cat > reported"]
"#;

#[tokio::test]
#[ignore = "needs Temporal"]
async fn a_worker_serves_run_runs_and_jobs() {
    let server = Server::start().await;
    let manifest = format!("{MANIFEST}{}approval = true\n", shell_tool("refund", "echo once >> refunds"));
    let (project, address) = (Project::with_manifest(&manifest), server.address());
    let objects = project.path("objects");
    let flags = ["--temporal", &address, "--objects", objects.to_str().unwrap(), "--json"];
    let worker = project.command(&[&["serve"], &flags[..]].concat()).spawn().unwrap();
    let pid = Pid::from_raw(worker.id().unwrap().try_into().unwrap()).unwrap();
    // A client needs no manifest.
    let desk = Project::new();
    let ask = |words: &[&str]| {
        let mut command = desk.command(&[words, &flags[..]].concat());
        async move { run(&mut command).await }
    };

    let waiting = ask(&["run", "clerk", "Refund order 7.", "--run-id", "r7"]).await;
    assert_eq!(waiting.json(75)["pending"][0]["call"]["arguments"], json!({"id": 7}));
    assert_contains(&waiting.stderr, &["runs approve r7", &address]);
    assert_eq!(ask(&["runs", "approve", "r7", "--by", "ada"]).await.json(0)["served"], true);
    assert_eq!(ask(&["runs", "resume", "r7"]).await.json(0)["output_text"], "Refunded.");
    assert_eq!(ask(&["run", "clerk", "Refund order 7.", "--run-id", "r7"]).await.json(0)["steps"], 2);
    assert_eq!(project.read("refunds").unwrap(), "once\n");
    assert_contains(&ask(&["runs", "show", "r7"]).await.json(0).to_string(), &["succeeded", "ada"]);
    let listed = || async { ask(&["runs", "list", "--status", "succeeded"]).await.json(0)["runs"].get(0).cloned() };
    assert_eq!(eventually("the run is listed", listed).await["title"], "Refund order 7.");

    ask(&["run", "clerk", "Refund order 8.", "--run-id", "r8"]).await.json(75);
    ask(&["runs", "cancel", "r8"]).await.json(0);
    let cancelled = || async { ask(&["runs", "list", "--status", "cancelled"]).await.json(0)["runs"].get(0).cloned() };
    assert_eq!(eventually("the run is cancelled", cancelled).await["run_id"], "r8");

    ask(&["jobs", "pause", "report"]).await.json(0);
    assert_eq!(ask(&["jobs", "list"]).await.json(0)["jobs"][0]["paused"], true);
    ask(&["jobs", "trigger", "report"]).await.json(0);
    support::eventually(|| project.read("reported").filter(|record| record.contains("All is well."))).await;
    assert_eq!(ask(&["jobs", "history", "report"]).await.json(0)["records"][0]["output"], "All is well.");

    project.write("backstay.toml", manifest.replace("All is well.", "Reloaded."));
    kill_process(pid, Signal::HUP).unwrap();
    let reloaded =
        || async { (ask(&["run", "reporter", "Report."]).await.json(0)["output_text"] == "Reloaded.").then_some(()) };
    eventually("the worker has the new manifest", reloaded).await;
    kill_process(pid, Signal::TERM).unwrap();
    finish(worker).await.json(0);
    assert_contains(&ask(&["runs", "show", "r7"]).await.json(0).to_string(), &["succeeded"]);
    assert!(!project.path(".backstay").exists() && !desk.path(".backstay").exists());
}

#[tokio::test]
#[ignore = "belongs with the tests that need Temporal"]
async fn an_api_key_is_sent_only_over_tls() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (project, address) = (Project::new(), listener.local_addr().unwrap().to_string());
    let mut command = project.command(&["runs", "list", "--temporal", &address, "--objects", "objects", "--json"]);
    let first_byte = async move { listener.accept().await.unwrap().0.read_u8().await.unwrap() };
    let (ran, first_byte) = tokio::join!(run(command.env("TEMPORAL_API_KEY", "secret-key")), first_byte);
    assert_eq!(first_byte, 0x16, "a TLS handshake");
    assert_contains(&ran.stdout, &["Storage", "cannot connect to Temporal at https://127.0.0.1"]);
    assert!(!format!("{ran:?}").contains("secret-key"));
}

#[tokio::test]
#[ignore = "belongs with the tests that need Temporal"]
async fn flags_that_would_be_passed_over_are_refused() {
    let (project, address) = (Project::with_manifest(""), format!("127.0.0.1:{}", server::free_port()));
    for (words, named) in [
        (&["run", "a", "hi", "--temporal", &address][..], "--objects"),
        (&["run", "a", "hi", "--temporal", &address, "--model", "other"], "--model"),
        (&["run", "a", "hi", "--temporal", &address, "--temperature", "1"], "--temperature"),
        (&["serve", "--temporal", &address, "--listen", "127.0.0.1:0"], "HTTP"),
        (&["jobs", "list", "--task-queue", "other"], "needs --temporal"),
        (&["runs", "list", "--temporal", &address, "--objects", "ftp://x"], "s3://"),
    ] {
        assert_contains(&project.run(&[words, &["--json"]].concat()).await.refusal(), &[named]);
    }
}
