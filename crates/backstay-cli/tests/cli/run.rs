use backstay::testing::{Loopback, Reply};
use backstay::{Error, ErrorCode, Usage};
use serde_json::json;

use crate::support::{Project, agent_on, assert_contains, results_sent, run, shell_tool};

const RUN: [&str; 4] = ["run", "a", "go", "--json"];

#[tokio::test]
async fn a_pipe_gets_only_the_final_answer() {
    let looking = || Reply::text("Let me look.").and_tool_call("find", json!({"id": 7}));
    let server = Loopback::start([looking(), Reply::text("Found."), looking(), Reply::text("Found.")]).await;
    let project = Project::with_manifest(agent_on(&server) + "tools = ['find']" + &shell_tool("find", "cat"));

    let ran = project.run(&["run", "a", "go"]).await;
    assert_eq!((ran.status, ran.stdout.as_str()), (0, "Found.\n"));
    assert_contains(&ran.stderr, &["→ find {\"id\":7}", "← find", "2 steps · 20 tokens in, 10 out"]);

    let mut report = run(project.command(&RUN).args(["--run-id", "r1"])).await.json(0);
    assert_eq!(report.as_object_mut().unwrap().remove("usage").unwrap()["input_tokens"], 20);
    assert_eq!(
        report,
        json!({"run_id": "r1", "status": "succeeded", "output_text": "Found.", "steps": 2, "unknown_outcomes": []})
    );
}

#[tokio::test]
async fn the_agents_keys_reach_the_request() {
    let server = Loopback::start([Reply::text("ok").usage(Usage::new(1_000_000, 500_000))]).await;
    let keys = "instructions_file = 'prompt.md'\ntemperature = 1\ntop_p = 0.5\nmax_output_tokens = 9\n\
                stop_sequences = ['END']\nreasoning_effort = 'low'\nprovider_options = { since = [2027-01-02] }\n\
                api_key_env = 'SHOP_KEY'\nheaders = { X-Team = 'shop' }\nheaders_from = { X-Gate = 'GATE' }\n\
                query = { version = '2' }\nprice = { input = 1, output = 4 }";
    let project = Project::new();
    project.write("sub/agents.toml", agent_on(&server) + keys);
    project.write("sub/prompt.md", "Be brief.");
    let mut command = project.command(&RUN);
    command.args(["--config", "sub/agents.toml", "--top-p", "0.25"]).envs([("SHOP_KEY", "k"), ("GATE", "open")]);
    assert_eq!(run(&mut command).await.json(0)["usage"]["cost_usd"], 3.0);

    let request = &server.requests()[0];
    let headers = ["authorization", "x-team", "x-gate"].map(|name| request.header(name).unwrap());
    assert_eq!(headers, ["Bearer k", "shop", "open"]);
    assert!(request.path.ends_with("?version=2"), "{}", request.path);
    assert_eq!(request.body["messages"][0]["content"], "Be brief.");
    let sent =
        ["temperature", "top_p", "max_tokens", "stop", "reasoning_effort", "since"].map(|key| &request.body[key]);
    assert_eq!(json!(sent), json!([1.0, 0.25, 9, ["END"], "low", ["2027-01-02"]]));
}

#[tokio::test]
async fn another_provider_gets_none_of_the_first_ones_credentials() {
    let (first, other) = (Loopback::start([]).await, Loopback::start([Reply::text("ok")]).await);
    let project = Project::with_manifest(agent_on(&first) + "api_key_env = 'KEY'\nheaders = { X-Gate = 'secret' }");
    let flags = ["--provider", "ollama", "--base-url", &other.url()];
    run(project.command(&RUN).args(flags).env("KEY", "secret")).await.json(0);
    assert!(!format!("{:?}", other.requests()[0].headers).contains("secret"));
}

#[tokio::test]
async fn another_spelling_of_the_provider_keeps_its_address() {
    let server = Loopback::start([Reply::text("ok")]).await;
    let project = Project::with_manifest(agent_on(&server));
    run(project.command(&RUN).args(["--provider", "OpenAI_Compatible"])).await.json(0);
}

#[tokio::test]
async fn a_fallback_answers_and_the_failover_is_shown() {
    let (down, up) = (Loopback::start([Reply::status(503)]).await, Loopback::start([Reply::text("ok")]).await);
    let fallback = format!("fallbacks = [{{ provider = 'vllm', model = 'spare', base_url = '{}' }}]", up.url());
    let ran = Project::with_manifest(agent_on(&down) + "max_retries = 0\n" + &fallback).run(&RUN).await;
    assert_eq!(ran.json(0)["output_text"], "ok");
    assert_contains(&ran.stderr, &["↪ m on openai-compatible failed with ProviderServerError", "spare on vllm"]);
}

#[tokio::test]
async fn the_breaker_skips_a_dead_model_at_the_next_step() {
    let down = Loopback::start([Reply::status(503)]).await;
    let up = Loopback::start([Reply::tool_call("t", json!({})), Reply::text("ok")]).await;
    let keys = format!(
        "max_retries = 0\ntools = ['t']\nbreaker = {{ failures = 1, cooldown = '1h' }}\n\
         fallbacks = [{{ provider = 'vllm', model = 'spare', base_url = '{}' }}]",
        up.url()
    );
    let ran = Project::with_manifest(agent_on(&down) + &keys + &shell_tool("t", "cat")).run(&RUN).await;
    assert_eq!((&ran.json(0)["steps"], down.request_count()), (&json!(2), 1));
    assert_contains(&ran.stderr, &["keeps failing"]);
}

#[tokio::test]
async fn a_rate_limit_holds_the_second_call_back() {
    let server = Loopback::start([Reply::tool_call("t", json!({}))]).await;
    let keys = "requests_per_minute = 1\nmax_queued = 0\nmax_retries = 0\ntools = ['t']";
    let ran = Project::with_manifest(agent_on(&server) + keys + &shell_tool("t", "cat")).run(&RUN).await;
    assert_eq!((&ran.json(1)["error"]["code"], server.request_count()), (&json!("RateLimited"), 1));
}

#[tokio::test]
async fn each_limit_fails_the_run_with_its_code_and_advice() {
    for (keys, script, code, advice) in [
        ("max_steps = 1", "cat", "MaxStepsExceeded", "raise max_steps"),
        ("budget = { tokens = 12 }", "cat", "BudgetExceeded", "budget"),
        ("tool_error_policy = 'fail_fast'", "echo broke >&2; exit 3", "ToolExecutionFailed", "broke"),
        (
            "tool_error_policy = 'fail_fast'\ntool_execution_timeout = '50ms'",
            "sleep 600",
            "Timeout",
            "raise the agent's",
        ),
    ] {
        let server = Loopback::from_fn(|_| Reply::tool_call("t", json!({}))).await;
        let manifest = agent_on(&server) + "tools = ['t']\n" + keys + &shell_tool("t", script);
        let ran = Project::with_manifest(manifest).run(&RUN).await;
        let report = ran.json(1);
        assert_eq!((&report["status"], &report["error"]["code"]), (&json!("failed"), &json!(code)));
        assert!(report["run_id"].is_string(), "{report}");
        assert_contains(&ran.stderr, &["help:", advice]);
    }
}

#[tokio::test]
async fn an_overflow_drops_old_results_when_the_manifest_says_so() {
    let too_long = Reply::error(Error::new(ErrorCode::ContextLengthExceeded, "maximum context length is 10 tokens"));
    let call = |id| Reply::tool_call("t", json!({"id": id}));
    let server = Loopback::start([call(1), call(2), too_long, Reply::text("ok")]).await;
    let keys = "context_overflow = 'drop_oldest_tool_results'\ntools = ['t']";
    Project::with_manifest(agent_on(&server) + keys + &shell_tool("t", "seq 500")).run(&RUN).await.json(0);
    let whole: Vec<bool> = results_sent(&server).iter().map(|result| result.ends_with("500")).collect();
    assert_eq!(whole, [false, true]);
}

#[tokio::test]
async fn a_schema_gives_a_validated_object() {
    let (bad, good) = (|| Reply::text(r#"{"n": "two"}"#), || Reply::text(r#"{"n": 2}"#));
    let server = Loopback::start([bad(), good(), good(), bad(), bad()]).await;
    let project = Project::with_manifest(agent_on(&server));
    project.write("n.json", "\u{feff}{\"type\": \"object\",\r\n\"properties\": {\"n\": {\"type\": \"integer\"}}}");
    let with_schema = async |flags: &[&str]| run(project.command(flags).args(["--schema", "n.json"])).await;
    assert_eq!(with_schema(&RUN).await.json(0)["object"], json!({"n": 2}));
    assert_eq!(with_schema(&RUN[..3]).await.stdout, "{\"n\":2}\n");
    let ran = with_schema(&RUN).await;
    assert_eq!(ran.json(1)["error"]["code"], "InvalidResponse");
    assert_contains(&ran.stderr, &["max_repairs"]);
}

#[tokio::test]
async fn an_unknown_agent_gets_the_nearest_name() {
    let project = Project::with_manifest("[agents.support]\nprovider = 'ollama'\nmodel = 'm'");
    let ran = project.run(&["run", "suport", "go", "--json"]).await;
    assert_contains(&ran.refusal(), &["the nearest is `support`"]);
    assert_eq!(ran.json(2)["status"], "failed");
}
