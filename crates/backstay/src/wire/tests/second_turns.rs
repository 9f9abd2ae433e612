//! Requests that fit the protocol's types, and that the provider would still reject.

use Protocol::{Gemini, Messages, Responses};
use serde_json::json;

use super::requests::{ask, calling, options, result};
use super::*;
use crate::call::{ChatRequest, ReasoningEffort, ToolChoice};
use crate::model::ToolSpec;
use crate::wire::failure;

fn thinking() -> Value {
    json!({"type": "thinking", "thinking": "hmm", "signature": "s"})
}

#[test]
fn a_message_to_claude_never_ends_in_thinking() {
    let sent = |content: Value| {
        let reply = whole(Messages, json!({"content": content, "stop_reason": "max_tokens"})).unwrap();
        body(&codec(Messages), ask().message(reply.message).user("more")).unwrap()["messages"].take()
    };
    let text = |text| json!({"type": "text", "text": text});
    assert_eq!(sent(json!([thinking(), text("a"), thinking()]))[1]["content"], json!([thinking(), text("a")]));
    assert_eq!(sent(json!([thinking(), text(" ")])), json!([{"role": "user", "content": [text("q"), text("more")]}]));
}

#[test]
fn a_budget_is_not_turned_on_in_the_middle_of_a_turn() {
    const OLDER: &str = "claude-haiku-4-5";
    let ask = |model| ChatRequest::builder(model).user("q").reasoning_effort(ReasoningEffort::Low);
    let thinks = |request| body(&codec(Messages), request).unwrap().get("thinking").is_some();
    let call = json!({"type": "tool_use", "id": "own", "name": "f", "input": {}});
    let own = json!({"content": [thinking(), call], "stop_reason": "tool_use"}).to_string();
    let own = [codec(Messages).decode(OLDER, own.as_bytes()).unwrap().message, result("own")];
    let plain = || [calling(&["a"]), result("a")];
    assert!(!thinks(ask(OLDER).messages(plain())));
    assert!(thinks(ask(OLDER).messages(own).messages(plain())));
    assert!(thinks(ask(OLDER).messages(plain()).message(crate::Message::assistant("done")).user("next")));
    assert!(thinks(ask("claude-sonnet-5").messages(plain())));
}

#[test]
fn a_model_that_always_reasons_is_asked_for_little() {
    let corrected = |effort, message: &str| {
        let error = failure::from_status(400, &|_| None, json!({"error": {"message": message}}).to_string().as_bytes());
        crate::wire::corrected(&ask().reasoning_effort(effort).build().unwrap(), &error)?.settings().reasoning_effort
    };
    let refusals = [
        r#""thinking.type.disabled" is not supported for this model."#,
        "Thinking level MINIMAL is not supported for this model.",
    ];
    for message in refusals {
        assert_eq!(corrected(ReasoningEffort::None, message), Some(ReasoningEffort::Low));
        assert_eq!(corrected(ReasoningEffort::High, message), None);
        assert_eq!(corrected(ReasoningEffort::None, "no such model"), None);
    }
}

#[test]
fn gemini_is_told_when_its_own_tools_stand_beside_functions() {
    let config = |request| body(&codec(Gemini), request).unwrap()["toolConfig"].take();
    let search = || options(json!({"tools": [{"googleSearch": {}}]}));
    let function = ask().tool(ToolSpec::new("f", "", json!({})));
    assert_eq!([config(function.clone()), config(ask().provider_options(search()))], [Value::Null, Value::Null]);
    assert_eq!(
        config(function.provider_options(search()).tool_choice(ToolChoice::Auto)),
        json!({"functionCallingConfig": {"mode": "VALIDATED"}, "includeServerSideToolInvocations": true})
    );
}

#[test]
fn responses_items_go_back_in_the_form_of_input() {
    let caller = json!({"type": "program", "caller_id": "p"});
    let call = json!({"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}", "caller": caller});
    let compaction = json!({"type": "compaction", "encrypted_content": "x", "created_by": "someone"});
    let reply = whole(Responses, json!({"output": [compaction, call]})).unwrap();
    let input = &body(&codec(Responses), ask().messages([reply.message, result("c")])).unwrap()["input"];
    assert_eq!(input[1], json!({"type": "compaction", "encrypted_content": "x"}));
    assert_eq!(input[3], json!({"type": "function_call_output", "call_id": "c", "output": "of c", "caller": caller}));
}

#[test]
fn blank_text_goes_back_only_where_it_parts_two_blocks_of_thinking() {
    let (blank, call) =
        (json!({"type": "text", "text": ""}), json!({"type": "tool_use", "id": "a", "name": "f", "input": {}}));
    let content = json!([blank, thinking(), blank, thinking(), blank, call]);
    let reply = whole(Messages, json!({"content": content, "stop_reason": "tool_use"})).unwrap();
    let sent = body(&codec(Messages), ask().message(reply.message).message(result("a"))).unwrap();
    assert_eq!(sent["messages"][1]["content"], json!([thinking(), {"type": "text", "text": " "}, thinking(), call]));
    assert_eq!(reply.output_text, "");
}

fn resent(protocol: Protocol, request: ChatRequestBuilder, complaint: &str) -> Value {
    let rejection = json!({"error": {"message": "Provider returned error", "metadata": {"raw": complaint}}});
    let error = failure::from_status(400, &|_| None, rejection.to_string().as_bytes());
    body(&codec(protocol), crate::wire::corrected(&request.build().unwrap(), &error).unwrap().into_builder()).unwrap()
}

#[test]
fn reasoning_that_a_gateway_rejects_is_left_out() {
    let message =
        json!({"content": "a", "reasoning_details": [{"type": "reasoning.text", "text": "t", "signature": "s"}]});
    let reply = whole(Protocol::ChatCompletions, json!({"choices": [{"message": message, "finish_reason": "stop"}]}));
    let request = ask().message(reply.unwrap().message).user("more");
    assert!(body(&codec(Protocol::ChatCompletions), request.clone()).unwrap().to_string().contains("signature"));
    for complaint in ["Invalid `signature` in `thinking` block", "Invalid signature in thinking block"] {
        let sent = resent(Protocol::ChatCompletions, request.clone(), complaint);
        assert_eq!(sent["messages"][1], json!({"role": "assistant", "content": "a"}));
    }
}

fn counted() -> Value {
    json!({"type": "object", "properties": {"n": {"type": "integer", "minimum": 0}}, "required": ["n"]})
}

#[test]
fn a_schema_too_large_to_enforce_goes_in_the_prompt() {
    let sent = resent(Messages, ask().output_schema("count", counted()), "The compiled grammar is too large");
    assert!(sent.get("output_config").is_none() && sent["system"].to_string().contains("minimum"), "{sent}");
}

#[test]
fn claude_behind_a_gateway_gets_its_own_subset_of_a_schema() {
    let codec = codec(Protocol::ChatCompletions);
    let request = ask().output_schema("count", counted()).build().unwrap();
    let has_minimum = |model: &str| {
        let sent = body(&codec, request.for_fallback(model.into(), None).into_builder()).unwrap();
        sent["response_format"]["json_schema"]["schema"]["properties"]["n"].as_object().unwrap().contains_key("minimum")
    };
    assert_eq!(["openai/gpt-5", "anthropic/claude-sonnet-4.5"].map(has_minimum), [true, false]);
}
