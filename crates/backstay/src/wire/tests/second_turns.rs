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
    let corrected = |protocol, effort, message: &str| {
        let error = failure::from_status(400, &|_| None, json!({"error": {"message": message}}).to_string().as_bytes());
        codec(protocol).corrected(&ask().reasoning_effort(effort).build().unwrap(), &error)?.settings().reasoning_effort
    };
    let refusals = [
        (Messages, r#""thinking.type.disabled" is not supported for this model."#),
        (Gemini, "Thinking level MINIMAL is not supported for this model."),
    ];
    for (protocol, message) in refusals {
        assert_eq!(corrected(protocol, ReasoningEffort::None, message), Some(ReasoningEffort::Low));
        assert_eq!(corrected(protocol, ReasoningEffort::High, message), None);
        assert_eq!(corrected(protocol, ReasoningEffort::None, "no such model"), None);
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
