//! SIGTERM, Ctrl-C and SIGHUP.

use backstay::testing::Loopback;
use rustix::process::Signal;

use crate::serve::*;
use crate::support::{Project, agent_on, assert_contains, has_ended};

/// Answers each call with its own process id.
const MCP_SERVER: &str = concat!(include_str!("../../../backstay/tests/mcp/server.sh"), "call() { say $$; }; serve");

fn paying(model: &Loopback) -> Project {
    Project::with_manifest(agent_on(model) + "tools = ['pay']" + &gated_tool("pay") + &job("j", DORMANT))
}

/// Gives the fire's id too.
async fn in_mid_payment<'a>(project: &'a Project, flags: &[&str]) -> (Serve<'a>, String) {
    let serve = Serve::start(project, flags).await;
    let fire = ok(project, &["jobs", "trigger", "j"]).await["fire_id"].as_str().unwrap().to_owned();
    has_lines(project, "pay.log", 1).await;
    (serve, fire)
}

#[tokio::test]
async fn a_stop_lets_the_tool_finish_and_hands_the_rest_over_at_once() {
    for signal in [Signal::TERM, Signal::INT] {
        let model = calling(&["pay"]).await;
        let project = paying(&model);
        // The next process could never wait this lease out.
        let (old, fire) = in_mid_payment(&project, &["--grace", "1h", "--lease", "1h"]).await;
        old.send(signal);
        old.says("stopping").await;
        project.write("pay.open", "");
        old.end().await;
        assert_eq!(model.request_count(), 1);

        let new = Serve::start(&project, &[]).await;
        new.says(&format!("{fire} is taken over")).await;
        assert_eq!(latest_is(&project, "j", "succeeded").await["output"], "Done.");
        assert_eq!((lines(&project, "pay.log").len(), model.request_count()), (1, 2));
    }
}

#[tokio::test]
async fn a_tool_that_outlasts_the_grace_or_a_second_signal_is_ended_and_left_to_a_person() {
    for (grace, is_hurried) in [("100ms", false), ("1h", true)] {
        let model = calling(&["pay"]).await;
        let project = paying(&model);
        let (old, fire) = in_mid_payment(&project, &["--grace", grace, "--lease", "1h"]).await;
        old.send(Signal::TERM);
        if is_hurried {
            old.says("stopping").await;
            old.send(Signal::INT);
        }
        assert_contains(&old.end().await, &["the grace is over"]);
        has_ended(&project, "pay.log").await;

        let _new = Serve::start(&project, &[]).await;
        latest_is(&project, "j", "waiting").await;
        assert_eq!(ok(&project, &["runs", "resolve", &fire, "--result", "paid"]).await["served"], true);
        latest_is(&project, "j", "succeeded").await;
        assert_eq!(results(&ok(&project, &["runs", "show", &fire]).await), ["paid"]);
        assert_eq!(lines(&project, "pay.log").len(), 1);
    }
}

#[tokio::test]
async fn a_bad_manifest_leaves_the_old_one_in_force() {
    let model = calling(&[]).await;
    let project = Project::with_manifest(agent_on(&model) + &job("j", DORMANT));
    let serve = Serve::start(&project, &[]).await;
    let changed = agent_on(&model) + "instructions = 'new'\n" + &job("added", DORMANT);
    for (manifest, problem) in [
        (changed.clone() + "overlab = 'skip'", "line 11: unknown key `overlab`"),
        (changed + "on_error = ['true']\nenv_from = { KEY = 'UNSET' }", "UNSET is not set"),
        (String::new(), "is empty"),
    ] {
        project.write("backstay.toml", manifest);
        serve.send(Signal::HUP);
        serve.says(problem).await;
    }
    ok(&project, &["jobs", "trigger", "j"]).await;
    latest_is(&project, "j", "succeeded").await;
    assert_eq!(model.requests()[0].body["messages"].as_array().unwrap().len(), 1);
    assert_eq!(ok(&project, &["jobs", "list"]).await["jobs"].as_array().unwrap().len(), 1);
    assert_eq!(serve.stop().await.matches("the old manifest stays in force").count(), 3);
}

#[tokio::test]
async fn a_reload_changes_the_jobs_and_a_fire_in_flight_keeps_its_mcp_server() {
    let model = calling(&["pay", "act"]).await;
    let common =
        agent_on(&model) + "tools = ['pay']\nmcp = ['m']\n[mcp.m]\ncommand = ['sh', 'mcp.sh']" + &gated_tool("pay");
    let project = Project::with_manifest(common.clone() + &job("old", "every = '100ms'"));
    project.write("mcp.sh", MCP_SERVER);
    let serve = Serve::start(&project, &[]).await;
    has_lines(&project, "pay.log", 1).await;
    project.write("backstay.toml", common + &job("new", DORMANT));
    serve.send(Signal::HUP);
    serve.says("reloaded").await;
    let slots = history(&project, "old").await;

    project.write("pay.open", "");
    let fire = ok(&project, &["jobs", "trigger", "new"]).await;
    latest_is(&project, "new", "succeeded").await;
    let servers = lines(&project, "pids");
    for (id, server) in [&slots[0].fire_id, fire["fire_id"].as_str().unwrap()].into_iter().zip(&servers) {
        let shown = until(&project, &["runs", "show", id], |run| run["status"] == "succeeded").await;
        assert_eq!(results(&shown)[1], server);
    }
    project.write("server", &servers[0]);
    has_ended(&project, "server").await;
    assert_eq!(ok(&project, &["jobs", "list"]).await["jobs"][1]["state"], "removed");
    serve.stop().await;
    project.write("server", &servers[1]);
    has_ended(&project, "server").await;
    assert_eq!((history(&project, "old").await.len(), lines(&project, "pids").len()), (slots.len(), 2));

    assert_eq!(project.run(&["jobs", "remove", "new"]).await.status, 1);
    ok(&project, &["jobs", "remove", "old"]).await;
    assert_eq!(ok(&project, &["jobs", "list"]).await["jobs"].as_array().unwrap().len(), 1);
}
