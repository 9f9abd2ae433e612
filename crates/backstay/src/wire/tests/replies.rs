//! What real servers send that has broken other clients.

use Protocol::{ChatCompletions as Chat, Gemini, Messages, Responses};
use serde_json::json;

use super::*;
use crate::model::{FinishReason, Usage};
use crate::wire::limits;
use crate::{ErrorCode, Message};

fn chunk(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta}]})
}

fn finish(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

/// The calls that these fragments make, as `id name arguments`.
fn calls(fragments: &[Value]) -> Vec<String> {
    let events: Vec<_> =
        fragments.iter().map(|call| chunk(json!({"tool_calls": [call]}))).chain([finish("stop")]).collect();
    let response = streamed(Chat, &events).unwrap();
    assert_eq!(response.finish_reason, FinishReason::ToolCalls);
    let id = |id: &str| if crate::wire::history::is_made_up(id) { "?".to_owned() } else { id.to_owned() };
    response.tool_calls.iter().map(|call| format!("{} {} {}", id(&call.id), call.name, call.arguments)).collect()
}

fn fragment(index: Option<u8>, id: &str, name: &str, arguments: impl Into<Value>) -> Value {
    json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments.into()}})
}

#[test]
fn parallel_calls_never_fuse_and_one_call_never_doubles() {
    let (a, b) = (r#"{"a":1}"#, r#"{"b":2}"#);
    let (zero, one) = (Some(0), Some(1));
    assert_eq!(
        calls(&[fragment(zero, "x", "f", a), fragment(zero, "y", "f", b)]),
        [r#"x f {"a":1}"#, r#"y f {"b":2}"#]
    );
    assert_eq!(calls(&[fragment(None, "", "f", a), fragment(None, "", "f", b)]), [r#"? f {"a":1}"#, r#"? f {"b":2}"#]);
    assert_eq!(calls(&[fragment(zero, "x", "f", a), fragment(one, "x", "f", a)]), [r#"x f {"a":1}"#, r#"? f {"a":1}"#]);
    assert_eq!(calls(&[fragment(zero, "x", "f", a), fragment(zero, "x", "f", a)]), [r#"x f {"a":1}"#]);
    assert_eq!(calls(&[fragment(zero, "x", "f", r#"{"a":"#), fragment(zero, "", "f", "{}}")]), [r#"x f {"a":{}}"#]);
    assert_eq!(calls(&[fragment(zero, "x", "f", r#"{"a""#), fragment(zero, "z", "", ":1}")]), [r#"x f {"a":1}"#]);
    let (start, end) = (r#"{"a""#, ":1}");
    let interleaved = [
        fragment(zero, "x", "f", start),
        fragment(one, "y", "g", start),
        fragment(zero, "", "", end),
        fragment(one, "", "", end),
    ];
    assert_eq!(calls(&interleaved), [r#"x f {"a":1}"#, r#"y g {"a":1}"#]);
}

#[test]
fn arguments_are_read_strictly() {
    assert_eq!(calls(&[fragment(None, "x", "f", "")]), ["x f {}"]);
    assert_eq!(calls(&[fragment(None, "x", "f", json!({"a": 1}))]), [r#"x f {"a":1}"#]);
    assert_eq!(calls(&[fragment(None, "x", "f", r#"{"a":1,"#)]), [r#"x f "{\"a\":1,""#]);
}

#[test]
fn a_cut_that_only_the_upstream_reports_drops_the_call() {
    let message = json!({"tool_calls": [fragment(None, "x", "f", "{")]});
    let choice =
        json!({"message": message, "finish_reason": "tool_calls", "native_finish_reason": "max_output_tokens"});
    let response = whole(Chat, json!({"choices": [choice]})).unwrap();
    assert_eq!((response.finish_reason, response.message.parts().len()), (FinishReason::Length, 0));
    let twice = streamed(Chat, &[chunk(json!({"content": "a"})), finish("length"), finish("stop")]).unwrap();
    assert_eq!(twice.finish_reason, FinishReason::Length);
}

#[test]
fn half_an_answer_is_an_error_that_keeps_the_half_and_its_usage() {
    let start = json!({"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 7}}});
    let delta = json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Half"}});
    for tail in [json!({"type": "ping"}), json!({"type": "message_stop"}), json!("[DONE]")] {
        let error = streamed(Messages, &[start.clone(), delta.clone(), tail]).unwrap_err();
        assert_eq!((error.code, error.context.partial_text.as_deref()), (ErrorCode::StreamProtocol, Some("Half")));
        assert_eq!(error.context.usage.unwrap().input_tokens, Some(7));
    }
}

#[test]
fn empty_choices_and_unknown_values_do_no_harm_and_missing_usage_is_not_zero() {
    let odd = json!({"id": "", "choices": [], "service_tier": "on_demand", "error": null, "usage": null, "new": [{}]});
    let response = streamed(Chat, &[odd, chunk(json!({"content": "Hi", "refusal": ""})), json!("[DONE]")]).unwrap();
    assert_eq!((response.output_text.as_str(), response.finish_reason), ("Hi", FinishReason::Stop));
    assert_eq!(response.usage, Usage::unreported());
}

#[test]
fn nothing_is_not_an_empty_answer() {
    for protocol in PROTOCOLS {
        assert_eq!(whole(protocol, json!({})).unwrap_err().code, ErrorCode::InvalidResponse);
        assert_eq!(streamed(protocol, &[json!("[DONE]")]).unwrap_err().code, ErrorCode::Transport);
        assert_eq!(streamed(protocol, &[json!("{\"a\":"), json!({})]).unwrap_err().code, ErrorCode::StreamProtocol);
        let page = read(protocol, [&b"<html>\n\nSign in</html>"[..]]).1.unwrap_err();
        assert!(page.code == ErrorCode::InvalidResponse && page.message.contains("web page"), "{page}");
    }
}

#[test]
fn a_failed_turn_says_so() {
    let response = whole(Gemini, json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})).unwrap();
    assert_eq!(response.finish_reason, FinishReason::Failed);
    assert_eq!(response.raw_finish_reason.as_deref(), Some("MALFORMED_FUNCTION_CALL"));
    assert_eq!(streamed(Chat, &[finish("tool_calls")]).unwrap().finish_reason, FinishReason::Failed);
    assert_eq!(
        whole(Responses, json!({"status": "queued", "output": []})).unwrap().finish_reason,
        FinishReason::Failed
    );
    let blocked = whole(Gemini, json!({"promptFeedback": {"blockReason": "OTHER"}})).unwrap();
    assert_eq!(blocked.finish_reason, FinishReason::ContentFilter);
}

#[test]
fn gemini_output_after_a_finish_reason_needs_another() {
    let part = |text, finish| json!({"candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": finish}]});
    let events = [part("a", Some("STOP")), part("b", None), part("c", Some("STOP"))];
    assert_eq!(streamed(Gemini, &events).unwrap().output_text, "abc");
    assert_eq!(streamed(Gemini, &events[..2]).unwrap_err().code, ErrorCode::StreamProtocol);
}

#[test]
fn chat_output_after_a_finish_reason_needs_an_ending_and_hides_no_cut() {
    let events = [finish("length"), chunk(json!({"content": "a"})), json!("[DONE]")];
    assert_eq!(streamed(Chat, &events).unwrap().finish_reason, FinishReason::Length);
    assert_eq!(streamed(Chat, &events[..2]).unwrap_err().code, ErrorCode::StreamProtocol);
}

#[test]
fn errors_inside_a_stream_are_classified() {
    let failed =
        json!({"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded", "message": "m"}}});
    let cases = [
        (
            Messages,
            sse(&[json!({"type": "error", "error": {"type": "overloaded_error"}})]),
            ErrorCode::ProviderServerError,
        ),
        (Responses, sse(&[failed]), ErrorCode::RateLimited),
        (
            Responses,
            sse(&[json!({"type": "error", "error": {"type": "insufficient_quota"}})]),
            ErrorCode::QuotaExceeded,
        ),
        (
            Responses,
            sse(&[json!({"type": "error", "code": "context_length_exceeded"})]),
            ErrorCode::ContextLengthExceeded,
        ),
        (
            Chat,
            sse(&[finish("stop"), json!({"error": {"code": 502}}), json!("[DONE]")]),
            ErrorCode::ProviderServerError,
        ),
        (Chat, "error: {\"code\":400,\"message\":\"no\"}\n\ndata: [DONE]\n\n".into(), ErrorCode::InvalidRequest),
        (Gemini, "data: {}\r\n\r\n{\n \"error\": {\"code\": 429}\n}\n".into(), ErrorCode::RateLimited),
    ];
    for (protocol, stream, code) in cases {
        assert_eq!(read(protocol, [stream.as_bytes()]).1.unwrap_err().code, code, "{stream}");
    }
}

#[test]
fn responses_items_count_once_with_or_without_indexes() {
    let call = |arguments| json!({"type": "function_call", "call_id": "c", "name": "f", "arguments": arguments});
    let added = json!({"type": "response.output_item.added", "item": call("")});
    let delta = json!({"type": "response.function_call_arguments.delta", "item_id": "c", "delta": "{\"a\":1}"});
    let done = json!({"type": "response.output_item.done", "item": call("{\"a\":1}")});
    let end = |output| json!({"type": "response.completed", "response": {"output": output}});
    let (full, empty) = (end(json!([call("{\"a\":1}")])), end(json!([])));
    let streams: [&[&Value]; 4] =
        [&[&added, &delta, &done, &full], &[&added, &delta, &done, &empty], &[&added, &full], &[&full]];
    for events in streams {
        let response = streamed(Responses, &events.iter().copied().cloned().collect::<Vec<_>>()).unwrap();
        assert_eq!(json!(response.tool_calls), json!([{"id": "c", "name": "f", "arguments": {"a": 1}}]));
    }
}

#[test]
fn reasoning_details_are_joined_for_their_signature() {
    let piece =
        |key: &str, text| chunk(json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, key: text}]}));
    let events = [
        piece("text", "a"),
        piece("text", "b"),
        piece("signature", "s"),
        chunk(json!({"content": "x"})),
        finish("stop"),
    ];
    let response = streamed(Chat, &events).unwrap();
    assert_eq!(response.reasoning_text, "ab");
    let request = crate::ChatRequest::builder(MODEL).messages([Message::user("q"), response.message]);
    let details = &body(&codec(Chat), request).unwrap()["messages"][1]["reasoning_details"];
    assert_eq!(*details, json!([{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}]));
}

#[test]
fn reasoning_that_is_left_out_of_the_output_count_is_added() {
    let output = |total| {
        let usage = json!({"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": total, "cost": 3,
            "completion_tokens_details": {"reasoning_tokens": 5}});
        let usage = streamed(Chat, &[finish("stop"), json!({"usage": usage})]).unwrap().usage;
        (usage.output_tokens, usage.cost_usd)
    };
    assert_eq!([output(17), output(12)], [(Some(7), None), (Some(2), None)]);
}

#[test]
fn sizes_and_nesting_are_limited() {
    let mebibyte = "x".repeat(1 << 20);
    let endless_line = [&b"data: "[..]].into_iter().chain(std::iter::repeat_n(mebibyte.as_bytes(), 33));
    assert!(read(Chat, endless_line).1.unwrap_err().message.contains("an event is larger than the limit of 32 MiB"));
    let mut reply = crate::wire::reply::Reply::streamed();
    let at = reply.open(crate::wire::reply::Kind::Text).unwrap();
    let accepted = (0..100).take_while(|_| reply.append(at, mebibyte.clone()).is_ok()).count();
    assert_eq!(accepted, (limits::REPLY >> 20) - 1);
    let wide = format!(r#"{{"output":[{{"a":[{}0]}}]}}"#, "0,".repeat(limits::ELEMENTS + 1));
    assert!(codec(Responses).decode(MODEL, wide.as_bytes()).unwrap_err().message.contains("1000000 elements"));
    for protocol in PROTOCOLS {
        let deep = format!("{{\"a\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000));
        assert!(codec(protocol).decode(MODEL, deep.as_bytes()).unwrap_err().message.contains("recursion limit"));
    }
}

#[test]
fn vectors_come_in_the_inputs_order_and_none_may_be_missing() {
    let decode =
        |rows: Value, inputs| codec(Chat).embeddings()?.decode(json!({"data": rows}).to_string().as_bytes(), inputs);
    let rows = json!([{"index": 1, "embedding": "AACAPwAAAEA="}, {"index": 0, "embedding": [0.5, -1]}]);
    assert_eq!(decode(rows.clone(), 2).unwrap().embeddings, [[0.5, -1.0], [1.0, 2.0]]);
    let twice = json!([{"index": 0, "embedding": [1]}, {"index": 0, "embedding": [2]}]);
    for (rows, inputs) in [(rows.clone(), 3), (rows, 1), (twice, 2), (json!([{"embedding": [null]}]), 1)] {
        assert_eq!(decode(rows, inputs).unwrap_err().code, ErrorCode::InvalidResponse);
    }
}
