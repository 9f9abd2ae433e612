use Protocol::{ChatCompletions as Chat, Gemini, Messages, Responses};
use serde_json::json;

use super::render::Answer;
use super::*;
use crate::call::{ChatRequest, PromptCache, ReasoningEffort, ToolChoice};
use crate::model::{JsonObject, Part, ResultStatus, Role, ToolCall, ToolResult, ToolSpec};
use crate::wire::{ReasoningReplay, ToolChoiceSupport};
use crate::{ErrorCode, FinishReason, Message};

pub(super) fn ask() -> ChatRequestBuilder {
    ChatRequest::builder(MODEL).user("q")
}

pub(super) fn options(value: Value) -> JsonObject {
    serde_json::from_value(value).unwrap()
}

pub(super) fn calling(ids: &[&str]) -> Message {
    Message::new(Role::Assistant, ids.iter().map(|id| ToolCall::new(*id, "f", json!({})).into()))
}

pub(super) fn result(id: &str) -> Message {
    Message::tool_result(ToolResult::new(&ToolCall::new(id, "f", json!({})), ResultStatus::Ok, format!("of {id}")))
}

fn signed_turn(protocol: Protocol) -> [Message; 2] {
    let answer = Answer { reasoning: vec!["hmm".into()], text: vec!["a".into()], calls: vec![json!({})], cut: false };
    [whole(protocol, answer.render(protocol).whole).unwrap().message, result("c0")]
}

fn chat_with(edit: impl FnOnce(&mut Compatibility)) -> Codec {
    let mut server = Compatibility::default();
    edit(&mut server);
    Codec::new(Chat, "server".into(), server)
}

#[test]
fn signed_state_goes_back_verbatim() {
    let sent = |protocol| body(&codec(protocol), ask().messages(signed_turn(protocol))).unwrap();
    assert_eq!(sent(Chat)["messages"][1]["reasoning_content"], "hmm");
    assert_eq!(
        sent(Messages)["messages"][1]["content"][0],
        json!({"type": "thinking", "thinking": "hmm", "signature": "sealed"})
    );
    let call = json!({"functionCall": {"name": "f", "id": "c0", "args": {}}, "thoughtSignature": "sealed"});
    assert_eq!(sent(Gemini)["contents"][1]["parts"][2], call);
    let input = &sent(Responses)["input"];
    assert_eq!([&input[1]["encrypted_content"], &input[2]["id"], &input[3]["id"]], ["sealed", "msg", "fc0"]);
    assert_eq!(input[4], json!({"type": "function_call_output", "call_id": "c0", "output": "of c0"}));
}

#[test]
fn signed_state_goes_to_nobody_else() {
    for from in PROTOCOLS {
        // One history for all, so that an encoding that was kept for one cannot reach another.
        let turn = signed_turn(from);
        body(&codec(from), ask().messages(turn.clone())).unwrap();
        let orphaned = [turn[0].clone().with_origin(None), turn[1].clone()];
        let others = PROTOCOLS.into_iter().filter(|to| *to != from).map(|to| (to, MODEL, &turn));
        for (to, model, turn) in others.chain([(from, "another", &turn), (from, MODEL, &orphaned)]) {
            let sent =
                body(&codec(to), ChatRequest::builder(model).user("q").messages(turn.clone())).unwrap().to_string();
            assert!(!["sealed", "hmm", "fc0"].iter().any(|state| sent.contains(state)), "{from:?} to {to:?}: {sent}");
            assert_eq!(sent.contains("skip_thought_signature_validator"), to == Gemini);
        }
    }
}

#[test]
fn reasoning_that_the_provider_would_reject_is_left_out_with_the_ids_that_need_it() {
    let call = json!({"type": "function_call", "id": "fc", "call_id": "c", "name": "f", "arguments": ""});
    let bare = whole(Responses, json!({"output": [{"type": "reasoning", "id": "rs", "summary": []}, call]})).unwrap();
    let input = &body(&codec(Responses), ask().messages([bare.message, result("c")])).unwrap()["input"];
    assert_eq!(input[1], json!({"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}));
    let last = json!({"status": "incomplete", "output": [{"type": "reasoning", "id": "rs", "encrypted_content": "x"}]});
    let input = &body(&codec(Responses), ask().message(whole(Responses, last).unwrap().message)).unwrap()["input"];
    assert_eq!(input.as_array().unwrap().len(), 1);
}

#[test]
fn results_follow_their_calls_in_order() {
    let history = [calling(&["a", "b"]), result("b"), Message::user("meanwhile"), result("a")];
    let sent = |protocol| body(&codec(protocol), ask().messages(history.clone())).unwrap();
    let contents =
        |list: &Value| -> Vec<Value> { list.as_array().unwrap().iter().map(|one| one["content"].clone()).collect() };
    assert_eq!(contents(&sent(Chat)["messages"])[2..], ["of a", "of b", "meanwhile"]);
    assert_eq!(contents(&sent(Messages)["messages"][2]["content"]), [json!("of a"), json!("of b"), Value::Null]);
    let answer = |text| json!({"functionResponse": {"name": "f", "response": {"output": text}}});
    assert_eq!(sent(Gemini)["contents"][2], json!({"role": "user", "parts": [answer("of a"), answer("of b")]}));
}

#[test]
fn an_unpaired_call_or_result_is_refused_before_it_is_sent() {
    let histories = [vec![calling(&["a"])], vec![result("a")], vec![calling(&["a"]), result("a"), result("a")]];
    for (history, protocol) in histories.iter().flat_map(|history| PROTOCOLS.map(|protocol| (history, protocol))) {
        let error = body(&codec(protocol), ask().messages(history.clone())).unwrap_err();
        assert!(error.code == ErrorCode::InvalidRequest && error.message.contains("\"a\""), "{error}");
    }
}

#[test]
fn foreign_ids_are_made_to_fit_the_same_way_each_time() {
    let history = || ["functions.f:0", "x", "x"].into_iter().flat_map(|id| [calling(&[id]), result(id)]);
    let sent = body(&codec(Messages), ask().messages(history())).unwrap();
    assert_eq!(sent, body(&codec(Messages), ask().messages(history())).unwrap());
    let block = |at: usize, key| sent["messages"][at]["content"][0][key].as_str().unwrap();
    let ids = [1, 3, 5].map(|at| block(at, "id"));
    assert_eq!(ids, [2, 4, 6].map(|at| block(at, "tool_use_id")));
    assert!(ids[0].starts_with("call_") && ids[1] == "x" && ids[2] != "x", "{ids:?}");

    let mistral = chat_with(|server| (server.short_call_ids, server.reply_after_results) = (true, true));
    let sent =
        &body(&mistral, ask().messages([calling(&["toolu_01"]), result("toolu_01")]).user("more")).unwrap()["messages"];
    assert_eq!(sent[1]["tool_calls"][0]["id"], sent[2]["tool_call_id"]);
    assert_eq!((sent[2]["tool_call_id"].as_str().unwrap().len(), sent[3]["role"].as_str()), (9, Some("assistant")));
}

#[test]
fn a_paused_turn_is_sent_back_to_be_continued() {
    let search = json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "x"}});
    let paused =
        whole(Messages, json!({"content": [search], "stop_reason": "pause_turn", "container": {"id": "box"}})).unwrap();
    assert_eq!(paused.finish_reason, FinishReason::Paused);
    let sent = body(&codec(Messages), ask().message(paused.message)).unwrap();
    assert_eq!(
        (&sent["messages"][1], &sent["container"]),
        (&json!({"role": "assistant", "content": [search]}), &json!("box"))
    );

    let piece = |text, token| {
        let candidate =
            json!({"content": {"parts": [{"text": text}]}, "finishReason": "CONTINUATION", "continuationToken": token});
        whole(Gemini, json!({"candidates": [candidate]})).unwrap().message
    };
    let request = ask().messages([piece("a", "t1"), piece("b", "t2")]);
    let first = json!({"role": "user", "parts": [{"text": "q"}]});
    assert_eq!(body(&codec(Gemini), request.clone()).unwrap(), json!({"continuationToken": "t2", "contents": [first]}));
    let later = body(&codec(Gemini), request.clone().message(Message::assistant("c")).user("next")).unwrap();
    assert_eq!(later["contents"][1]["parts"], json!([{"text": "a"}, {"text": "b"}, {"text": "c"}]));
    assert_eq!(later.get("continuationToken"), None);
    assert_eq!(body(&codec(Messages), request).unwrap()["messages"][2]["role"], "user");
}

#[test]
fn an_edit_drops_the_kept_encoding() {
    let mut message = Message::user("before");
    let sent = |message: &Message| {
        body(&codec(Chat), ask().message(message.clone())).unwrap()["messages"][1]["content"].take()
    };
    assert_eq!(sent(&message), "before");
    message.parts_mut()[0] = Part::text("after");
    assert_eq!(sent(&message), "after");
}

#[test]
fn options_merge_at_every_level_and_their_tools_add() {
    let part =
        Part::text("p").with_provider_options(options(json!({"anthropic": {"cache_control": {"type": "ephemeral"}}})));
    let request = (ask()
        .message(Message::new(Role::User, [part]).with_provider_options(options(json!({"name": "ann"})))))
    .tool(ToolSpec::new("f", "", json!({})))
    .reasoning_effort(ReasoningEffort::Low)
    .provider_options(options(
        json!({"tools": [{"type": "web_search"}], "openai": {"reasoning": {"summary": "auto"}, "store": null}}),
    ));
    let sent = body(&codec(Responses), request.clone()).unwrap();
    assert_eq!((&sent["reasoning"], sent.get("store")), (&json!({"effort": "low", "summary": "auto"}), None));
    assert_eq!([&sent["tools"][0]["name"], &sent["tools"][1]["type"]], ["f", "web_search"]);
    assert_eq!(
        sent["input"][1],
        json!({"role": "user", "name": "ann", "content": [{"type": "input_text", "text": "p"}]})
    );
    let sent = body(&codec(Messages), request).unwrap();
    assert_eq!(sent["messages"][0]["content"][1]["cache_control"]["type"], "ephemeral");
    assert_eq!([sent.get("openai"), sent.get("reasoning")], [None, None]);
    let reserved = ask().provider_options(options(json!({"stream": true})));
    assert_eq!(body(&codec(Chat), reserved).unwrap_err().code, ErrorCode::InvalidRequest);
}

#[test]
fn claude_prompts_are_marked_where_that_pays() {
    let marks = |request| {
        let sent = body(&codec(Messages), request).unwrap();
        assert!(sent.get("cache_control").is_none() && sent.to_string().matches("cache_control").count() <= 2);
        let last_block = sent["messages"].as_array().unwrap().last().unwrap()["content"].as_array().unwrap().last();
        [&sent["system"][0], last_block.unwrap()].map(|place| place.get("cache_control").is_some())
    };
    let once = ChatRequest::builder("claude-sonnet-5").system("s").user("q");
    let again = once.clone().message(Message::assistant("a")).user("q");
    assert_eq!(marks(once.clone()), [true, false]);
    assert_eq!(marks(once.prompt_cache(PromptCache::OneHour)), [true, true]);
    assert_eq!(marks(again.clone()), [true, true]);
    assert_eq!(marks(again.clone().prompt_cache(PromptCache::Off)), [false, false]);
    let own = Message::user("r").with_provider_options(options(json!({"cache_control": {"type": "ephemeral"}})));
    assert_eq!(marks(again.message(own)), [false, true]);
}

#[test]
fn effort_takes_the_form_that_the_model_knows() {
    let sent = |protocol, model| {
        body(&codec(protocol), ChatRequest::builder(model).user("q").reasoning_effort(ReasoningEffort::Medium)).unwrap()
    };
    for model in ["claude-haiku-4-5-20251001", "claude-sonnet-4-20250514", "claude-3-7-sonnet-latest"] {
        assert_eq!(sent(Messages, model)["thinking"], json!({"type": "enabled", "budget_tokens": 8192}), "{model}");
    }
    for model in ["claude-opus-4-6", "claude-sonnet-5"] {
        assert_eq!(sent(Messages, model)["output_config"]["effort"], "medium", "{model}");
    }
    assert_eq!(sent(Gemini, "gemini-2.5-pro")["generationConfig"]["thinkingConfig"]["thinkingBudget"], 8192);
    assert_eq!(sent(Gemini, "gemini-3-pro")["generationConfig"]["thinkingConfig"]["thinkingLevel"], "MEDIUM");
}

#[test]
fn a_servers_deviations_are_followed() {
    let deepseek = chat_with(|server| server.reasoning_replay = ReasoningReplay::Required);
    assert_eq!(
        body(&deepseek, ask().messages([calling(&["a"]), result("a")])).unwrap()["messages"][1]["reasoning_content"],
        ""
    );
    let tools = ["f", "g"].into_iter().fold(ask(), |request, name| request.tool(ToolSpec::new(name, "", json!({}))));
    let forced = tools.clone().tool_choice(ToolChoice::Tool("g".into()));
    let sent = body(&chat_with(|server| server.tool_choice = ToolChoiceSupport::Unnamed), forced.clone()).unwrap();
    assert_eq!([&sent["tool_choice"], &sent["tools"][0]["function"]["name"]], ["required", "g"]);
    let ollama = chat_with(|server| server.tool_choice = ToolChoiceSupport::Absent);
    assert_eq!(body(&ollama, forced).unwrap_err().code, ErrorCode::UnsupportedOperation);
    assert_eq!(body(&ollama, tools.tool_choice(ToolChoice::None)).unwrap().get("tools"), None);
}

#[test]
fn a_models_name_stays_inside_its_path() {
    assert_eq!(codec(Gemini).path("models/m", false), "models/m:generateContent");
    assert_eq!(codec(Gemini).path("m?a=b#c", true), "models/m%3Fa%3Db%23c:streamGenerateContent?alt=sse");
    assert_eq!(codec(Gemini).path("../../files/x", false), "models/files/x:generateContent");
}
