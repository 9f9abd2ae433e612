use backstay::testing::{Loopback, Reply};
use serde_json::json;
use tokio::process::Command;

use crate::rig::numbered;
use crate::support::{Project, Ran, agent_on, assert_contains, run, shell_tool};

/// Each row calls a tool `calls` times at once. Gives how many calls ran too.
async fn batch_under(ulimit: &str, rows: usize, calls: usize) -> (Ran, usize) {
    let server = Loopback::from_fn(move |request| match request.body["messages"].as_array().unwrap().len() {
        1 => (1..calls).fold(Reply::tool_call("t", json!({})), |reply, id| reply.and_tool_call("t", json!({"id": id}))),
        _ => Reply::text("Done."),
    });
    let server = server.await;
    let agent = agent_on(&server) + "max_concurrent_tools = 64\ntools = ['t']";
    let project = Project::with_manifest(agent + &shell_tool("t", "sleep 0.5; echo >> ran"));
    project.write("in.csv", numbered(rows));
    let line = format!("ulimit {ulimit}; exec \"$0\" batch a in.csv --prompt {{text}} -o out --concurrency 40 --json");
    let mut command = Command::new("sh");
    command.args(["-c", &line, env!("CARGO_BIN_EXE_backstay")]).current_dir(project.path("."));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).kill_on_drop(true);
    let ran = run(command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped())).await;
    assert_eq!(ran.json(0)["succeeded"], rows);
    (ran, project.read("ran").unwrap().len())
}

#[tokio::test]
async fn a_low_soft_limit_is_raised() {
    let (ran, calls) = batch_under("-Sn 64", 40, 1).await;
    assert_eq!((calls, ran.stderr.contains("lowered")), (40, false));
}

#[tokio::test]
async fn a_low_hard_limit_lowers_the_concurrency() {
    let (ran, calls) = batch_under("-n 144", 40, 1).await;
    assert_contains(&ran.stderr, &["--concurrency is lowered to 10", "144 files"]);
    assert_eq!(calls, 40);
}

#[tokio::test]
async fn a_tool_waits_for_descriptors() {
    assert_eq!(batch_under("-n 80", 1, 40).await.1, 40);
}
