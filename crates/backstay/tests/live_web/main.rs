//! The chat stream, read by the AI SDK's own client. `scripts/live/web.sh` runs these.
#![cfg(all(feature = "testing", feature = "web"))]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

#[path = "../web/app.rs"]
#[allow(dead_code)]
mod app;

use std::time::Duration;

use app::{PATIENCE, events, find_order, refund, serve};
use backstay::testing::{Loopback, Reply, ScriptedModel};
use backstay::web::Chat;
use backstay::{Agent, Client, Store};
use serde_json::{Value, json};

/// Has `package` do `actions` as a user who may approve. For each, gives the status, the error, the messages, every
/// text that was on the screen, and the history that the server has.
async fn chat(package: &str, client: Client, options: impl FnOnce(Agent) -> Chat, actions: Value) -> Vec<Value> {
    let store = Store::in_memory().unwrap();
    let agent = client.agent("m").name("shop").tool(find_order()).tool(refund()).store(store.clone()).build().unwrap();
    let url = serve(events(&store).chat(options(agent))).await + "/chat/shop";
    let script = std::env::var("AI_SDK_CLIENT").expect("run scripts/live/web.sh");
    let mut node = tokio::process::Command::new("node");
    let output = node.args([&script, package, &url, &actions.to_string()]).kill_on_drop(true).output();
    let output = tokio::time::timeout(PATIENCE, output).await.unwrap().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The parts of the last message, each as a line.
fn parts(messages: &Value) -> Vec<String> {
    let line = |part: &Value| {
        let fields = ["type", "state", "text", "input", "output", "errorText"].iter().filter_map(|name| part.get(name));
        fields
            .map(|field| field.as_str().map_or_else(|| field.to_string(), str::to_owned))
            .collect::<Vec<_>>()
            .join(" ")
    };
    messages.as_array().unwrap().last().unwrap()["parts"].as_array().unwrap().iter().map(line).collect()
}

/// The page shows this, and would show the same after a reload.
#[track_caller]
fn assert_shows(state: &Value, expected: &[&str]) {
    assert_eq!((&state["status"], &state["error"]), (&json!("ready"), &Value::Null));
    assert_eq!(parts(&state["messages"]), expected);
    assert_eq!(parts(&state["history"]), expected);
    let ids = |name: &str| state[name].as_array().unwrap().iter().map(|it| it["id"].clone()).collect::<Vec<_>>();
    assert_eq!(ids("messages"), ids("history"));
}

#[tokio::test]
#[ignore = "needs Node.js and the ai package"]
async fn text_reasoning_and_tools_come_to_the_right_message() {
    for package in ["ai", "ai-6"] {
        let calls = Reply::reasoning("Look first.").and_text("One moment.");
        let model = ScriptedModel::new([
            calls.and_tool_call_with_id("same", "find_order", json!({"id": 7})),
            Reply::empty().and_tool_call_with_id("same", "find_order", json!({"id": 8})),
            Reply::text("Order 7 was <b>$42</b> ✓\n\ndata: [DONE]"),
        ]);
        let states = chat(package, model.client(), Chat::new, json!([{ "say": "Find 7 and 8" }])).await;
        assert_shows(
            &states[0],
            &[
                "step-start",
                "reasoning done Look first.",
                "text done One moment.",
                r#"tool-find_order output-available {"id":7} {"cents":4200}"#,
                "step-start",
                r#"tool-find_order output-error {"id":8} ToolExecutionFailed: The tool did not succeed."#,
                "step-start",
                "text done Order 7 was <b>$42</b> ✓\n\ndata: [DONE]",
            ],
        );
    }
}

#[tokio::test]
#[ignore = "needs Node.js and the ai package"]
async fn a_failover_in_mid_answer_leaves_only_the_second_answer() {
    for (package, options) in [("ai", Chat::new as fn(_) -> _), ("ai-6", |agent| Chat::new(agent).whole_steps())] {
        // The silence that ends the attempt is also the time in which the page shows its text.
        let first =
            Loopback::start([Reply::tool_call("find_order", json!({"id": 7})), Reply::deltas(["It was $9"]).stall()])
                .await;
        let second = Loopback::start([Reply::text("It was $42.")]).await;
        let client = first.builder("openai").timeout(Duration::from_secs(3));
        let client = client.fallback(second.builder("anthropic").build().unwrap(), "other").build().unwrap();
        let state = chat(package, client, options, json!([{ "say": "How much?" }])).await.remove(0);
        let tool = r#"tool-find_order output-available {"id":7} {"cents":4200}"#;
        assert_shows(&state, &["step-start", tool, "step-start", "text done It was $42."]);
        assert_eq!(state["shown"].as_array().unwrap().contains(&json!("It was $9")), package == "ai");
    }
}

#[tokio::test]
#[ignore = "needs Node.js and the ai package"]
async fn half_an_answer_is_an_error_and_regenerate_finishes_the_turn() {
    let half = Reply::text("It was").finish(backstay::FinishReason::Length);
    let model =
        ScriptedModel::new([Reply::tool_call("find_order", json!({"id": 7})), half, Reply::text("It was $42.")]);
    let states = chat("ai", model.client(), Chat::new, json!([{ "say": "How much?" }, { "regenerate": true }])).await;
    assert_eq!(states[0]["status"], "error");
    assert_eq!(states[0]["error"], "InvalidResponse: The model did not give a whole, usable answer.");
    let tool = r#"tool-find_order output-available {"id":7} {"cents":4200}"#;
    assert_shows(&states[1], &["step-start", tool, "step-start", "text done It was $42."]);
}

#[tokio::test]
#[ignore = "needs Node.js and the ai package"]
async fn the_sdks_approvals_decide_calls() {
    for package in ["ai", "ai-6"] {
        let both = Reply::tool_call("refund", json!({"id": 7})).and_tool_call("refund", json!({"id": 8}));
        let model = ScriptedModel::new([both, Reply::text("Only 7.")]);
        let actions = json!([{ "say": "Refund both" }, { "approve": [true, false] }]);
        let states = chat(package, model.client(), Chat::new, actions).await;
        let asked = [r#"tool-refund approval-requested {"id":7}"#, r#"tool-refund approval-requested {"id":8}"#];
        assert_shows(&states[0], &["step-start", asked[0], asked[1]]);
        let decided = [r#"tool-refund output-available {"id":7} refunded"#, r#"tool-refund output-denied {"id":8}"#];
        assert_shows(&states[1], &["step-start", decided[0], decided[1], "step-start", "text done Only 7."]);
    }
}

#[tokio::test]
#[ignore = "needs Node.js and the ai package"]
async fn a_file_reaches_the_model_and_the_history() {
    let model = ScriptedModel::new([Reply::text("A dot.")]);
    let file =
        json!({ "type": "file", "mediaType": "image/png", "url": "data:image/png;base64,AAEC", "filename": "a.png" });
    let states = chat("ai", model.client(), Chat::new, json!([{ "say": "What is it?", "files": [file] }])).await;
    assert_eq!(states[0]["history"][0]["parts"], states[0]["messages"][0]["parts"]);
    let sent = backstay::model::File::bytes("image/png", [0, 1, 2]).named("a.png");
    assert_eq!(model.requests()[0].messages()[0].parts()[0], sent.into());
}
