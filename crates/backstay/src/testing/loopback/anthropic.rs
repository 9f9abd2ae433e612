//! Anthropic Messages.

use serde_json::{Value, json};

use super::dialect::{Dialect, Events, named};
use crate::error::{Error, ErrorCode};
use crate::model::FinishReason;
use crate::testing::Reply;
use crate::testing::reply::{Piece, arguments_text};

const SIGNATURE: &str = "c2lnbmVk";

pub(super) struct Anthropic;

impl Dialect for Anthropic {
    fn whole(&self, reply: &Reply) -> Value {
        let block = |piece: &Piece| match piece {
            Piece::Text(deltas) => json!({"type": "text", "text": deltas.concat()}),
            Piece::Reasoning(thought) => json!({"type": "thinking", "thinking": thought, "signature": SIGNATURE}),
            Piece::ToolCall { id, name, arguments } => {
                json!({"type": "tool_use", "id": id, "name": name, "input": arguments})
            }
        };
        message(reply.pieces.iter().map(block).collect(), Some(finish(reply)), usage(reply, reply.usage.output_tokens))
    }

    fn events(&self, reply: &Reply) -> Events {
        let start = json!({"message": message(json!([]), None, usage(reply, None))});
        let mut events = Events { opening: named("message_start", start), ..Events::default() };
        for (index, piece) in reply.pieces.iter().enumerate() {
            let start = |block: Value| named("content_block_start", json!({"index": index, "content_block": block}));
            let delta = |delta: Value| named("content_block_delta", json!({"index": index, "delta": delta}));
            match piece {
                Piece::Text(deltas) => {
                    events.frame(start(json!({"type": "text", "text": ""})));
                    deltas.iter().for_each(|text| events.delta(delta(json!({"type": "text_delta", "text": text}))));
                }
                Piece::Reasoning(thought) => {
                    events.frame(start(json!({"type": "thinking", "thinking": "", "signature": ""})));
                    events.delta(delta(json!({"type": "thinking_delta", "thinking": thought})));
                    events.frame(delta(json!({"type": "signature_delta", "signature": SIGNATURE})));
                }
                Piece::ToolCall { id, name, arguments } => {
                    events.frame(start(json!({"type": "tool_use", "id": id, "name": name, "input": {}})));
                    events.delta(delta(json!({"type": "input_json_delta", "partial_json": arguments_text(arguments)})));
                }
            }
            events.frame(named("content_block_stop", json!({"index": index})));
        }
        let end = json!({"delta": {"stop_reason": finish(reply)}, "usage": usage(reply, reply.usage.output_tokens)});
        events.frame(named("message_delta", end) + &named("message_stop", json!({})));
        events
    }

    fn error(&self, error: &Error) -> Value {
        let (kind, telltale) = match error.code {
            ErrorCode::RateLimited => ("rate_limit_error", ""),
            ErrorCode::QuotaExceeded => ("billing_error", ""),
            ErrorCode::AuthFailed => ("authentication_error", ""),
            ErrorCode::ContextLengthExceeded => ("invalid_request_error", "prompt is too long: "),
            ErrorCode::Timeout => ("timeout_error", ""),
            code if code.is_retryable() => ("overloaded_error", ""),
            _ => ("invalid_request_error", ""),
        };
        json!({"type": "error", "error": {"type": kind, "message": format!("{telltale}{}", error.message)}})
    }

    fn error_event(&self, error: &Error) -> String {
        named("error", self.error(error))
    }

    fn keep_alive(&self) -> &'static str {
        "event: ping\ndata: {\"type\": \"ping\"}\n\n"
    }
}

fn message(content: Value, stop: Option<&str>, usage: Value) -> Value {
    json!({"id": "msg_1", "type": "message", "role": "assistant", "content": content, "stop_reason": stop, "usage": usage})
}

fn finish(reply: &Reply) -> &'static str {
    match reply.finish_reason() {
        FinishReason::Stop => "end_turn",
        FinishReason::ToolCalls => "tool_use",
        FinishReason::Length => "max_tokens",
        FinishReason::ContentFilter => "refusal",
        FinishReason::Paused => "pause_turn",
        FinishReason::Failed => "schema_enforcement_failed",
        FinishReason::Other => "other",
    }
}

fn usage(reply: &Reply, output_tokens: Option<u64>) -> Value {
    let usage = reply.usage;
    let cached = usage.cached_tokens.unwrap_or(0).saturating_add(usage.cache_write_tokens.unwrap_or(0));
    json!({
        "input_tokens": usage.input_tokens.map(|all| all.saturating_sub(cached)),
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "output_tokens": output_tokens,
    })
}
