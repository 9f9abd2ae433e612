use backstay::model::ResultStatus;
use backstay::testing::ScriptedModel;
use backstay::tool::mcp::McpServer;
use backstay::{ErrorCode, Outcome};
use serde_json::{Value, json};

use crate::shell_server::ShellServer;
use crate::support::{agent, assert_has, exists, result, results};

fn named(names: &[&str]) -> ShellServer {
    ShellServer::listing(names.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).collect())
}

fn names(server: &McpServer) -> Vec<String> {
    server.tools().iter().map(|tool| tool.name().to_owned()).collect()
}

#[tokio::test]
async fn every_page_is_read_also_after_an_empty_one() {
    let server = ShellServer::new(
        r#"list() {
          if asks '"cursor":"3"'; then answer '{"tools":[{"name":"b","inputSchema":{}}],"nextCursor":""}'
          elif asks '"cursor":"2"'; then answer '{"tools":[],"nextCursor":"3"}'
          else answer '{"tools":[{"name":"a","inputSchema":{}}],"nextCursor":"2"}'; fi
        }"#,
    );
    assert_eq!(names(&server.connect().await), ["a", "b"]);
}

#[tokio::test]
async fn a_list_without_end_is_refused_and_its_server_ended() {
    let wide = r#"{"name":"a","inputSchema":{},"description":"'$(head -c 1000000 /dev/zero | tr '\0' a)'"}"#;
    for (tools, cursor, problem) in
        [("", "$((id % 2))", "in a loop"), ("", "$id", "over 1000 pages"), (wide, "$id", "over 16 MiB of tools")]
    {
        let server =
            ShellServer::new(&format!(r#"list() {{ answer '{{"tools":[{tools}],"nextCursor":"'{cursor}'"}}'; }}"#));
        let error = server.builder().connect().await.unwrap_err();
        assert_eq!(error.code, ErrorCode::InvalidResponse);
        assert_has(&error.message, problem);
        assert!(!exists(&server.pids()[0]));
    }
}

#[tokio::test]
async fn names_that_providers_reject_are_respelt_and_each_still_reaches_its_own_tool() {
    let (long_a, long_b) = ("x".repeat(70) + "a", "x".repeat(70) + "b");
    let mut theirs = ["files.read", "files_read", "files/read", "git.log", "3d", "größe", &long_a, &long_b];
    let shell = named(&theirs);
    let server = shell.connect().await;
    let ours = names(&server);
    assert_eq!([&ours[1], &ours[3], &ours[4], &ours[5]], ["files_read", "git_log", "_3d", "gr__e"]);
    let calls: Vec<(&str, Value)> = ours.iter().map(|name| (name.as_str(), json!({}))).collect();
    let reached: Vec<String> = results(server.tools(), &calls).await.into_iter().map(|result| result.content).collect();
    assert_eq!(reached, theirs);

    theirs.reverse();
    assert!(names(&named(&theirs).connect().await).iter().rev().eq(&ours));
}

#[tokio::test]
async fn a_clash_between_servers_is_an_error_that_a_prefix_settles() {
    let (a, b) = (ShellServer::new("call() { say a; }"), ShellServer::new("call() { say b; }"));
    let first = a.connect().await.tools();
    let builder = ScriptedModel::new([]).client().agent("model").tools(first.clone());
    assert_has(&builder.tools(b.connect().await.tools()).build().unwrap_err().message, "`act` is there twice");

    let tools = [first, b.builder().prefix("b_").connect().await.unwrap().tools()].concat();
    let both = results(tools, &[("act", json!({})), ("b_act", json!({}))]).await;
    assert_eq!([&both[0].content, &both[1].content], ["a", "b"]);
}

#[tokio::test]
async fn a_bad_entry_costs_only_itself_unless_it_was_asked_for() {
    let shell = ShellServer::listing(json!([
        {"name": "typo", "inputSchema": {"type": "object", "properties": {"a": {"type": "strnig"}}}},
        {"name": "good", "inputSchema": {"type": "object", "required": ["a"]}},
        {"name": "good", "inputSchema": {"type": "object"}},
        {"name": "array", "inputSchema": {"type": "array"}},
        {"name": "text", "inputSchema": "object"},
        {"name": "dangling", "inputSchema": {"properties": {"a": {"$ref": "#/nowhere"}}}},
        {"name": "bare"},
        7,
    ]));
    let server = shell.connect().await;
    assert_eq!(names(&server), ["good", "bare"]);
    let skipped: Vec<&str> = server.skipped().iter().map(|tool| tool.name.as_str()).collect();
    assert_eq!(skipped, ["typo", "good", "array", "text", "dangling", ""]);

    assert_eq!(result(server.tools(), "good", json!({})).await.status, ResultStatus::Failed);
    assert!(shell.heard("tools/call").is_empty());
    assert_eq!(result(server.tools(), "good", json!({"a": 1})).await.content, "good");
    assert_has(&shell.builder().include(["typo"]).connect().await.unwrap_err().message, "strnig");
}

#[tokio::test]
async fn lists_choose_tools_and_a_misspelt_name_is_an_error() {
    let shell = named(&["a", "b", "c"]);
    assert_eq!(
        names(&shell.builder().prefix("x_").include(["a", "b"]).exclude(["b"]).connect().await.unwrap()),
        ["x_a"]
    );
    let new = || shell.builder();
    for builder in [new().include(["d"]), new().exclude(["d"]), new().idempotent(["d"]), new().requires_approval(["d"])]
    {
        let error = builder.connect().await.unwrap_err();
        assert_eq!(error.code, ErrorCode::Configuration);
        assert_has(&error.message, r#"has no tool "d"; its 3 tools include ["a", "b", "c"]"#);
    }
}

#[tokio::test]
async fn a_guarded_tool_waits_for_a_person() {
    let shell = ShellServer::new("");
    for builder in [shell.builder().requires_approval(["act"]), shell.builder().requires_approval_for_all()] {
        let agent = agent(builder.connect().await.unwrap().tools(), &[("act", json!({}))]);
        assert!(matches!(agent.start("go").outcome().await.unwrap(), Outcome::Suspended(_)));
    }
    assert!(shell.heard("tools/call").is_empty());
}

#[tokio::test]
async fn a_server_with_only_the_sessionless_protocol_is_discovered() {
    let server = ShellServer::new(
        r#"greet() { refuse -32601 'no such method'; }
        discover() { answer '{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"}'; }"#,
    );
    assert_eq!(server.act().await.content, "done");
    assert_eq!(
        server.heard("tools/call")[0]["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"],
        "2026-07-28"
    );
}
