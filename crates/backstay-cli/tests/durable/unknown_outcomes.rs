//! A tool's time-out, as the commands show it.

use serde_json::json;

use crate::serve::*;
use crate::support::{Project, agent_on, assert_contains, shell_tool};

const RUN: [&str; 6] = ["run", "a", "go", "--run-id", "r", "--json"];

fn slow_pay() -> String {
    shell_tool("pay", "echo >> paid; sleep 60") + "timeout = '1s'\n"
}

#[tokio::test]
async fn the_run_waits_and_says_why_until_a_person_gives_the_result() {
    let model = calling(&["pay"]).await;
    let project = Project::with_manifest(agent_on(&model) + "tools = ['pay']" + &slow_pay());
    let ran = project.run(&RUN).await;
    assert_eq!((&ran.json(75)["pending"][0]["reason"], model.requests().len()), (&json!("unknown_outcome"), 1));
    assert_contains(&ran.stderr, &["`idempotent = true`", "tool_execution_timeout of 1s", "runs resolve r"]);

    ok(&project, &["runs", "resolve", "r", "--result", "receipt 55"]).await;
    assert_eq!(ok(&project, &["runs", "resume", "r"]).await["unknown_outcomes"], json!([]));
    assert_eq!(lines(&project, "paid").len(), 1);
}

#[tokio::test]
async fn under_tell_model_the_tool_is_closed_and_the_call_shows_wherever_the_run_does() {
    let model = calling(&["pay", "pay"]).await;
    let tool = slow_pay() + "on_unknown_outcome = 'tell_model'";
    let project = Project::with_manifest(agent_on(&model) + "tools = ['pay']" + &tool);
    assert_eq!(project.run(&RUN).await.json(0)["unknown_outcomes"][0]["name"], "pay");
    assert_eq!(lines(&project, "paid").len(), 1);

    assert_eq!(ok(&project, &["runs", "list"]).await["runs"][0]["unknown_outcomes"][0]["name"], "pay");
    assert_eq!(ok(&project, &["runs", "show", "r"]).await["unknown_outcomes"][0]["name"], "pay");
    assert_contains(&project.run(&["runs", "list"]).await.stdout, &["succeeded, unknown outcome"]);

    project.write("in.csv", "text\nfirst\n");
    project.run(&["batch", "a", "in.csv", "--prompt", "{text}", "--out", "out.jsonl"]).await;
    let row: serde_json::Value = serde_json::from_str(&lines(&project, "out.jsonl")[0]).unwrap();
    assert_eq!(row["unknown_outcomes"][0]["name"], "pay");
}

#[tokio::test]
async fn an_edit_that_does_not_fit_leaves_the_call_waiting() {
    let model = calling(&["pay"]).await;
    let tool = shell_tool("pay", "cat >> paid") + "approval = true";
    let project = Project::with_manifest(agent_on(&model) + "tools = ['pay']" + &tool);
    project.run(&RUN).await.json(75);
    let refused = project.run(&["runs", "approve", "r", "--arguments", r#"{"id": 7.5}"#, "--json"]).await.json(1);
    assert_contains(refused["error"]["message"].as_str().unwrap(), &["still waits", "/id"]);
    assert_eq!(ok(&project, &["runs", "show", "r"]).await["pending"][0]["reason"], "approval");
}
