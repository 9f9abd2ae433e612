//! MCP against the protocol's reference server. `scripts/live/mcp.sh` runs these.
#![cfg(all(unix, feature = "testing", feature = "mcp"))]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

#[path = "../commands/support.rs"]
mod support;

use std::process::Stdio;
use std::time::Duration;

use backstay::model::ResultStatus;
use backstay::tool::mcp::McpServer;
use serde_json::{Value, json};
use support::{PATIENCE, assert_has, ends, exists, result, results, shell, written};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

const SLOW: &str = "trigger-long-running-operation";

/// The server listens on every interface and has no setting for it. This keeps it to loopback and reports its port.
const ON_LOOPBACK: &str = "data:text/javascript,import http from 'node:http'; \
    const listen = http.Server.prototype.listen; \
    http.Server.prototype.listen = function (port) { \
      return listen.call(this, Number(port), '127.0.0.1', () => console.error('port', this.address().port)) }";

fn entry_point() -> String {
    std::env::var("MCP_REFERENCE_SERVER").expect("run scripts/live/mcp.sh")
}

async fn listen(port: &str) -> (Child, String) {
    let mut node = Command::new("node");
    node.args(["--import", ON_LOOPBACK, &entry_point(), "streamableHttp"]).env("PORT", port).kill_on_drop(true);
    let mut child = node.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    loop {
        let line = tokio::time::timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().expect("the server ended");
        if let Some(port) = line.strip_prefix("port ") {
            tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
            return (child, port.to_owned());
        }
    }
}

async fn echoes(server: &McpServer) {
    assert_eq!(result(server.tools(), "echo", json!({"message": "é\n✓"})).await.content, "Echo: é\n✓");
}

async fn exercise(server: &McpServer) {
    assert!(server.skipped().is_empty(), "{:?}", server.skipped());
    let calls = [
        ("get-sum", json!({"a": 2, "b": 40})),
        ("get-structured-content", json!({"location": "Chicago"})),
        ("get-tiny-image", json!({})),
        ("get-resource-links", json!({"count": 1})),
        (SLOW, json!({"duration": 0.2, "steps": 2})),
        ("get-resource-reference", json!({"resourceId": -1})),
    ];
    let all = results(server.tools(), &calls).await;
    assert_has(&all[0].content, "42");
    assert!(serde_json::from_str::<Value>(&all[1].content).unwrap()["temperature"].is_number());
    assert_has(&all[2].content, "[Left out, as it is not text: image, image/png]");
    assert_has(&all[3].content, "[Link: ");
    assert_has(&all[4].content, "completed");
    assert_eq!(all[5].status, ResultStatus::Failed);
    assert_has(&all[5].content, "Invalid resourceId");

    let hurried = server.tools().into_iter().map(|tool| tool.timeout(Duration::from_millis(200))).collect();
    assert_eq!(result(hurried, SLOW, json!({"duration": 600, "steps": 1})).await.status, ResultStatus::Unknown);
    echoes(server).await;
}

/// The server gives no sign that a call has begun, so `kill` is held back for a while.
async fn fails_in_a_call(server: &McpServer, kill: impl Future<Output = ()>) {
    let later = async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        kill.await;
    };
    echoes(server).await;
    let (cut, ()) = tokio::join!(result(server.tools(), SLOW, json!({"duration": 600, "steps": 1})), later);
    assert_eq!(cut.status, ResultStatus::Unknown, "{}", cut.content);
}

#[tokio::test]
#[ignore = "needs the reference server"]
async fn over_stdio() {
    let folder = tempfile::tempdir().unwrap();
    let command = shell(r#"echo $$ > pid; exec node "$0" stdio"#, folder.path()).args([entry_point()]);
    let server = McpServer::stdio(command.secret_env("PIN", "pin-4711")).connect().await.unwrap();
    exercise(&server).await;
    let variables = result(server.tools(), "get-env", json!({})).await.content;
    assert_has(&variables, r#""PIN": "[redacted]""#);
    assert!(!variables.contains("MCP_REFERENCE_SERVER"));

    let first = written(folder.path(), "pid").await;
    fails_in_a_call(&server, async {
        Command::new("sh").args(["-c", "kill -9 $0", &first]).status().await.unwrap();
    })
    .await;
    ends(&first).await;
    echoes(&server).await;
    server.close().await;
    let second = written(folder.path(), "pid").await;
    assert!(second != first && !exists(&second));
}

#[tokio::test]
#[ignore = "needs the reference server"]
async fn over_http() {
    let (mut node, port) = listen("0").await;
    let server = McpServer::http(format!("http://127.0.0.1:{port}/mcp")).connect().await.unwrap();
    exercise(&server).await;

    fails_in_a_call(&server, async { node.kill().await.unwrap() }).await;
    let (mut node, _) = listen(&port).await;
    echoes(&server).await;

    // A restart between calls loses the session, and must cost no call.
    node.kill().await.unwrap();
    let _node = listen(&port).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    echoes(&server).await;
    server.close().await;
}
