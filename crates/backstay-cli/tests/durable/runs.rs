//! `run` on a store, and the `runs` commands.

use backstay::testing::{Loopback, Reply};
use serde_json::json;

use crate::serve::*;
use crate::support::{Project, agent_on, assert_contains, finish, has_ended, results_sent, run, shell_tool};

const RUN: [&str; 6] = ["run", "a", "go", "--run-id", "r", "--json"];

fn approving(model: &Loopback) -> Project {
    Project::with_manifest(agent_on(model) + "tools = ['pay']" + &shell_tool("pay", "tee -a paid") + "approval = true")
}

#[tokio::test]
async fn the_same_id_gives_the_stored_answer_until_it_is_pruned() {
    let model = Loopback::start([Reply::text("one"), Reply::text("two")]).await;
    let project = Project::with_manifest(agent_on(&model));
    assert_eq!(project.run(&RUN).await.json(0), project.run(&RUN).await.json(0));
    let clash = project.run(&["run", "a", "other", "--run-id", "r", "--json"]).await.json(1);
    assert_eq!(clash["error"]["code"], "InvalidRequest");
    assert_eq!(ok(&project, &["runs", "prune", "--older-than", "1h"]).await["deleted"], 0);
    assert_eq!(ok(&project, &["runs", "prune", "--older-than", "0"]).await["deleted"], 1);
    assert_eq!(project.run(&RUN).await.json(0)["output_text"], "two");
}

#[tokio::test]
async fn deciding_needs_no_manifest_and_records_who_did() {
    let calls = Reply::tool_call("pay", json!({"id": 1})).and_tool_call("pay", json!({"id": 2}));
    let model = Loopback::start([calls, Reply::text("Done.")]).await;
    let project = approving(&model);
    let waiting = run(project.command(&RUN).args(["--store", "my state/s.db"])).await;
    assert_eq!(waiting.json(75)["status"], "waiting");
    assert_contains(&waiting.stderr, &["backstay runs approve r --call 1.1 --store 'my state/s.db'"]);

    let runs = async |words: &[&str]| {
        let mut command = project.command(&["runs", "--store", "my state/s.db", "--config", "absent.toml"]);
        run(command.args(words).env("USER", "ada")).await
    };
    assert_contains(&runs(&["approve", "r"]).await.stderr, &["several calls wait", "1.0 (pay), 1.1 (pay)"]);
    assert_contains(&runs(&["resolve", "r", "--call", "1.0", "--rerun"]).await.stderr, &["has not run yet"]);
    let edited = runs(&["approve", "r", "--call", "1.0", "--arguments", r#"{"id": 9}"#]).await;
    assert_contains(&edited.stdout, &["approved by ada", "still waits"]);
    assert_eq!(runs(&["deny", "r", "--call", "1.0"]).await.status, 1);
    let denied = runs(&["deny", "r", "--reason", "too much", "--by", "bob"]).await;
    assert_contains(&denied.stdout, &["denied by bob: too much", "No `backstay serve`", "backstay runs resume r"]);
    assert_eq!(project.read("paid"), None);

    assert_eq!(ok(&project, &["runs", "resume", "r", "--store", "my state/s.db"]).await["output_text"], "Done.");
    assert_eq!(lines(&project, "paid"), [r#"{"id":9}"#]);
    assert_contains(&results_sent(&model)[1], &["too much"]);
    let decisions = &runs(&["show", "r", "--json"]).await.json(0)["decisions"];
    assert_eq!([&decisions[0]["by"], &decisions[1]["by"]], ["ada", "bob"]);
    assert!(!project.path(STORE).exists());
}

#[tokio::test]
async fn serve_continues_a_decided_run_in_the_schema_that_it_was_given() {
    let replies = [Reply::tool_call("pay", json!({})), Reply::text("Done."), Reply::text(r#"{"paid": true}"#)];
    let model = Loopback::start(replies).await;
    let project = approving(&model);
    project.write(
        "schema.json",
        r#"{"type": "object", "required": ["paid"], "properties": {"paid": {"type": "boolean"}}}"#,
    );
    let _serve = Serve::start(&project, &[]).await;
    run(project.command(&RUN).args(["--schema", "schema.json"])).await.json(75);
    assert_eq!(ok(&project, &["runs", "approve", "r"]).await["served"], true);
    let shown = until(&project, &["runs", "show", "r"], |run| run["status"] == "succeeded").await;
    assert_eq!(shown["object"], json!({"paid": true}));
}

#[tokio::test]
async fn a_failed_run_is_resumed_without_repeating_its_tool() {
    let model = Loopback::start([Reply::tool_call("pay", json!({})), Reply::status(401), Reply::text("Done.")]).await;
    let project = Project::with_manifest(agent_on(&model) + "tools = ['pay']" + &noting_tool("pay"));
    for _ in 0..2 {
        let failed = project.run(&RUN).await;
        assert_eq!(failed.json(1)["error"]["code"], "AuthFailed");
        assert_contains(&failed.stderr, &["backstay runs resume r"]);
    }
    assert_eq!(ok(&project, &["runs", "show", "r"]).await["error"]["status"], 401);
    assert_eq!(ok(&project, &["runs", "resume", "r"]).await["steps"], 2);
    assert_eq!(lines(&project, "pay.log"), ["r"]);
}

#[tokio::test]
async fn a_run_is_cancelled_from_another_process_and_its_tool_runs_again_only_when_told() {
    let model = calling(&["pay"]).await;
    let project = Project::with_manifest(agent_on(&model) + "tools = ['pay']" + &gated_tool("pay"));
    let running = project.command(&RUN).spawn().unwrap();
    has_lines(&project, "pay.log", 1).await;
    ok(&project, &["runs", "cancel", "r"]).await;
    assert_eq!(finish(running).await.json(130)["error"]["code"], "Cancelled");
    has_ended(&project, "pay.log").await;

    project.write("pay.open", "");
    assert_eq!(
        project.run(&["runs", "resume", "r", "--json"]).await.json(75)["pending"][0]["reason"],
        "unknown_outcome"
    );
    assert_eq!(project.run(&["runs", "approve", "r"]).await.status, 1);
    ok(&project, &["runs", "resolve", "r", "--rerun"]).await;
    assert_eq!(project.run(&RUN).await.json(0)["output_text"], "Done.");
    assert_eq!(lines(&project, "pay.log").len(), 2);
}

#[tokio::test]
async fn serve_logs_the_failure_of_a_run_that_it_continues_once() {
    let model = Loopback::start([Reply::tool_call("pay", json!({})), Reply::status(401)]).await;
    let project = approving(&model);
    project.run(&RUN).await.json(75);
    ok(&project, &["runs", "approve", "r"]).await;
    let serve = Serve::start(&project, &[]).await;
    serve.says("ERROR r failed: AuthFailed").await;
    assert_eq!(serve.stop().await.matches("AuthFailed").count(), 1);
}

#[tokio::test]
async fn runs_are_listed_in_pages_and_a_prompt_cannot_drive_the_terminal() {
    let model = calling(&[]).await;
    let project = Project::with_manifest(agent_on(&model));
    assert_eq!(ok(&project, &["runs", "list"]).await["runs"], json!([]));
    assert_contains(&project.run(&["runs", "list", "--store", "typo.db", "--json"]).await.refusal(), &["no store at"]);
    for id in ["r1", "r2", "r3"] {
        ok(&project, &["run", "a", "wipe\u{1b}[2J\nit", "--run-id", id]).await;
    }
    assert_eq!(ok(&project, &["runs", "list", "--limit", "2"]).await["next"], "r2");
    assert_eq!(ok(&project, &["runs", "list", "--status", "failed"]).await["runs"], json!([]));
    let table = project.run(&["runs", "list", "--before", "r2"]).await.stdout;
    assert!(table.lines().count() == 2 && table.contains("r1   a      succeeded"), "{table}");
    assert!(!(table + &project.run(&["runs", "show", "r1"]).await.stdout).contains('\u{1b}'));
}

#[tokio::test]
async fn whoever_continues_a_run_uses_its_flags() {
    for continuer in ["run", "resume", "serve"] {
        let (usual, chosen) = (Loopback::start([]).await, calling(&["pay"]).await);
        let project = approving(&usual);
        let url = chosen.url() + "/v1";
        let flags = ["--model", "x", "--base-url", &url, "--temperature", "0.5", "--timeout", "90s"];
        let options = ["--provider-options", r#"{"prompt_cache_key": "k", "min_tokens": 1}"#];
        run(project.command(&RUN).args(flags).args(options)).await.json(75);
        ok(&project, &["runs", "approve", "r"]).await;
        match continuer {
            "run" => drop(project.run(&RUN).await.json(0)),
            "resume" => {
                drop(ok(&project, &["runs", "resume", "r", "--top-p", "0.25", "--provider", "openai-compatible"]).await)
            }
            _ => {
                let serve = Serve::start(&project, &[]).await;
                serve.says("r succeeded").await;
                assert_contains(&serve.stop().await, &["r is continued"]);
            }
        }
        let last = chosen.requests().remove(1).body;
        assert_eq!((&last["model"], &last["temperature"]), (&json!("x"), &json!(0.5)), "{continuer}");
        assert_eq!(last["top_p"] == 0.25, continuer == "resume");
        assert_eq!(ok(&project, &["runs", "show", "r"]).await["flags"]["base_url"], url);
    }
}

#[tokio::test]
async fn a_flag_with_a_credential_is_not_stored_and_its_run_waits_to_be_given_it_again() {
    for flag in ["--base-url", "--provider-options"] {
        let model = calling(&["pay"]).await;
        let project = approving(&model);
        let value = match flag {
            "--base-url" => model.url().replace("//", "//ada:open-sesame@") + "/v1?key=open-sesame",
            _ => json!({"servers": [{"API_Key": "open-sesame"}]}).to_string(),
        };
        run(project.command(&RUN).args([flag, &value])).await.json(75);
        ok(&project, &["runs", "approve", "r"]).await;
        let serve = Serve::start(&project, &[]).await;
        serve.says(&format!("give its {flag} again")).await;
        serve.stop().await;
        assert_contains(&project.run(&["runs", "resume", "r", "--json"]).await.refusal(), &[flag]);
        assert_eq!((model.request_count(), project.read("paid")), (1, None));
        ok(&project, &["runs", "resume", "r", flag, &value]).await;
        assert_eq!(project.run(&RUN).await.json(0)["output_text"], "Done.");
        for file in std::fs::read_dir(project.path(".backstay")).unwrap().map(|file| file.unwrap().path()) {
            assert!(!String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).contains("sesame"));
        }
    }
}

#[tokio::test]
async fn a_run_whose_key_serve_lacks_is_left_for_whoever_has_it() {
    let model = calling(&["pay"]).await;
    let project = approving(&model);
    run(project.command(&RUN).args(["--api-key-env", "MINE"]).env("MINE", "my-own-key")).await.json(75);
    ok(&project, &["runs", "approve", "r"]).await;
    let serve = Serve::start(&project, &[]).await;
    serve.says("MINE").await;
    assert_eq!((model.request_count(), project.read("paid")), (1, None));
    run(project.command(&["runs", "resume", "r", "--json"]).env("MINE", "my-own-key")).await.json(0);
    assert_eq!(model.requests()[1].header("authorization"), Some("Bearer my-own-key"));
}

#[tokio::test]
async fn runs_that_keep_the_same_model_share_its_breaker() {
    let call = || Reply::tool_call("pay", json!({}));
    let model = Loopback::start([call(), call(), Reply::status(500), Reply::status(500)]).await;
    let agent = agent_on(&model) + "max_retries = 0\nbreaker = { failures = 1, cooldown = '1h' }\ntools = ['pay']";
    let project = Project::with_manifest(agent + &shell_tool("pay", "true") + "approval = true");
    let serve = Serve::start(&project, &[]).await;
    for id in ["r1", "r2"] {
        project.run(&["run", "a", "go", "--run-id", id, "--model", "x", "--json"]).await.json(75);
    }
    for id in ["r1", "r2"] {
        ok(&project, &["runs", "approve", id]).await;
        serve.says(&format!("{id} failed")).await;
    }
    assert_eq!(serve.stop().await.matches("state: Open").count(), 1);
}
