//! A run that kills every process that takes it up.

use serde_json::Value;

use crate::serve::*;
use crate::support::{PATIENCE, Project, assert_contains, has_ended, shell_tool};

/// `poison` kills the process until the file `mended` exists. `slow` takes longer than that, so it dies with it.
fn project() -> Project {
    let agent = |name: &str, tool: &str, arguments: &str| {
        format!(
            "[agents.{name}]\nprovider = 'scripted'\nmodel = 'm'\ntools = ['{tool}']\n\
             script = [{{ tool = '{tool}', arguments = {{ {arguments} }} }}, {{ text = 'Done.' }}]\n"
        )
    };
    let poison =
        "until [ -e armed ]; do sleep 0.02; done; [ -e mended ] || { echo >> kills; kill -9 $(cat pid); sleep 9; }";
    let manifest = [
        agent("a", "poison", ""),
        agent("innocent", "slow", ""),
        agent("outer", "delegate", "prompt = 'Go.'"),
        "[tools.delegate]\ndescription = 'A sub-agent'\nagent = 'a'\n".to_owned(),
        shell_tool("poison", &format!("echo $$ > tool; echo >> started; {poison}")) + "idempotent = true\n",
        shell_tool("slow", "echo $$ > tool; echo >> started; until [ -e armed ]; do sleep 0.02; done; sleep 2")
            + "idempotent = true\n",
        job("j", DORMANT),
    ];
    Project::with_manifest(manifest.concat())
}

/// Starts `backstay` with its process id in the file `pid`, and lets the tools go on.
fn start_armed(project: &Project, arguments: &[&str]) -> tokio::process::Child {
    drop(std::fs::remove_file(project.path("armed")));
    let child = project.command(arguments).spawn().unwrap();
    project.write("pid", child.id().unwrap().to_string());
    project.write("armed", "");
    child
}

/// Restarts `serve` whenever it dies, until each of these runs is over, and gives them.
async fn serve_until_over(project: &Project, ids: &[&str]) -> Vec<Value> {
    let all_over = async || {
        let mut runs = Vec::new();
        for id in ids {
            runs.push(until(project, &["runs", "show", id], |run| run["status"] != "running").await);
        }
        runs
    };
    for _ in 0..12 {
        let mut serve = start_armed(project, &["serve"]);
        tokio::select! {
            _ = serve.wait() => {}
            runs = all_over() => return runs,
        }
    }
    panic!("it brought down every restart");
}

/// Kills the run's first process once its tool has started.
async fn begin(project: &Project, agent: &str, id: &str) {
    let started = lines(project, "started").len();
    let mut run = project.command(&["run", agent, "Go.", "--run-id", id]).spawn().unwrap();
    has_lines(project, "started", started + 1).await;
    run.kill().await.unwrap();
    has_ended(project, "tool").await;
}

#[track_caller]
fn assert_set_aside(error: &Value) {
    assert_contains(error["message"].as_str().unwrap(), &["set aside", "5 times"]);
}

#[tokio::test]
async fn its_neighbours_go_on_and_a_person_can_resume_it() {
    let project = project();
    for (agent, id) in [("innocent", "before"), ("a", "guilty"), ("innocent", "after")] {
        begin(&project, agent, id).await;
    }
    let runs = serve_until_over(&project, &["before", "guilty", "after"]).await;
    assert_eq!([0, 1, 2].map(|at| &runs[at]["status"]), ["succeeded", "failed", "succeeded"]);
    assert_set_aside(&runs[1]["error"]);
    assert_eq!(lines(&project, "kills").len(), 4);

    project.write("mended", "");
    assert_eq!(ok(&project, &["runs", "resume", "guilty"]).await["output_text"], "Done.");
}

#[tokio::test]
async fn a_sub_agent_is_set_aside_and_resumed_with_its_outer_run() {
    let project = project();
    begin(&project, "outer", "r").await;
    for run in serve_until_over(&project, &["r", "r:1:0"]).await {
        assert_set_aside(&run["error"]);
    }
    project.write("mended", "");
    ok(&project, &["runs", "resume", "r"]).await;
    assert_eq!(ok(&project, &["runs", "show", "r:1:0"]).await["status"], "succeeded");
}

#[tokio::test]
async fn a_fire_fails_with_its_run() {
    let project = project();
    let mut first = Serve::start(&project, &[]).await;
    let fire = ok(&project, &["jobs", "trigger", "j"]).await;
    has_lines(&project, "started", 1).await;
    first.child.kill().await.unwrap();
    has_ended(&project, "tool").await;
    serve_until_over(&project, &[fire["fire_id"].as_str().unwrap()]).await;

    let _serve = Serve::start(&project, &[]).await;
    assert_set_aside(&latest_is(&project, "j", "failed").await["error"]);
    assert_eq!(lines(&project, "kills").len(), 4);
}

#[tokio::test]
async fn a_batch_gets_past_its_row() {
    let project = project();
    project.write("rows.csv", "text\none\n");
    let batch = ["batch", "a", "rows.csv", "--prompt", "{text}", "--out", "out.jsonl"];
    for attempt in 1..=6 {
        let ended = tokio::time::timeout(PATIENCE, start_armed(&project, &batch).wait()).await.unwrap().unwrap();
        assert_eq!(ended.code(), (attempt == 6).then_some(1), "attempt {attempt}");
    }
    assert_set_aside(&serde_json::from_str::<Value>(&project.read("out.jsonl").unwrap()).unwrap()["error"]);
}

#[tokio::test]
async fn two_deaths_do_not_put_runs_behind_a_slow_one() {
    let model = calling(&["wait"]).await;
    let manifest = crate::support::agent_on(&model) + "tools = ['wait']" + &gated_tool("wait") + "idempotent = true";
    let project = Project::with_manifest(manifest);
    for (started, id) in [(1, "first"), (2, "second")] {
        let mut run = project.command(&["run", "a", "Go.", "--run-id", id]).spawn().unwrap();
        has_lines(&project, "wait.log", started).await;
        run.kill().await.unwrap();
    }
    // Neither tool ends, so each `serve` starts both only if neither waits for the other.
    for started in [4, 6, 8] {
        let mut serve = Serve::start(&project, &[]).await;
        has_lines(&project, "wait.log", started).await;
        serve.child.kill().await.unwrap();
    }
}
