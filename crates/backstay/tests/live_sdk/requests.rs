use backstay::call::{ChatRequestBuilder, PromptCache, ReasoningEffort, ToolChoice};
use backstay::model::{File, Part, ResultStatus, Role, ToolResult, ToolSpec};
use backstay::{ChatRequest, ChatResponse, Message};
use serde_json::{Value, json};

pub fn model(provider: &str) -> &'static str {
    match provider {
        "anthropic" => "claude-sonnet-5",
        "google" => "gemini-3-pro",
        _ => "gpt-5",
    }
}

/// A reply with signed reasoning, a tool that the provider ran, text, and two calls.
pub fn rich_reply(provider: &str) -> Value {
    let calls = |call: fn(&str) -> Value| ["call_a", "call_b"].map(call);
    match provider {
        "openai" => {
            let [a, b] = calls(
                |id| json!({"type": "function_call", "id": id, "call_id": id, "name": "find", "arguments": "{}", "status": "completed"}),
            );
            let text = json!({"type": "output_text", "text": "Looking.", "annotations": [], "logprobs": []});
            json!({"status": "completed", "output": [
                {"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": "Hm."}], "encrypted_content": "c2ln", "status": null},
                {"type": "web_search_call", "id": "ws", "status": "completed", "action": {"type": "search", "query": "q"}},
                {"type": "message", "id": "msg", "role": "assistant", "status": "completed", "phase": "commentary", "content": [text]},
                a, b,
            ]})
        }
        "anthropic" => {
            let [a, b] = calls(
                |id| json!({"type": "tool_use", "id": id, "name": "find", "input": {}, "caller": {"type": "direct"}}),
            );
            let citation = json!({"type": "page_location", "cited_text": "x", "document_index": 0, "document_title": null,
                "start_page_number": 1, "end_page_number": 2, "file_id": null});
            json!({"stop_reason": "tool_use", "content": [
                {"type": "thinking", "thinking": "", "signature": "c2ln"},
                {"type": "redacted_thinking", "data": "c2ln"},
                {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "q"}},
                {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
                {"type": "text", "text": "Looking.", "citations": [citation]},
                a, b,
            ]})
        }
        "google" => json!({"candidates": [{"finishReason": "STOP", "content": {"parts": [
            {"text": "Hm.", "thought": true},
            {"executableCode": {"language": "PYTHON", "code": "1"}},
            {"inlineData": {"mimeType": "image/png", "data": "c2ln"}},
            {"text": "Looking."},
            {"functionCall": {"name": "find", "args": {}}, "thoughtSignature": "c2ln"},
            {"functionCall": {"name": "find", "id": "call_b"}},
        ]}}]}),
        _ => {
            let calls =
                calls(|id| json!({"id": id, "type": "function", "function": {"name": "find", "arguments": "{}"}}));
            json!({"choices": [{"finish_reason": "tool_calls", "message": {"content": "Looking.", "tool_calls": calls}}]})
        }
    }
}

/// Every kind of request, by name. `replies` are continued whichever provider wrote them.
pub fn all(provider: &str, replies: &[ChatResponse]) -> Vec<(String, ChatRequest)> {
    let start = |model| ChatRequest::builder(model).system("Be brief.").user("Hello");
    let ask = || start(model(provider));
    let schema = json!({"type": "object", "required": ["id"], "properties": {
        "id": {"type": "integer", "minimum": 1}, "kind": {"oneOf": [{"const": "a"}, {"type": "null"}]},
    }});
    let tools =
        || ask().tool(ToolSpec::new("find", "Finds it", schema.clone())).tool(ToolSpec::new("now", "", json!({})));
    let attached = |files: Vec<File>| ask().message(Message::new(Role::User, files.into_iter().map(Part::from)));
    let sampled = ask().temperature(0.5).top_p(0.9).max_output_tokens(100);
    let (image, pdf) = (File::bytes("image/png", b"png"), File::bytes("application/pdf", b"%PDF"));
    let mut by_address = vec![File::url("image/png", "https://example.com/a.png")];
    by_address
        .extend((provider != "openai-compatible").then(|| File::url("application/pdf", "https://example.com/a.pdf")));
    let provider_tool = json!({
        "openai": {"tools": [{"type": "web_search"}], "prompt_cache_key": "k"},
        "anthropic": {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
        "google": {"tools": [{"googleSearch": {}}], "generationConfig": {"seed": 1}},
        "openai-compatible": {"seed": 1},
    });

    let mut all: Vec<(String, ChatRequestBuilder)> = Vec::new();
    let mut add = |name: &str, request| all.push((name.into(), request));
    add("plain", ask());
    add("dialogue", ask().message(Message::assistant("Hi")).system("Be kind.").user("More"));
    add("sampling", if provider == "openai" { sampled } else { sampled.stop_sequence("END") });
    add("files", attached(vec![image, pdf.clone(), pdf.named("a.pdf")]));
    add("addresses", attached(by_address));
    add("schema", ask().output_schema("Answer", schema.clone()));
    add("schema and tools", tools().output_schema("Answer", schema.clone()));
    add("list schema", ask().output_schema("Vec<String>", json!({"type": "array", "items": {"type": "string"}})));
    add("cache", tools().prompt_cache(PromptCache::OneHour));
    add("options", tools().provider_options(serde_json::from_value(provider_tool).unwrap()));
    for choice in [ToolChoice::Auto, ToolChoice::None, ToolChoice::Required, ToolChoice::Tool("find".into())] {
        add(&format!("{choice:?}"), tools().tool_choice(choice));
    }
    for effort in [ReasoningEffort::None, ReasoningEffort::Low, ReasoningEffort::Medium, ReasoningEffort::High] {
        let older = if provider == "google" { "gemini-2.5-flash" } else { "claude-haiku-4-5" };
        add(&format!("{effort:?} effort"), ask().reasoning_effort(effort));
        add(&format!("{effort:?} budget"), start(older).reasoning_effort(effort));
    }
    for reply in replies {
        let results = reply.tool_calls.iter().zip([ResultStatus::Ok, ResultStatus::Failed]);
        let results = results.map(|(call, status)| Message::tool_result(ToolResult::new(call, status, "found")));
        let turn: Vec<_> = [reply.message.clone()].into_iter().chain(results).collect();
        add(
            &format!("tool turns of {}", reply.answered_by.provider),
            tools().messages(turn.clone()).user("Again").messages(turn),
        );
    }
    all.into_iter().map(|(name, request)| (name, request.build().unwrap())).collect()
}
