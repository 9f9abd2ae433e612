//! Gemini's `generateContent` and `batchEmbedContents`.

use serde_json::{Value, json};

use super::dialect::{Dialect, Events, data, status_of};
use crate::error::{Error, ErrorCode};
use crate::model::FinishReason;
use crate::testing::Reply;
use crate::testing::reply::Piece;

pub(super) struct Gemini;

impl Dialect for Gemini {
    fn whole(&self, reply: &Reply) -> Value {
        if reply.embeddings.is_empty() {
            return last(reply, reply.pieces.iter().map(part).collect());
        }
        json!({"embeddings": reply.embeddings.iter().map(|vector| json!({"values": vector})).collect::<Value>()})
    }

    fn events(&self, reply: &Reply) -> Events {
        let mut events = Events::default();
        let mut delta = |part: Value| {
            let candidate = json!({"index": 0, "content": {"role": "model", "parts": [part]}});
            events.delta(data(&json!({"candidates": [candidate]})));
        };
        for piece in &reply.pieces {
            match piece {
                Piece::Text(deltas) => deltas.iter().for_each(|text| delta(json!({"text": text}))),
                whole => delta(part(whole)),
            }
        }
        events.frame(data(&last(reply, json!([{"text": ""}]))));
        events
    }

    fn error(&self, error: &Error) -> Value {
        let (status, telltale) = match error.code {
            ErrorCode::RateLimited => ("RESOURCE_EXHAUSTED", ""),
            ErrorCode::QuotaExceeded => ("RESOURCE_EXHAUSTED", "limit: 0. "),
            ErrorCode::AuthFailed => ("UNAUTHENTICATED", ""),
            ErrorCode::ContextLengthExceeded => {
                ("INVALID_ARGUMENT", "The input exceeds the maximum number of tokens allowed. ")
            }
            ErrorCode::Timeout => ("DEADLINE_EXCEEDED", ""),
            code if code.is_retryable() => ("UNAVAILABLE", ""),
            _ => ("INVALID_ARGUMENT", ""),
        };
        let message = format!("{telltale}{}", error.message);
        json!({"error": {"code": status_of(error), "status": status, "message": message}})
    }
}

fn part(piece: &Piece) -> Value {
    match piece {
        Piece::Text(deltas) => json!({"text": deltas.concat()}),
        Piece::Reasoning(thought) => json!({"text": thought, "thought": true}),
        Piece::ToolCall { id, name, arguments } => json!({"functionCall": {"id": id, "name": name, "args": arguments}}),
    }
}

fn last(reply: &Reply, parts: Value) -> Value {
    let finish = match reply.finish_reason() {
        FinishReason::Stop | FinishReason::ToolCalls => "STOP",
        FinishReason::Length => "MAX_TOKENS",
        FinishReason::ContentFilter => "SAFETY",
        FinishReason::Failed => "MALFORMED_FUNCTION_CALL",
        FinishReason::Paused => "CONTINUATION",
        FinishReason::Other => "OTHER",
    };
    let usage = reply.usage;
    let visible = usage.output_tokens.map(|all| all.saturating_sub(usage.reasoning_tokens.unwrap_or(0)));
    json!({
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": finish}],
        "usageMetadata": {
            "promptTokenCount": usage.input_tokens,
            "cachedContentTokenCount": usage.cached_tokens,
            "candidatesTokenCount": visible,
            "thoughtsTokenCount": usage.reasoning_tokens,
        },
    })
}
