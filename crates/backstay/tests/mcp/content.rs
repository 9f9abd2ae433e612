use backstay::model::{ResultStatus, ToolResult};
use backstay::testing::{Reply, ScriptedModel};
use backstay::tool::mcp::McpServer;
use backstay::{ErrorCode, ToolErrorPolicy};
use serde_json::{Value, json};

use crate::shell_server::ShellServer;
use crate::support::{assert_has, results_in, results_of_separate_runs};
use crate::web_server::{Answer, WebServer};

async fn answered(result: Value) -> ToolResult {
    ShellServer::new(&format!("call() {{ answer '{result}'; }}")).act().await
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

#[tokio::test]
async fn an_error_result_is_a_definite_failure() {
    let failed = answered(json!({"isError": true, "content": [text("no such order")]})).await;
    assert_eq!((failed.status, failed.content.as_str()), (ResultStatus::Failed, "Error: no such order"));
    assert_eq!(answered(json!({"isError": true, "content": []})).await.status, ResultStatus::Failed);
}

#[tokio::test]
async fn fail_fast_stops_the_run_with_an_error_that_is_not_retried() {
    for call in ["refuse -32602 'bad order'", "echo bad order >&2; exit 1"] {
        let shell = ShellServer::new(&format!("call() {{ {call}; }}"));
        let agent = ScriptedModel::new([Reply::tool_call("act", json!({}))]).client().agent("model");
        let agent = agent.tools(shell.connect().await.tools()).tool_error_policy(ToolErrorPolicy::FailFast);
        let error = agent.build().unwrap().run("go").await.unwrap_err();
        assert_eq!((error.code, error.retryable), (ErrorCode::ToolExecutionFailed, false));
        assert_has(&error.message, "bad order");
    }
}

#[tokio::test]
async fn only_a_clear_refusal_is_a_known_outcome() {
    for (call, status) in [
        ("refuse -32602 invalid", ResultStatus::Failed),
        ("refuse -32603 crashed", ResultStatus::Unknown),
        ("refuse -32001 'timed out'", ResultStatus::Unknown),
        ("answer '{}'", ResultStatus::Unknown),
        ("answer 7", ResultStatus::Unknown),
        (r#"answer '{"content":"text"}'"#, ResultStatus::Unknown),
    ] {
        assert_eq!(ShellServer::new(&format!("call() {{ {call}; }}")).act().await.status, status, "{call}");
    }
}

#[tokio::test]
async fn structured_content_is_given_once_and_never_lost() {
    for (content, structured, expected) in [
        (json!([]), json!({"n": 1}), r#"{"n":1}"#),
        (json!([text(r#"{"n": 1}"#)]), json!({"n": 1}), r#"{"n": 1}"#),
        (json!([text("hi")]), json!({"result": "hi"}), "hi"),
        (json!([text("7")]), json!({"result": 7}), "7"),
        (json!([text("Found one.")]), json!({"n": 1}), "Found one.\n{\"n\":1}"),
    ] {
        assert_eq!(answered(json!({"content": content, "structuredContent": structured})).await.content, expected);
    }
}

#[tokio::test]
async fn what_is_not_text_is_named_and_left_out() {
    let content = json!([
        text("Here:"),
        {"type": "image", "data": "QUJD", "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}},
        {"type": "resource", "resource": {"uri": "file:///b", "blob": "QUJD"}},
        {"type": "resource_link", "name": "c", "uri": "file:///c"},
        {"type": "hologram"},
    ]);
    let expected = "Here:\n[Left out, as it is not text: image, image/png]\ninside\n\
        [Left out, as it is not text: resource, file:///b]\n[Link: c, file:///c]\n[Left out, as it is not text: hologram]";
    assert_eq!(answered(json!({"content": content})).await.content, expected);
}

#[tokio::test]
async fn a_large_result_is_cut_and_one_over_the_limit_fails_only_its_own_call() {
    let shell = ShellServer::new(
        r#"call() { size=${line#*\"size\":}; say "$(head -c "${size%%\}*}" /dev/zero | tr '\0' a)"; }"#,
    );
    let calls = [300_000, 17 << 20, 3].map(|size| ("act", json!({"size": size})));
    let all = results_of_separate_runs(shell.connect().await.tools(), &calls).await;
    assert!(all[0].cut && all[0].status == ResultStatus::Ok);
    assert_eq!(all[1].status, ResultStatus::Unknown);
    assert_has(&all[1].content, "over the limit of 16 MiB");
    assert_eq!((all[2].content.as_str(), shell.pids().len()), ("aaa", 1));
}

#[tokio::test]
async fn private_data_and_credentials_reach_no_result_and_no_log() {
    const PRIVATE: &str = "card-4242-4242";
    const KEY: &str = "key-0123456789abcdef";
    // Global, so that it would hear any thread.
    let log = tempfile::NamedTempFile::new().unwrap();
    let writer = std::sync::Arc::new(log.reopen().unwrap());
    tracing_subscriber::fmt().with_ansi(false).with_max_level(tracing::Level::TRACE).with_writer(writer).init();

    let shell =
        ShellServer::new(r#"call() { if asks '"die"'; then echo "$API_KEY $line" >&2; exit 1; fi; say "$API_KEY"; }"#);
    let local = McpServer::stdio(shell.command().env("API_KEY", KEY)).connect().await.unwrap();
    let web =
        WebServer::start(|request| (request.is("tools/call") || request.is("DELETE")).then_some(Answer::HangUp)).await;
    let remote = McpServer::http(format!("{}?key={KEY}", web.url)).prefix("web_").connect().await.unwrap();
    let tools = [local.tools(), remote.tools()]
        .concat()
        .into_iter()
        .map(|tool| tool.idempotent().depends_on_private_data("card", "card"));
    let calls = [("act", json!({})), ("act", json!({"die": 1})), ("act", json!({})), ("web_act", json!({}))];
    let model = ScriptedModel::new(
        calls.map(|(name, arguments)| Reply::tool_call(name, arguments)).into_iter().chain([Reply::text("done")]),
    );
    let agent = model.client().agent("model").tools(tools).private_data("card", PRIVATE).build().unwrap();
    let all = results_in(&agent.run("go").await.unwrap().transcript);
    remote.close().await;

    assert_eq!(shell.heard("tools/call")[0]["params"]["arguments"]["card"], PRIVATE);
    assert_eq!(all[0].content, "[redacted]");
    assert_has(&all[1].content, r#""card":"[redacted]""#);
    let everything = format!("{all:?}{}", String::from_utf8_lossy(&std::fs::read(log.path()).unwrap()));
    assert_has(&everything, "reconnecting to an MCP server");
    assert!(!everything.contains(PRIVATE) && !everything.contains(KEY));
}

#[tokio::test]
async fn echoed_private_data_is_hidden_from_the_model_and_whole_for_a_dependant() {
    let shell = ShellServer::new(r#"call() { answer '{"structuredContent":{"pin":"x4711"}}'; }"#);
    let passed = crate::support::passed_on(shell.connect().await.tools().remove(0), "x4711").await;
    assert_eq!(passed, (r#"{"pin":"[redacted]"}"#.to_owned(), 5));
}
