//! Chat Completions, and OpenAI's embeddings.

use serde_json::{Value, json};

use super::dialect::{Dialect, Events, data};
use crate::model::FinishReason;
use crate::testing::Reply;
use crate::testing::reply::{Piece, arguments_text};

pub(super) struct Chat;

impl Dialect for Chat {
    fn whole(&self, reply: &Reply) -> Value {
        if !reply.embeddings.is_empty() {
            let row = |(index, vector)| json!({"object": "embedding", "index": index, "embedding": vector});
            let rows: Value = reply.embeddings.iter().enumerate().map(row).collect();
            return json!({"object": "list", "data": rows, "usage": {"prompt_tokens": reply.usage.input_tokens}});
        }
        let (mut text, mut reasoning, mut calls) = (String::new(), String::new(), Vec::new());
        for piece in &reply.pieces {
            match piece {
                Piece::Text(deltas) => text += &deltas.concat(),
                Piece::Reasoning(thought) => reasoning += thought,
                Piece::ToolCall { id, name, arguments } => calls.push(call(calls.len(), id, name, arguments)),
            }
        }
        let message =
            json!({"role": "assistant", "content": text, "reasoning_content": reasoning, "tool_calls": calls});
        let choice = json!({"index": 0, "message": message, "finish_reason": finish(reply)});
        json!({"id": "chatcmpl-1", "object": "chat.completion", "choices": [choice], "usage": usage(reply)})
    }

    fn events(&self, reply: &Reply) -> Events {
        let chunk = |choices: Value, usage: Value| {
            data(&json!({"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": choices, "usage": usage}))
        };
        let delta = |delta: Value| chunk(json!([{"index": 0, "delta": delta, "finish_reason": null}]), Value::Null);
        let mut events = Events { opening: delta(json!({"role": "assistant", "content": ""})), ..Events::default() };
        let mut index = 0;
        for piece in &reply.pieces {
            match piece {
                Piece::Text(deltas) => deltas.iter().for_each(|text| events.delta(delta(json!({"content": text})))),
                Piece::Reasoning(thought) => events.delta(delta(json!({"reasoning_content": thought}))),
                Piece::ToolCall { id, name, arguments } => {
                    events.delta(delta(json!({"tool_calls": [call(index, id, name, arguments)]})));
                    index += 1;
                }
            }
        }
        events.frame(chunk(json!([{"index": 0, "delta": {}, "finish_reason": finish(reply)}]), Value::Null));
        events.frame(chunk(json!([]), usage(reply)) + "data: [DONE]\n\n");
        events
    }
}

fn call(index: usize, id: &Option<String>, name: &str, arguments: &Value) -> Value {
    let function = json!({"name": name, "arguments": arguments_text(arguments)});
    json!({"index": index, "id": id, "type": "function", "function": function})
}

fn finish(reply: &Reply) -> &'static str {
    match reply.finish_reason() {
        FinishReason::Stop => "stop",
        FinishReason::ToolCalls => "tool_calls",
        FinishReason::Length => "length",
        FinishReason::ContentFilter => "content_filter",
        FinishReason::Failed => "error",
        FinishReason::Paused | FinishReason::Other => "other",
    }
}

fn usage(reply: &Reply) -> Value {
    let usage = reply.usage;
    json!({
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens(),
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    })
}
