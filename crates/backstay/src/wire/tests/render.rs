//! Writes one answer the way each provider does, whole and streamed.

use serde_json::{Value, json};

use crate::wire::Protocol;

#[derive(Clone, Debug)]
pub(super) struct Answer {
    pub(super) reasoning: Vec<String>,
    pub(super) text: Vec<String>,
    /// The arguments of each call to the tool `f`.
    pub(super) calls: Vec<Value>,
    pub(super) cut: bool,
}

pub(super) struct Rendered {
    pub(super) whole: Value,
    pub(super) events: Vec<Value>,
    /// The event from which the answer is known to be whole.
    pub(super) completes_at: usize,
}

fn halves(arguments: &Value) -> [String; 2] {
    let text = arguments.to_string();
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first.into(), second.into()]
}

impl Answer {
    pub(super) fn render(&self, protocol: Protocol) -> Rendered {
        match protocol {
            Protocol::ChatCompletions => self.chat(),
            Protocol::Responses => self.responses(),
            Protocol::Messages => self.messages(),
            Protocol::Gemini => self.gemini(),
        }
    }

    fn ending<'a>(&self, cut: &'a str, calls: &'a str, stop: &'a str) -> &'a str {
        match (self.cut, self.calls.is_empty()) {
            (true, _) => cut,
            (false, false) => calls,
            (false, true) => stop,
        }
    }

    fn chat(&self) -> Rendered {
        let chunk = |delta| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]});
        let call =
            |at, text: &str| json!({"index": at, "id": format!("c{at}"), "function": {"name": "f", "arguments": text}});
        let mut events = vec![chunk(json!({"role": "assistant", "content": ""}))];
        events.extend(self.reasoning.iter().map(|piece| chunk(json!({"reasoning_content": piece}))));
        events.extend(self.text.iter().map(|piece| chunk(json!({"content": piece}))));
        for (at, [first, second]) in self.calls.iter().map(halves).enumerate() {
            events.push(chunk(json!({"tool_calls": [call(at, &first)]})));
            events.push(chunk(json!({"tool_calls": [{"index": at, "function": {"arguments": second}}]})));
        }
        let (finish, usage) =
            (self.ending("length", "tool_calls", "stop"), json!({"prompt_tokens": 5, "completion_tokens": 9}));
        let completes_at = events.len();
        events.push(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}));
        events.extend([json!({"choices": [], "usage": usage}), json!("[DONE]")]);
        let calls: Vec<_> = self.calls.iter().enumerate().map(|(at, all)| call(at, &all.to_string())).collect();
        let message =
            json!({"content": self.text.concat(), "reasoning_content": self.reasoning.concat(), "tool_calls": calls});
        Rendered {
            whole: json!({"choices": [{"message": message, "finish_reason": finish}], "usage": usage}),
            events,
            completes_at,
        }
    }

    fn responses(&self) -> Rendered {
        let summary = [json!({"type": "summary_text", "text": self.reasoning.concat()})];
        let content = [json!({"type": "output_text", "text": self.text.concat(), "annotations": []})];
        let reasoning = json!({"type": "reasoning", "id": "rs", "summary": summary, "encrypted_content": "sealed"});
        let mut items = vec![
            (reasoning, "reasoning_summary_text", self.reasoning.clone()),
            (
                json!({"type": "message", "id": "msg", "role": "assistant", "content": content}),
                "output_text",
                self.text.clone(),
            ),
        ];
        for (at, all) in self.calls.iter().enumerate() {
            let (id, call_id, text) = (format!("fc{at}"), format!("c{at}"), all.to_string());
            let call = json!({"type": "function_call", "id": id, "call_id": call_id, "name": "f", "arguments": text});
            items.push((call, "function_call_arguments", halves(all).into()));
        }
        let mut events = vec![json!({"type": "response.created", "response": {"status": "in_progress", "output": []}})];
        for (at, (item, kind, pieces)) in items.iter().enumerate() {
            let added =
                json!({"type": item["type"], "id": item["id"], "call_id": item["call_id"], "name": item["name"]});
            events.push(json!({"type": "response.output_item.added", "output_index": at, "item": added}));
            let kind = format!("response.{kind}.delta");
            events.extend(pieces.iter().map(|piece| json!({"type": kind, "output_index": at, "delta": piece})));
            events.push(json!({"type": "response.output_item.done", "output_index": at, "item": item}));
        }
        let status = self.ending("incomplete", "completed", "completed");
        let whole = json!({
            "status": status,
            "error": null,
            "incomplete_details": self.cut.then(|| json!({"reason": "max_output_tokens"})),
            "output": items.iter().map(|(item, ..)| item).collect::<Vec<_>>(),
            "usage": {"input_tokens": 5, "output_tokens": 9},
        });
        events.push(json!({"type": format!("response.{status}"), "response": whole}));
        Rendered { whole, completes_at: events.len() - 1, events }
    }

    fn messages(&self) -> Rendered {
        let deltas = |kind: &str, key: &str, pieces: &[String]| -> Vec<Value> {
            pieces.iter().map(|piece| json!({"type": kind, key: piece})).collect()
        };
        let mut thinking = deltas("thinking_delta", "thinking", &self.reasoning);
        thinking.push(json!({"type": "signature_delta", "signature": "sealed"}));
        let mut blocks = vec![
            (
                json!({"type": "thinking", "thinking": self.reasoning.concat(), "signature": "sealed"}),
                json!({"type": "thinking", "thinking": "", "signature": ""}),
                thinking,
            ),
            (
                json!({"type": "text", "text": self.text.concat()}),
                json!({"type": "text", "text": ""}),
                deltas("text_delta", "text", &self.text),
            ),
        ];
        for (at, all) in self.calls.iter().enumerate() {
            let call = |input| json!({"type": "tool_use", "id": format!("c{at}"), "name": "f", "input": input});
            blocks.push((call(all.clone()), call(json!({})), deltas("input_json_delta", "partial_json", &halves(all))));
        }
        let usage = |output| json!({"input_tokens": 2, "cache_read_input_tokens": 3, "output_tokens": output});
        let mut events = vec![json!({"type": "message_start", "message": {"content": [], "usage": usage(1)}})];
        for (at, (_, start, deltas)) in blocks.iter().enumerate() {
            events.push(json!({"type": "content_block_start", "index": at, "content_block": start}));
            events
                .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": at, "delta": delta})));
            events.extend([json!({"type": "content_block_stop", "index": at}), json!({"type": "ping"})]);
        }
        let stop = self.ending("max_tokens", "tool_use", "end_turn");
        events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage(9)}));
        events.push(json!({"type": "message_stop"}));
        let content: Vec<_> = blocks.iter().map(|(block, ..)| block).collect();
        Rendered {
            whole: json!({"content": content, "stop_reason": stop, "usage": usage(9)}),
            completes_at: events.len() - 1,
            events,
        }
    }

    fn gemini(&self) -> Rendered {
        let parts = |reasoning: &[String], text: &[String]| -> Vec<Value> {
            let calls = self.calls.iter().enumerate().map(|(at, all)| {
                json!({"functionCall": {"id": format!("c{at}"), "name": "f", "args": all}, "thoughtSignature": "sealed"})
            });
            let thoughts = reasoning.iter().map(|piece| json!({"text": piece, "thought": true}));
            thoughts.chain(text.iter().map(|piece| json!({"text": piece}))).chain(calls).collect()
        };
        let last = |parts: Vec<Value>| {
            let candidate =
                json!({"content": {"parts": parts}, "finishReason": self.ending("MAX_TOKENS", "STOP", "STOP")});
            let usage = json!({"promptTokenCount": 5, "candidatesTokenCount": 6, "thoughtsTokenCount": 3});
            json!({"candidates": [candidate], "usageMetadata": usage})
        };
        let chunk = |part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
        let mut events: Vec<_> = parts(&self.reasoning, &self.text).into_iter().map(chunk).collect();
        events.push(last(vec![json!({"text": ""})]));
        Rendered {
            whole: last(parts(&[self.reasoning.concat()], &[self.text.concat()])),
            completes_at: events.len() - 1,
            events,
        }
    }
}
