//! Replies that are cut, taken back or repeated in part: none may look whole, or run a tool twice.

use Protocol::{ChatCompletions as Chat, Gemini, Messages, Responses};
use serde_json::json;

use super::*;
use crate::{ChatRequest, ErrorCode, FinishReason};

fn start(index: u8, block: Value) -> Value {
    json!({"type": "content_block_start", "index": index, "content_block": block})
}

fn input(index: u8, text: &str) -> Value {
    json!({"type": "content_block_delta", "index": index, "delta": {"type": "input_json_delta", "partial_json": text}})
}

fn tool_use(id: &str, input: Value) -> Value {
    json!({"type": "tool_use", "id": id, "name": "refund", "input": input})
}

fn claude(events: &[Value], stop_reason: &str) -> ChatResponse {
    let end =
        [json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}}), json!({"type": "message_stop"})];
    streamed(Messages, &[events, &end].concat()).unwrap()
}

fn calls(response: &ChatResponse) -> Vec<String> {
    response.tool_calls.iter().map(|call| format!("{} {} {}", call.id, call.name, call.arguments)).collect()
}

#[test]
fn a_model_that_declined_has_its_calls_and_signatures_taken_back() {
    let search = |id| json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": {}});
    let blocks = [
        json!({"type": "thinking", "thinking": "hmm", "signature": "s"}),
        search("answered"),
        json!({"type": "web_search_tool_result", "tool_use_id": "answered", "content": []}),
        json!({"type": "text", "text": "Sure."}),
        search("open"),
        tool_use("declined", json!({"order": 1})),
        json!({"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}),
        tool_use("served", json!({"order": 1})),
    ];
    let events: Vec<_> = (0..).zip(blocks.clone()).map(|(index, block)| start(index, block)).collect();
    let response = claude(&events, "tool_use");
    assert_eq!(calls(&response), [r#"served refund {"order":1}"#]);
    let result = super::requests::result("served");
    let sent = body(&codec(Messages), ChatRequest::builder(MODEL).user("q").messages([response.message, result]));
    assert_eq!(sent.unwrap()["messages"][1]["content"], json!([1, 2, 3, 6, 7].map(|at| &blocks[at])));
}

#[test]
fn a_block_that_stops_as_incomplete_is_left_out() {
    let stop = |incomplete| json!({"type": "content_block_stop", "index": 0, "incomplete": incomplete});
    let ended = |incomplete| claude(&[start(0, tool_use("a", json!({}))), stop(incomplete)], "pause_turn");
    assert_eq!((ended(true).finish_reason, ended(true).message.parts().len()), (FinishReason::Paused, 0));
    assert_eq!(calls(&ended(false)), ["a refund {}"]);
}

#[test]
fn the_servers_time_limit_cuts_a_call() {
    let response = claude(&[start(0, tool_use("a", json!({})))], "server_timeout");
    assert_eq!((response.finish_reason, response.tool_calls.len()), (FinishReason::Length, 0));
}

#[test]
fn input_deltas_replace_what_the_block_began_with() {
    let begun = start(0, tool_use("a", json!({"n": 1})));
    let response = claude(&[begun.clone(), input(0, r#"{"n""#), input(0, ":2}")], "tool_use");
    assert_eq!(calls(&response), [r#"a refund {"n":2}"#]);
    assert_eq!(calls(&claude(&[begun, input(0, "")], "tool_use")), [r#"a refund {"n":1}"#]);
}

#[test]
fn withheld_thinking_is_progress() {
    let delta = json!({"type": "thinking_delta", "thinking": "", "estimated_tokens": 50});
    let mut decoder = StreamDecoder::new(codec(Messages), MODEL.into());
    decoder.feed(&mut sse(&[json!({"type": "content_block_delta", "index": 0, "delta": delta})]).as_bytes());
    assert!(matches!(decoder.next_event(), Some(Ok(ProviderEvent::Progress))));
}

#[test]
fn the_tokens_of_a_compaction_are_counted() {
    let iterations = json!([
        {"type": "compaction", "input_tokens": 1000, "output_tokens": 200, "cache_read_input_tokens": 50},
        {"type": "message", "input_tokens": 30, "output_tokens": 4},
    ]);
    let usage = json!({"input_tokens": 30, "output_tokens": 4, "iterations": iterations});
    let usage = whole(Messages, json!({"content": [], "stop_reason": "end_turn", "usage": usage})).unwrap().usage;
    assert_eq!([usage.input_tokens, usage.output_tokens, usage.cached_tokens], [1080, 204, 50].map(Some));
}

#[test]
fn gemini_pauses_with_the_token_of_an_earlier_chunk() {
    let text =
        |text, token| json!({"candidates": [{"content": {"parts": [{"text": text}]}, "continuationToken": token}]});
    let end = json!({"candidates": [{"finishReason": "CONTINUATION"}]});
    let response = streamed(Gemini, &[text("a", "t1"), text("b", "t2"), end]).unwrap();
    assert_eq!((response.finish_reason, response.output_text.as_str()), (FinishReason::Paused, "ab"));
    let sent = body(&codec(Gemini), ChatRequest::builder(MODEL).user("q").message(response.message)).unwrap();
    assert_eq!(sent["continuationToken"], "t2");
}

#[test]
fn an_unspecified_block_reason_blocks_nothing() {
    let candidate = json!({"content": {"parts": [{"text": "a"}]}, "finishReason": "STOP"});
    let reply = json!({"candidates": [candidate], "promptFeedback": {"blockReason": "BLOCKED_REASON_UNSPECIFIED"}});
    assert_eq!(whole(Gemini, reply).unwrap().finish_reason, FinishReason::Stop);
}

#[test]
fn a_responses_call_that_is_sent_twice_counts_once() {
    let event = |kind: &str, index: u8, arguments| {
        let item = json!({"type": "function_call", "call_id": "c", "name": "f", "arguments": arguments});
        json!({"type": format!("response.output_item.{kind}"), "output_index": index, "item": item})
    };
    let end = || json!({"type": "response.completed", "response": {"output": []}});
    let (added, done) = (|| event("added", 0, ""), |index| event("done", index, r#"{"a":1}"#));
    assert_eq!(calls(&streamed(Responses, &[added(), added(), done(0), done(0), end()]).unwrap()), [r#"c f {"a":1}"#]);
    assert_eq!(streamed(Responses, &[done(0), done(1), end()]).unwrap().tool_calls.len(), 2);
}

#[test]
fn a_completed_response_hides_no_cut_call() {
    let call = json!({"type": "function_call", "call_id": "c", "name": "f", "arguments": "", "status": "incomplete"});
    let response = whole(Responses, json!({"status": "completed", "output": [call]})).unwrap();
    assert_eq!((response.finish_reason, response.tool_calls.len()), (FinishReason::Length, 0));
}

#[test]
fn a_failed_response_is_retried_only_if_that_can_help() {
    let failed = |code| {
        let response = json!({"error": {"code": code, "message": "m"}});
        streamed(Responses, &[json!({"type": "response.failed", "response": response})]).unwrap_err().retryable
    };
    let lasting = ["image_too_small", "empty_image_file", "unsupported_image_media_type", "data_residency_mismatch"];
    assert_eq!(lasting.map(failed), [false; 4]);
    assert_eq!(["server_error", "vector_store_timeout"].map(failed), [true; 2]);
    let beside = json!({"type": "response.failed", "error": {"code": "insufficient_quota"}});
    assert_eq!(streamed(Responses, &[beside]).unwrap_err().code, ErrorCode::QuotaExceeded);
}

#[test]
fn a_chat_call_stays_one_when_its_name_or_its_arguments_come_late() {
    let joined = |fragments: [(&str, &str, &str); 2]| {
        let events = fragments.map(|(id, name, arguments)| {
            let call = json!({"index": 0, "id": id, "function": {"name": name, "arguments": arguments}});
            json!({"choices": [{"delta": {"tool_calls": [call]}}]})
        });
        calls(&streamed(Chat, &[&events[..], &[json!("[DONE]")]].concat()).unwrap())
    };
    let (arguments, one) = (r#"{"a":1}"#, [r#"x refund {"a":1}"#]);
    assert_eq!(joined([("x", "re", ""), ("", "fund", arguments)]), one);
    assert_eq!(joined([("x", "refund", ""), ("", "refund", arguments)]), one);
    assert_eq!(joined([("x", "refund", "{}"), ("x", "refund", arguments)]), one);
    assert_eq!(joined([("x", "refund", "{}"), ("", "", arguments)]), one);
    assert_eq!(joined([("x", "list", "{}"), ("y", "refund", arguments)]), ["x list {}", r#"y refund {"a":1}"#]);
}

#[test]
fn chat_endings_that_only_look_like_one() {
    let chunk = |finish, native| json!({"choices": [{"delta": {"content": "a"}, "finish_reason": finish, "native_finish_reason": native}]});
    assert_eq!(streamed(Chat, &[chunk("null", "")]).unwrap_err().code, ErrorCode::StreamProtocol);
    assert_eq!(
        streamed(Chat, &[chunk("stop", "MALFORMED_FUNCTION_CALL")]).unwrap().finish_reason,
        FinishReason::Failed
    );
}
