use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstay::model::ResultStatus;
use backstay::tool::mcp::McpServer;
use backstay::{CancellationToken, ErrorCode};
use serde_json::json;

use crate::support::{agent, assert_has, result, results_of_separate_runs, until};
use crate::web_server::{Answer, Request, WebServer};

const EVENTS: &str = "text/event-stream";

async fn connect(web: &WebServer) -> McpServer {
    McpServer::http(&web.url).connect().await.unwrap()
}

#[tokio::test]
async fn every_request_has_the_headers_and_close_ends_the_session() {
    let web = WebServer::start(|_| None).await;
    let server = McpServer::http(&web.url).bearer_token("abc\n").header("X-Team", "blue").connect().await.unwrap();
    assert_eq!(result(server.tools(), "act", json!({})).await.content, "done");
    server.close().await;
    assert_eq!(web.heard("DELETE").len(), 1);
    for request in web.heard("") {
        assert_has(&request.head, "authorization: Bearer abc\r\n");
        assert_has(&request.head, "x-team: blue\r\n");
    }
}

#[tokio::test]
async fn a_failed_call_is_sent_once_and_says_whether_it_may_have_run() {
    use ResultStatus::{Failed, Unknown};
    type Fail = fn(&Request) -> Answer;
    let cases: [(Fail, _, _); 11] = [
        (|_| Answer::HangUp, Unknown, "broke the connection"),
        (|_| Answer::of(200, EVENTS, ": working\n\n"), Unknown, "without an answer"),
        (|_| Answer::of(200, EVENTS, "id: 1\ndata: \n\n"), Unknown, "without an answer"),
        (|_| Answer::of(200, "application/json", "{\"jsonrpc\""), Unknown, "broke the protocol"),
        (|call| Answer::of(200, "application/json", call.say(&"a".repeat(17 << 20))), Unknown, "16 MiB"),
        (|_| Answer::of(200, "text/html", "<html>"), Unknown, "text/html"),
        (|_| Answer::of(504, "text/html", ""), Unknown, "HTTP 504"),
        (|_| Answer::of(503, "text/html", ""), Failed, "HTTP 503"),
        (|_| Answer::of(429, "text/plain", ""), Failed, "HTTP 429"),
        (|_| Answer::of(401, "text/plain", "token expired"), Failed, "HTTP 401: token expired"),
        (|_| Answer::of(404, "text/plain", ""), Failed, "session has expired"),
    ];
    for (fail, status, problem) in cases {
        let web = WebServer::start(move |call| (call.body["params"]["arguments"]["n"] == 1).then(|| fail(call))).await;
        let calls = [("act", json!({"n": 1})), ("act", json!({"n": 2}))];
        let both = results_of_separate_runs(connect(&web).await.tools(), &calls).await;
        assert_has(&both[0].content, problem);
        assert_eq!((both[0].status, both[1].content.as_str()), (status, "done"), "{problem}");
        assert_eq!(web.heard("tools/call").len(), 2, "{problem}");
    }
}

#[tokio::test]
async fn a_broken_stream_is_resumed_without_repeating_the_call() {
    let answer = Mutex::new(String::new());
    let web = WebServer::start(move |request| {
        if request.is("tools/call") {
            *answer.lock().unwrap() = request.say("resumed");
            return Some(Answer::of(200, EVENTS, "id: 7\nretry: 10\ndata: \n\n"));
        }
        let resumes = request.head.contains("last-event-id: 7");
        resumes.then(|| Answer::of(200, EVENTS, format!("data: {}\n\n", answer.lock().unwrap())))
    })
    .await;
    assert_eq!(result(connect(&web).await.tools(), "act", json!({})).await.content, "resumed");
    assert_eq!(web.heard("tools/call").len(), 1);
}

#[tokio::test]
async fn a_session_that_expired_while_idle_costs_no_call() {
    let forgotten = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&forgotten);
    let web = WebServer::start(move |request| {
        flag.fetch_and(!request.is("initialize"), Ordering::SeqCst);
        (flag.load(Ordering::SeqCst) && request.is("POST")).then(|| Answer::of(404, "text/plain", ""))
    })
    .await;
    let server = connect(&web).await;
    forgotten.store(true, Ordering::SeqCst);
    tokio::time::sleep(Duration::from_millis(1100)).await;
    assert_eq!(result(server.tools(), "act", json!({})).await.content, "done");
    assert_eq!((web.heard("initialize").len(), web.heard("tools/call").len()), (2, 1));
}

#[tokio::test]
async fn cancelling_reaches_a_server_that_has_not_answered() {
    let web = WebServer::start(|request| request.is("tools/call").then_some(Answer::Silence)).await;
    let (agent, token) = (agent(connect(&web).await.tools(), &[("act", json!({}))]), CancellationToken::new());
    let run = tokio::spawn(agent.start("go").cancellation_token(token.clone()).into_future());
    until("the call", || !web.heard("tools/call").is_empty()).await;
    token.cancel();
    assert_eq!(run.await.unwrap().unwrap_err().code, ErrorCode::Cancelled);
    until("the notice", || !web.heard("notifications/cancelled").is_empty()).await;
    assert_eq!(
        web.heard("notifications/cancelled")[0].body["params"]["requestId"],
        web.heard("tools/call")[0].body["id"]
    );
}

#[tokio::test]
async fn silence_holds_up_neither_connect_nor_close() {
    let web = WebServer::start(|_| Some(Answer::Silence)).await;
    let error = McpServer::http(&web.url).start_timeout(Duration::from_millis(200)).connect().await.unwrap_err();
    assert_eq!(error.code, ErrorCode::Timeout);
    let web = WebServer::start(|request| request.is("DELETE").then_some(Answer::Silence)).await;
    tokio::time::timeout(crate::support::PATIENCE, connect(&web).await.close()).await.unwrap();
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = WebServer::start(|_| None).await;
    let location = format!("location: {}", elsewhere.url);
    let web = WebServer::start(move |_| Some(Answer::Http(307, location.clone(), String::new()))).await;
    let error = McpServer::http(&web.url).header("x-key", "abc").connect().await.unwrap_err();
    assert_eq!((error.code, error.status), (ErrorCode::Configuration, Some(307)));
    assert!(elsewhere.heard("").is_empty());
}

#[tokio::test]
async fn echoed_credentials_appear_nowhere() {
    let builder = |web: &WebServer| {
        let url = format!("{}/hush-in-the-path?key=hush%2Din-the-query", web.url);
        McpServer::http(url).bearer_token("hush-in-the-token").header("x-key", "hush-in-a-header")
    };
    let refusing = WebServer::start(|request| Some(Answer::of(401, "text/plain", &request.head))).await;
    let error = builder(&refusing).connect().await.unwrap_err();
    assert_eq!(error.code, ErrorCode::AuthFailed);
    assert_has(&error.message, "x-key: [redacted]");
    let hanging_up = WebServer::start(|_| Some(Answer::HangUp)).await;
    let broken = builder(&hanging_up).connect().await.unwrap_err();
    let web = WebServer::start(|call| {
        call.is("tools/call").then(|| Answer::of(200, "application/json", call.say(&call.head)))
    })
    .await;
    let server = builder(&web).connect().await.unwrap();
    let echo = result(server.tools(), "act", json!({})).await;
    assert_has(&echo.content, "x-key: [redacted]");
    let all = format!("{error:?} {} {:?} {server:?} {echo:?} {broken:?}", error.to_json(), builder(&web));
    assert!(!all.contains("hush"), "{all}");
}

#[tokio::test]
async fn bad_settings_are_named_without_their_values() {
    let web = WebServer::start(|_| None).await;
    let at = || McpServer::http(&web.url);
    for (builder, problem) in [
        (McpServer::http("hush/mcp"), "URL is not valid"),
        (McpServer::http("hush:9000/mcp"), "must start with http://"),
        (at().header("x-key", "hush\r\nx-more: 1"), "header `x-key` is not valid"),
        (at().header("authorization: hush", ""), "name that is not valid"),
        (at().header("mcp-session-id", "hush"), "which MCP sets"),
        (at().start_timeout(Duration::ZERO), "above zero"),
        (McpServer::stdio(backstay::tool::Command::new("sh")).bearer_token("hush"), "variables, not headers"),
    ] {
        let error = builder.connect().await.unwrap_err();
        assert_eq!(error.code, ErrorCode::Configuration, "{error}");
        assert_has(&error.message, problem);
        assert!(!format!("{error:?}").contains("hush"));
    }
}

#[tokio::test]
async fn a_server_with_only_the_sessionless_protocol_is_discovered() {
    let web = WebServer::start(|request| {
        let refusal = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32022, "message": "wrong version"}});
        let offer = json!({
            "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
            "ttlMs": 0, "cacheScope": "private",
        });
        match request.body["method"].as_str()? {
            "initialize" => Some(Answer::of(400, "application/json", refusal.to_string())),
            "server/discover" => Some(Answer::of(200, "application/json", request.answer(offer))),
            _ => None,
        }
    })
    .await;
    assert_eq!(result(connect(&web).await.tools(), "act", json!({})).await.content, "done");
    assert_has(&web.heard("tools/call")[0].head, "mcp-protocol-version: 2026-07-28");
}

#[tokio::test]
async fn a_short_password_in_the_url_appears_in_no_spelling() {
    let web = WebServer::start(|request| Some(Answer::of(401, "text/plain", format!("hush@1 {}", request.head)))).await;
    let url = format!("{}?password=hush-2", web.url.replace("://", "://ada:hush%401@"));
    let error = McpServer::http(url).connect().await.unwrap_err();
    assert_has(&error.message, "authorization: Basic [redacted]");
    assert!(!error.message.contains("hush"), "{error}");
}

#[tokio::test]
async fn the_configs_connect_timeout_ends_a_silent_handshake() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = backstay::policy::Config::default().connect_timeout(Duration::from_millis(50));
    // Under the default connect_timeout, start_timeout would come first.
    let server = McpServer::http(format!("https://{}", silent.local_addr().unwrap()));
    let error = server.config(config).start_timeout(Duration::from_secs(9)).connect().await.unwrap_err();
    assert_has(&error.message, "cannot be reached");
}

#[tokio::test]
async fn a_call_carries_its_run_and_a_key_that_a_repeat_keeps() {
    let is_first = AtomicBool::new(true);
    let fail_once = move |call: &Request| call.is("tools/call") && is_first.swap(false, Ordering::SeqCst);
    let web = WebServer::start(move |call| fail_once(call).then_some(Answer::HangUp)).await;
    let server = McpServer::http(&web.url).idempotent(["act"]).connect().await.unwrap();
    let calls = [1, 1, 2].map(|order| ("act", json!({"order": order})));
    agent(server.tools(), &calls).start("go").id("night").await.unwrap();
    let sent = |key: &str| {
        web.heard("tools/call").iter().map(|call| call.body["params"]["_meta"][key].clone()).collect::<Vec<_>>()
    };
    assert_eq!(sent("backstay/idempotency-key"), ["night:1:0", "night:1:0", "night:3:0"]);
    assert_eq!(sent("backstay/run-id"), ["night"; 3]);
}
