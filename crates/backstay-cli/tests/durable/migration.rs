//! A store that the release of format 1 was killed over. `format-1/make.sh` says how that binary wrote it.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use backstay::Store;
use backstay::store::{RunFilter, RunSummary};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::serve::*;
use crate::support::Project;

const BATCH: &[&str] = &["batch", "rows", "rows.csv", "--prompt", "{text}", "--out", "rows.jsonl"];

fn old_project() -> Project {
    let project = Project::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/durable/format-1");
    let state = fixture.join("state").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for file in state.chain(["backstay.toml", "rows.csv"].map(|name| fixture.join(name))) {
        let name = file.file_name().unwrap().to_str().unwrap();
        let folder = if name.starts_with("store.db") { ".backstay" } else { "." };
        project.write(&format!("{folder}/{name}"), std::fs::read(&file).unwrap());
    }
    project
}

async fn summaries(project: &Project) -> Vec<RunSummary> {
    let store = Store::open(project.path(STORE)).await.unwrap();
    let runs = store.runs(RunFilter::default()).await.unwrap();
    store.close().await;
    runs
}

async fn comes_to(project: &Project, id: &str, status: &str) -> Value {
    until(project, &["runs", "show", id], |run| run["status"] == status).await
}

fn count(project: &Project, file: &str, key: &str) -> usize {
    lines(project, file).iter().filter(|line| *line == key).count()
}

#[tokio::test]
async fn each_run_gets_its_job_batch_outer_run_and_unknown_outcomes() {
    let runs = summaries(&old_project()).await;
    assert_eq!(runs.len(), 14);
    for run in &runs {
        let id = run.run_id.as_str();
        assert_eq!(run.job.as_deref(), id.rsplit_once('@').map(|(job, _)| job), "{id}");
        assert_eq!(run.batch.as_deref(), id.strip_prefix("batch/").and_then(|rest| rest.split('/').next()), "{id}");
        assert_eq!(run.outer_run.as_deref(), (run.agent == "inner").then_some("outer"), "{id}");
        assert_eq!(run.unknown_outcomes.len(), usize::from(id == "unsure"), "{id}");
    }
}

#[tokio::test]
async fn runs_and_fires_go_on_with_their_keys_and_repeat_no_effect() {
    let project = old_project();
    let notes = lines(&project, "note.log");
    let gate_keys = lines(&project, "gate.log");
    project.write("open", "");
    let serve = Serve::start(&project, &[]).await;

    ok(&project, &["runs", "approve", "waiting"]).await;
    ok(&project, &["runs", "resume", "failed"]).await;
    let shipping = comes_to(&project, "shipping", "waiting").await;
    assert_eq!(shipping["pending"][0]["reason"], "unknown_outcome");
    ok(&project, &["runs", "resolve", "shipping", "--result", "1"]).await;
    for id in ["waiting", "failed", "shipping", "interrupted", "outer", "outer:1:0"] {
        comes_to(&project, id, "succeeded").await;
    }

    let waiting_fire = history(&project, "refunds").await.remove(0).fire_id;
    ok(&project, &["runs", "approve", &waiting_fire]).await;
    ok(&project, &["runs", "resume", &history(&project, "checks").await[0].fire_id]).await;
    for job in ["night@shift", "refunds", "checks"] {
        latest_is(&project, job, "succeeded").await;
        assert_eq!(history(&project, job).await.len(), 1, "{job}");
    }
    serve.stop().await;

    assert_eq!(lines(&project, "note.log"), notes);
    assert_eq!(lines(&project, "ship.log"), ["shipping:1:0"]);
    assert_eq!(
        [&"waiting:2:0".into(), &format!("{waiting_fire}:2:0")].map(|key| count(&project, "refund.log", key)),
        [1, 1]
    );
    assert!(gate_keys.iter().all(|key| count(&project, "gate.log", key) == 2), "{:?}", lines(&project, "gate.log"));
}

#[tokio::test]
async fn a_half_done_batch_outlasts_a_prune_and_goes_on() {
    let project = old_project();
    project.write("open", "");
    std::fs::remove_file(project.path("rows.jsonl")).unwrap();
    project.write("rows.jsonl", "");
    ok(&project, &["runs", "prune", "--older-than", "0s"]).await;
    let notes_before = lines(&project, "note.log").len();
    assert_eq!(ok(&project, BATCH).await["succeeded"], 4);
    // Only the fourth row had yet to begin.
    assert_eq!(lines(&project, "note.log").len(), notes_before + 1);
}

/// A limit on the size of files kills the process in the write that passes it, so each limit is another moment.
#[tokio::test]
async fn a_kill_at_any_point_of_the_migration_loses_nothing() {
    let whole = json!(summaries(&old_project()).await);
    let mut kills = 0;
    for kibibytes in (40..1000).step_by(12) {
        let project = old_project();
        let script = format!("ulimit -c 0; ulimit -f {kibibytes}; exec \"$0\" runs list");
        let mut command = tokio::process::Command::new("bash");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_backstay")]).current_dir(project.path("."));
        let status = command.output().await.unwrap().status;
        assert_eq!(json!(summaries(&project).await), whole, "at {kibibytes} KiB");
        if status.signal() != Some(Signal::XFSZ.as_raw()) {
            assert!(status.success(), "at {kibibytes} KiB: {status}");
            break;
        }
        kills += 1;
    }
    assert!(kills >= 5, "{kills}");
}
