//! The loopback provider plays each reply as the scripted model does.

use backstay::testing::{Loopback, Reply, ScriptedModel};
use backstay::{ChatResponse, Error, ErrorCode, FinishReason, Result};
use serde_json::json;

use crate::support::*;

fn gist(result: Result<ChatResponse>) -> String {
    match result {
        Ok(ChatResponse { output_text, reasoning_text, tool_calls, finish_reason, usage, .. }) => {
            let calls: Vec<_> = tool_calls.iter().map(|call| (&call.name, &call.arguments)).collect();
            format!("{output_text} {reasoning_text} {calls:?} {finish_reason:?} {:?}", usage.total_tokens())
        }
        Err(error) => {
            let filtered = error.message.contains("filtered");
            format!("{} {:?} {filtered}", error.code, error.retry_after())
        }
    }
}

#[tokio::test]
async fn the_loopback_agrees_with_the_scripted_model_in_every_protocol() {
    let refusal = |code| Reply::error(Error::new(code, "no"));
    let half = || Reply::text("half of it");
    let replies = [
        Reply::reasoning("Let me see.").and_text("Grüße, 世界!"),
        Reply::text("Looking.").and_tool_call("find", json!({"id": 7})).and_tool_call("list", json!({})),
        half().finish(FinishReason::Length),
        half().finish(FinishReason::ContentFilter),
        half().cut(),
        half().garbled(),
        half().reset(),
        half().then_fail(Error::new(ErrorCode::ProviderServerError, "overloaded")),
        Reply::status(400),
        Reply::status(401),
        Reply::status(503),
        refusal(ErrorCode::QuotaExceeded),
        refusal(ErrorCode::ContextLengthExceeded),
        Reply::rate_limited(millis(1500)),
    ];
    for provider in PROTOCOLS {
        for stream in [false, true] {
            let server = Loopback::start(replies.clone()).await;
            let real = server.builder(provider).max_retries(0).build().unwrap();
            let scripted = ScriptedModel::new(replies.clone()).builder().max_retries(0).build().unwrap();
            for reply in &replies {
                let (real, scripted) = (ask(&real, stream).await, ask(&scripted, stream).await);
                assert_eq!(gist(real), gist(scripted), "{provider}, stream: {stream}, {reply:?}");
            }
            assert!(server.requests().iter().all(|request| request.is_streamed() == stream));
        }
    }
}

#[test]
#[should_panic(expected = "unused replies")]
fn an_unused_reply_fails_the_test() {
    drop(ScriptedModel::new([Reply::text("never asked for")]).client());
}

#[tokio::test]
#[should_panic(expected = "1 of 1 requests had no reply")]
async fn a_missing_reply_fails_the_test_even_if_the_error_is_swallowed() {
    let server = Loopback::start([]).await;
    let _ = server.builder("openai").build().unwrap().generate(hello()).await;
}
