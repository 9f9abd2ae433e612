use serde_json::Value;

use super::calls::{self, Fragment};
use super::{DETAILS, FIELD, SIGNED_FIELDS};
use crate::model::{FinishReason, JsonObject};
use crate::wire::json::{Decoded, Reader, object, text_at};
use crate::wire::reply::{Kind, Reply, State, weight};
use crate::wire::usage;

/// The keys of the blocks that are not calls, far above any call's index.
const TEXT: u64 = u64::MAX;
const REASONING: u64 = u64::MAX - 1;
const SIGNED: u64 = u64::MAX - 2;

/// Folds a chunk, or a `whole` response, which differs only in saying `message` for `delta`.
pub(super) fn fold(json: &[u8], reply: &mut Reply, whole: bool) -> Decoded {
    let mut counts = None;
    Reader::document(json, |json, key| match key {
        b"choices" => json.array(|json| choice(json, reply, whole)),
        b"usage" if json.at_object()? => usage::read(json).map(|usage| counts = Some(usage)),
        b"x_groq" if json.at_object()? => json.object(|json, key| match key {
            b"usage" => usage::read(json).map(|usage| counts = counts.or(Some(usage))),
            b"error" => reply.fail_if(json),
            _ => json.skip(),
        }),
        b"error" => reply.fail_if(json),
        b"object" => json.tag().map(|kind| (kind == b"error").then(|| reply.state = State::Failed)).map(drop),
        _ => json.skip(),
    })?;
    counts.into_iter().for_each(|usage| reply.report(usage));
    Ok(())
}

/// A `delta` or a `message`. It is read before it is folded, so that the order of its keys does not matter.
#[derive(Default)]
struct Delta<'j> {
    text: String,
    refusal: String,
    reasoning: String,
    reasoning_field: &'static str,
    details: Option<&'j [u8]>,
    calls: Vec<Fragment>,
    signed: Option<Box<JsonObject>>,
}

fn choice<'j>(json: &mut Reader<'j>, reply: &mut Reply, whole: bool) -> Decoded {
    let (mut delta, mut has_delta, mut repeated) = (Delta::default(), false, None);
    let (mut index, mut finish, mut native_finish): (_, &[u8], &[u8]) = (None, b"", b"");
    json.object(|json, key| match key {
        b"message" if !whole => json.raw().map(|raw| repeated = raw),
        b"delta" if whole => json.skip(),
        b"delta" | b"message" => {
            has_delta = true;
            json.object(|json, key| delta.read(json, key))
        }
        b"index" => json.count().map(|count| index = count),
        b"finish_reason" => json.tag().map(|tag| finish = tag),
        b"native_finish_reason" => json.tag().map(|tag| native_finish = tag),
        b"error" => reply.fail_if(json),
        _ => json.skip(),
    })?;
    // Only the first of several answers is read.
    if index.is_some_and(|index| index > 0) {
        return Ok(());
    }
    // Some servers repeat the text so far beside each delta, and some send a whole response as their only event.
    let lone_message = repeated.filter(|_| !has_delta && reply.blocks().is_empty());
    if let Some(message) = lone_message {
        Reader::document(message, |json, key| delta.read(json, key))?;
    }
    if has_delta || lone_message.is_some() {
        reply.start();
        if !delta.text.is_empty() || !delta.calls.is_empty() {
            // Output after a finish reason needs an ending of its own.
            reply.reach(State::Open);
        }
        delta.fold(reply, whole || lone_message.is_some())?;
    }
    if !matches!(finish, b"" | b"null") {
        // OpenRouter says `tool_calls` or `stop` of a reply that was cut or failed: only the upstream's word shows it.
        let is_hidden = matches!(finish_reason(native_finish), FinishReason::Length | FinishReason::Failed);
        let word = if is_hidden { native_finish } else { finish };
        // When the reason comes twice, a later `stop` must not hide a cut.
        let is_cut = |(reason, _): &(FinishReason, String)| !matches!(reason, FinishReason::Stop | FinishReason::Other);
        if !(reply.finish.as_ref().is_some_and(is_cut) && matches!(word, b"stop" | b"tool_calls")) {
            reply.finish = Some((finish_reason(word), String::from_utf8_lossy(word).into_owned()));
        }
        reply.reach(State::Whole);
    }
    Ok(())
}

fn finish_reason(word: &[u8]) -> FinishReason {
    match word.to_ascii_lowercase().as_slice() {
        b"stop" | b"eos" | b"eos_token" | b"end_turn" | b"stop_sequence" => FinishReason::Stop,
        b"tool_calls" | b"function_call" | b"tool_use" => FinishReason::ToolCalls,
        b"length" | b"model_length" | b"max_tokens" | b"max_output_tokens" | b"model_context_window_exceeded" => {
            FinishReason::Length
        }
        b"content_filter" | b"refusal" | b"safety" | b"sensitive" => FinishReason::ContentFilter,
        b"error" | b"abort" | b"aborted" | b"insufficient_system_resource" | b"network_error" => FinishReason::Failed,
        other if other.ends_with(b"malformed_function_call") => FinishReason::Failed,
        other if other.starts_with(b"content_filter") => FinishReason::ContentFilter,
        _ => FinishReason::Other,
    }
}

impl<'j> Delta<'j> {
    #[inline]
    fn read(&mut self, json: &mut Reader<'j>, key: &[u8]) -> Decoded {
        match key {
            b"content" if json.at_array()? => json.array(|json| self.read_part(json)),
            b"content" => json.append_to(&mut self.text),
            b"refusal" => json.append_to(&mut self.refusal),
            b"reasoning_content" => self.read_reasoning(json, "reasoning_content"),
            b"reasoning" => self.read_reasoning(json, "reasoning"),
            b"reasoning_text" => self.read_reasoning(json, "reasoning_text"),
            b"reasoning_details" if json.at_array()? => json.raw().map(|raw| self.details = raw),
            b"tool_calls" => json.array(|json| Fragment::read(json).map(|call| self.calls.push(call))),
            b"function_call" if json.at_object()? => Fragment::read_legacy(json).map(|call| self.calls.push(call)),
            b"extra_content" | b"thought_signature" | b"reasoning_opaque" => {
                let field = object([(&String::from_utf8_lossy(key), json.tree()?)]);
                self.signed.get_or_insert_default().extend(field);
                Ok(())
            }
            _ => json.skip(),
        }
    }

    /// Some servers send the same text under two names, and it counts once.
    fn read_reasoning(&mut self, json: &mut Reader<'j>, field: &'static str) -> Decoded {
        if !json.at_string()? || (!self.reasoning.is_empty() && field != "reasoning_content") {
            return json.skip();
        }
        let text = json.text()?;
        if !text.is_empty() {
            (self.reasoning, self.reasoning_field) = (text.to_owned(), field);
        }
        Ok(())
    }

    /// Mistral's `content` may be a list of text and thinking.
    fn read_part(&mut self, json: &mut Reader<'j>) -> Decoded {
        json.object(|json, key| match key {
            b"text" => json.append_to(&mut self.text),
            b"refusal" => json.append_to(&mut self.refusal),
            b"thinking" => {
                self.reasoning_field = "content";
                if json.at_string()? {
                    return json.append_to(&mut self.reasoning);
                }
                json.array(|json| {
                    json.object(
                        |json, key| if key == b"text" { json.append_to(&mut self.reasoning) } else { json.skip() },
                    )
                })
            }
            _ => json.skip(),
        })
    }

    #[inline]
    fn fold(mut self, reply: &mut Reply, whole: bool) -> Decoded {
        let details: Vec<Value> = self.details.map(Reader::parse).transpose()?.unwrap_or_default();
        if self.reasoning.is_empty() && !details.is_empty() {
            self.reasoning = details.iter().flat_map(|one| [text_at(one, "text"), text_at(one, "summary")]).collect();
        }
        if !self.reasoning.is_empty() || !details.is_empty() {
            let is_new = reply.find(REASONING).is_none();
            let at = reply.find_or_open(REASONING, Kind::Reasoning)?;
            reply.append(at, self.reasoning)?;
            if is_new && !self.reasoning_field.is_empty() {
                reply.keep(at, object([(FIELD, self.reasoning_field.into())]))?;
            }
            details.into_iter().try_for_each(|detail| keep_detail(reply, at, detail, whole))?;
        }
        reply.refused |= !self.refusal.is_empty();
        for text in [self.text, self.refusal] {
            if !text.is_empty() {
                let at = reply.find_or_open(TEXT, Kind::Text)?;
                reply.append(at, text)?;
            }
        }
        self.calls.into_iter().try_for_each(|call| calls::fold(call, reply, whole))?;
        if let Some(fields) = self.signed.filter(|fields| !fields.is_empty()) {
            let at = reply.find_or_open(SIGNED, Kind::Item(SIGNED_FIELDS.into()))?;
            reply.keep(at, *fields)?;
        }
        Ok(())
    }
}

/// Joins the streamed pieces of a `reasoning_details` entry, whose signature covers the whole text.
fn keep_detail(reply: &mut Reply, at: usize, detail: Value, whole: bool) -> Decoded {
    reply.progress();
    let Some(block) = reply.block(at) else { return Ok(()) };
    let Value::Array(kept) = block.state.entry(DETAILS).or_insert_with(|| Value::Array(Vec::new())) else {
        return Ok(());
    };
    let continues = |last: &&mut Value| {
        !whole
            && ["type", "index"].iter().all(|key| last.get(key) == detail.get(key))
            && matches!(text_at(last, "type"), "reasoning.text" | "reasoning.summary")
            && text_at(last, "signature").is_empty()
    };
    let mut added = 0;
    match (kept.last_mut().filter(continues), detail) {
        (Some(Value::Object(last)), Value::Object(piece)) => {
            for (key, value) in piece.into_iter().filter(|(_, value)| !value.is_null()) {
                match (last.get_mut(&key), value) {
                    (Some(Value::String(text)), Value::String(more)) if key == "text" || key == "summary" => {
                        added += more.len();
                        text.push_str(&more);
                    }
                    (Some(known), value) if *known == value => {}
                    (_, value) => {
                        added += key.len() + weight(&value);
                        last.insert(key, value);
                    }
                }
            }
        }
        (_, detail) => {
            added = weight(&detail);
            kept.push(detail);
        }
    }
    reply.charge(added)
}
