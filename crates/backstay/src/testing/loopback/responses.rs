//! OpenAI Responses.

use serde_json::{Value, json};

use super::dialect::{Dialect, Events, named};
use crate::error::Error;
use crate::model::FinishReason;
use crate::testing::Reply;
use crate::testing::reply::{Piece, arguments_text};

pub(super) struct Responses;

impl Dialect for Responses {
    fn whole(&self, reply: &Reply) -> Value {
        let (status, reason) = status(reply);
        let usage = reply.usage;
        json!({
            "id": "resp_1",
            "object": "response",
            "status": status,
            "incomplete_details": reason.map(|reason| json!({"reason": reason})),
            "output": reply.pieces.iter().enumerate().map(|(index, piece)| item(index, piece, true)).collect::<Value>(),
            "usage": {
                "input_tokens": usage.input_tokens,
                "output_tokens": usage.output_tokens,
                "total_tokens": usage.total_tokens(),
                "input_tokens_details": {"cached_tokens": usage.cached_tokens},
                "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
            },
        })
    }

    fn events(&self, reply: &Reply) -> Events {
        let created =
            json!({"response": {"id": "resp_1", "object": "response", "status": "in_progress", "output": []}});
        let mut events = Events { opening: named("response.created", created), ..Events::default() };
        for (index, piece) in reply.pieces.iter().enumerate() {
            let edge = |name, done| named(name, json!({"output_index": index, "item": item(index, piece, done)}));
            events.frame(edge("response.output_item.added", false));
            let (kind, deltas) = match piece {
                Piece::Text(deltas) => ("output_text", deltas.clone()),
                Piece::Reasoning(thought) => ("reasoning_summary_text", vec![thought.clone()]),
                Piece::ToolCall { arguments, .. } => ("function_call_arguments", vec![arguments_text(arguments)]),
            };
            for delta in deltas {
                let id = format!("item_{index}");
                let event = json!({"item_id": id, "output_index": index, "content_index": 0, "summary_index": 0, "delta": delta});
                events.delta(named(&format!("response.{kind}.delta"), event));
            }
            events.frame(edge("response.output_item.done", true));
        }
        events.frame(named(&format!("response.{}", status(reply).0), json!({"response": self.whole(reply)})));
        events
    }

    fn error_event(&self, error: &Error) -> String {
        named("error", self.error(error))
    }
}

fn item(index: usize, piece: &Piece, done: bool) -> Value {
    let (id, status) = (format!("item_{index}"), if done { "completed" } else { "in_progress" });
    let when_done = |part: Value| Value::from_iter(done.then_some(part));
    match piece {
        Piece::Text(deltas) => {
            let content = when_done(json!({"type": "output_text", "text": deltas.concat(), "annotations": []}));
            json!({"id": id, "type": "message", "role": "assistant", "status": status, "content": content})
        }
        Piece::Reasoning(thought) => {
            let summary = when_done(json!({"type": "summary_text", "text": thought}));
            json!({"id": id, "type": "reasoning", "summary": summary, "encrypted_content": done.then_some("c2VhbGVk")})
        }
        Piece::ToolCall { id: call_id, name, arguments } => {
            let text = if done { arguments_text(arguments) } else { String::new() };
            json!({"id": id, "type": "function_call", "status": status, "call_id": call_id, "name": name, "arguments": text})
        }
    }
}

fn status(reply: &Reply) -> (&'static str, Option<&'static str>) {
    match reply.finish_reason() {
        FinishReason::Stop | FinishReason::ToolCalls => ("completed", None),
        FinishReason::Length => ("incomplete", Some("max_output_tokens")),
        FinishReason::ContentFilter => ("incomplete", Some("content_filter")),
        FinishReason::Failed => ("failed", None),
        FinishReason::Paused | FinishReason::Other => ("incomplete", Some("other")),
    }
}
