use serde_json::Value;

use super::{CONTAINER, handover};
use crate::model::{FinishReason, JsonObject, Usage};
use crate::wire::json::{Decoded, Malformed, Reader, object, take_string, text_at};
use crate::wire::reply::{Kind, Reply, State, weight};

const CONTAINER_KEY: u64 = u64::MAX;

#[derive(Default)]
struct Event<'j> {
    kind: &'j [u8],
    index: u64,
    /// The block that stops here is no part of the message.
    incomplete: bool,
    /// The `message` or the `content_block`.
    start: Option<&'j [u8]>,
    usage: Option<&'j [u8]>,
    delta_kind: &'j [u8],
    text: Option<String>,
    /// The fields of `delta` that are not text.
    rest: Vec<(&'j [u8], &'j [u8])>,
}

pub(super) fn event(json: &[u8], reply: &mut Reply) -> Decoded {
    let mut event = Event::default();
    let mut has_error = false;
    Reader::document(json, |json, key| match key {
        b"type" => json.tag().map(|tag| event.kind = tag),
        b"index" => json.count().map(|index| event.index = index.unwrap_or(0)),
        b"delta" if json.at_object()? => json.object(|json, key| match key {
            b"type" => json.tag().map(|tag| event.delta_kind = tag),
            b"text" | b"thinking" | b"partial_json" if json.at_string()? => {
                json.append_to(event.text.get_or_insert_default())
            }
            _ => json.raw().map(|raw| event.rest.extend(raw.map(|raw| (key, raw)))),
        }),
        b"message" | b"content_block" => json.raw().map(|raw| event.start = raw),
        b"usage" => json.raw().map(|raw| event.usage = raw),
        b"incomplete" => json.raw().map(|raw| event.incomplete = raw == Some(b"true")),
        b"error" => json.holds_error().map(|holds| has_error = holds),
        _ => json.skip(),
    })?;
    if event.kind == b"error" || (has_error && event.kind.is_empty()) {
        reply.state = State::Failed;
    }
    let start = || event.start.ok_or_else(|| Malformed::new("an event that starts a message or a block is empty"));
    match event.kind {
        b"content_block_delta" => delta(event, reply),
        b"content_block_start" => block(Reader::parse(start()?)?, event.index, reply),
        b"content_block_stop" if event.incomplete => {
            reply.find(event.index).into_iter().for_each(|at| reply.withdraw(at));
            Ok(())
        }
        // A second message would add its text to the first one's.
        b"message_start" if reply.has_output => Err(Malformed::new("a second message started inside the first")),
        b"message_start" => message(start()?, reply),
        b"message_delta" => {
            event.rest.into_iter().try_for_each(|(key, value)| ending(key, value, reply))?;
            event.usage.map_or(Ok(()), |usage| report(usage, reply))
        }
        // A gateway that loses its upstream may close the message without a stop reason.
        b"message_stop" if reply.finish.is_some() => {
            reply.reach(State::Ended);
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Folds a whole message, or the one that a stream starts with, which may have content and a stop reason too.
pub(super) fn message(json: &[u8], reply: &mut Reply) -> Decoded {
    let (mut index, mut later) = (0, Vec::new());
    Reader::document(json, |json, key| match key {
        b"content" if json.at_array()? => {
            reply.start();
            json.array(|json| block(json.tree()?, index, reply).map(|()| index += 1))
        }
        b"usage" | b"stop_reason" | b"container" => json.raw().map(|raw| later.extend(raw.map(|raw| (key, raw)))),
        b"error" => reply.fail_if(json),
        _ => json.skip(),
    })?;
    later
        .into_iter()
        .try_for_each(|(key, raw)| if key == b"usage" { report(raw, reply) } else { ending(key, raw, reply) })
}

fn block(mut fields: JsonObject, index: u64, reply: &mut Reply) -> Decoded {
    reply.start();
    let kind = fields.get("type").and_then(Value::as_str).unwrap_or_default().to_owned();
    let (at, text) = match kind.as_str() {
        "text" => (reply.open(Kind::Text)?, take_string(&mut fields, "text")),
        "thinking" | "redacted_thinking" => (reply.open(Kind::Reasoning)?, take_string(&mut fields, "thinking")),
        "tool_use" => {
            let at = reply.open_call(take_string(&mut fields, "id"), take_string(&mut fields, "name"))?;
            let input =
                fields.shift_remove("input").filter(|input| input.as_object().is_none_or(|all| !all.is_empty()));
            (at, input.filter(|input| !input.is_null()).map(|input| input.to_string()).unwrap_or_default())
        }
        _ => {
            if kind == handover::MARK {
                handover::withdraw_declined(reply);
            }
            let at = reply.open(Kind::Item(kind))?;
            return reply.name(index, at).and_then(|()| reply.keep(at, fields));
        }
    };
    let is_empty = |value: &Value| value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
    fields.retain(|key, value| key != "type" && !is_empty(value));
    fields.get_mut("citations").and_then(Value::as_array_mut).into_iter().flatten().for_each(as_input_citation);
    reply.name(index, at)?;
    if kind == "tool_use" { reply.settle(at, text) } else { reply.append(at, text) }?;
    reply.keep(at, fields)
}

#[inline]
fn delta(event: Event<'_>, reply: &mut Reply) -> Decoded {
    let is_empty = event.text.as_ref().is_none_or(String::is_empty);
    let text = || event.text.ok_or_else(|| Malformed::new("a delta has no text"));
    let at = match (event.delta_kind, reply.find(event.index)) {
        (b"text_delta", _) => reply.find_or_open(event.index, Kind::Text)?,
        (b"thinking_delta", _) => {
            // Thinking that is withheld comes as empty deltas, which still show that the model is at work.
            if is_empty {
                reply.progress();
            }
            reply.find_or_open(event.index, Kind::Reasoning)?
        }
        (b"input_json_delta", Some(at)) => {
            // The deltas write the input from its start, whatever the block began with.
            if let Some(block) = reply.block(at).filter(|block| block.closed && !is_empty) {
                (block.text, block.closed) = (String::new(), false);
            }
            at
        }
        (b"input_json_delta", None) => return Err(Malformed::new("arguments came for a call that never started")),
        (_, Some(at)) => {
            return event.rest.into_iter().try_for_each(|(key, value)| hidden_delta(key, value, at, reply));
        }
        (_, None) => return Ok(()),
    };
    reply.append(at, text()?)
}

/// Adds a signature, a citation or a compaction's summary to its block.
fn hidden_delta(key: &[u8], value: &[u8], at: usize, reply: &mut Reply) -> Decoded {
    reply.progress();
    let mut value: Value = Reader::parse(value)?;
    reply.charge(weight(&value))?;
    let Some(block) = reply.block(at) else { return Ok(()) };
    let is_item = matches!(block.kind, Kind::Item(_));
    match (key, block.state.get_mut("content"), &value) {
        (b"citation", ..) => {
            as_input_citation(&mut value);
            let citations = block.state.entry("citations").or_insert_with(|| Value::Array(Vec::new()));
            citations.as_array_mut().into_iter().zip([value]).for_each(|(all, citation)| all.push(citation));
        }
        (b"content", Some(Value::String(content)), Value::String(more)) => content.push_str(more),
        _ if key == b"signature" || is_item && matches!(key, b"content" | b"encrypted_content") => {
            block.state.insert(String::from_utf8_lossy(key).into_owned(), value);
        }
        _ => {}
    }
    Ok(())
}

/// A citation in a request has no `file_id`.
fn as_input_citation(citation: &mut Value) {
    citation.as_object_mut().map(|fields| fields.shift_remove("file_id"));
}

/// Takes in a field that says how the message ends.
fn ending(key: &[u8], value: &[u8], reply: &mut Reply) -> Decoded {
    match (key, Reader::parse(value)?) {
        (b"stop_reason", Value::String(word)) => {
            let reason = match word.as_str() {
                "" => return Ok(()),
                "end_turn" | "stop_sequence" => FinishReason::Stop,
                "tool_use" => FinishReason::ToolCalls,
                "max_tokens" | "model_context_window_exceeded" | "server_timeout" => FinishReason::Length,
                "refusal" => FinishReason::ContentFilter,
                "pause_turn" | "compaction" => FinishReason::Paused,
                "schema_enforcement_failed" => FinishReason::Failed,
                _ => FinishReason::Other,
            };
            reply.finish = Some((reason, word));
            Ok(())
        }
        (b"container", Value::Object(mut container)) => {
            let at = reply.find_or_open(CONTAINER_KEY, Kind::Item(CONTAINER.into()))?;
            reply.keep(at, object([("id", container.shift_remove("id").into())]))
        }
        _ => Ok(()),
    }
}

/// Counts that are present replace the earlier ones. The provider's `input_tokens` leaves the cached ones out.
fn report(json: &[u8], reply: &mut Reply) -> Decoded {
    let cached = |usage: &Usage| usage.cached_tokens.unwrap_or(0).saturating_add(usage.cache_write_tokens.unwrap_or(0));
    let mut usage = reply.usage;
    let mut uncached = usage.input_tokens.map(|input| input.saturating_sub(cached(&usage)));
    let mut iterations = Vec::new();
    Reader::document(json, |json, key| {
        let count = match key {
            b"input_tokens" => &mut uncached,
            b"output_tokens" => &mut usage.output_tokens,
            b"cache_read_input_tokens" => &mut usage.cached_tokens,
            b"cache_creation_input_tokens" => &mut usage.cache_write_tokens,
            b"output_tokens_details" => {
                let thinking = json.tree::<Value>()?.get("thinking_tokens").and_then(Value::as_u64);
                usage.reasoning_tokens = thinking.or(usage.reasoning_tokens);
                return Ok(());
            }
            b"iterations" if json.at_array()? => return json.tree().map(|all| iterations = all),
            _ => return json.skip(),
        };
        json.count().map(|new| *count = new.or(*count))
    })?;
    // These are billed, but are left out of the counts above.
    if iterations.iter().any(|one| matches!(text_at(one, "type"), "compaction" | "advisor_message")) {
        let sum = |key| iterations.iter().filter_map(|one| one.get(key)?.as_u64()).reduce(u64::saturating_add);
        uncached = sum("input_tokens").or(uncached);
        usage.output_tokens = sum("output_tokens").or(usage.output_tokens);
        usage.cached_tokens = sum("cache_read_input_tokens").or(usage.cached_tokens);
        usage.cache_write_tokens = sum("cache_creation_input_tokens").or(usage.cache_write_tokens);
    }
    usage.input_tokens = uncached.map(|uncached| uncached.saturating_add(cached(&usage)));
    reply.report(usage);
    Ok(())
}
