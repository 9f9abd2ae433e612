use backstay::testing::{Loopback, Reply};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::process::Child;

use crate::support::{Project, agent_on, ask, eventually, finish, has_ended, shell_tool};

pub fn send(child: &Child, signal: Signal) {
    kill_process(Pid::from_raw(child.id().unwrap() as i32).unwrap(), signal).unwrap();
}

#[tokio::test]
async fn ctrl_c_cancels_a_call() {
    let (project, server) = (Project::new(), Loopback::start([Reply::hang()]).await);
    let child = ask(&project, &server, &["hi", "--json"]).spawn().unwrap();
    server.received(1).await;
    send(&child, Signal::INT);
    assert_eq!(finish(child).await.json(130)["error"]["code"], "Cancelled");
}

#[tokio::test]
async fn a_signal_ends_a_tool_and_all_that_it_started() {
    for signal in [Signal::INT, Signal::TERM] {
        let server = Loopback::start([Reply::tool_call("t", json!({}))]).await;
        let stubborn =
            shell_tool("t", "trap \"\" INT TERM; echo $$ > tool; sleep 600 & echo $! > new; mv new helper; wait");
        let project = Project::with_manifest(agent_on(&server) + "tools = ['t']" + &stubborn);
        let child = project.command(&["run", "a", "go", "--json"]).spawn().unwrap();
        eventually(|| project.read("helper")).await;
        send(&child, signal);
        let report = finish(child).await.json(130);
        assert_eq!((&report["status"], &report["error"]["code"]), (&json!("failed"), &json!("Cancelled")));
        has_ended(&project, "tool").await;
        has_ended(&project, "helper").await;
    }
}
