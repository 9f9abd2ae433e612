use serde_json::Value;

use crate::model::{FinishReason, JsonObject};
use crate::wire::json::{Decoded, Malformed, Reader, items_at, object, take_string, text_at};
use crate::wire::reply::{Block, Kind, Reply, State};
use crate::wire::usage;

/// Stands between the parts of a reasoning summary.
const PARAGRAPH: &str = "\n\n";

#[derive(Default)]
struct Event<'j> {
    kind: &'j [u8],
    index: Option<u64>,
    item_id: &'j [u8],
    summary_index: Option<u64>,
    delta: Option<String>,
    item: Option<&'j [u8]>,
    response: Option<&'j [u8]>,
}

pub(super) fn event(json: &[u8], reply: &mut Reply) -> Decoded {
    let mut event = Event::default();
    let mut has_error = false;
    Reader::document(json, |json, key| match key {
        b"type" => json.tag().map(|tag| event.kind = tag),
        b"delta" if json.at_string()? => json.append_to(event.delta.insert(String::new())),
        b"output_index" => json.count().map(|index| event.index = index),
        b"item_id" => json.tag().map(|tag| event.item_id = tag),
        b"summary_index" => json.count().map(|index| event.summary_index = index),
        b"item" => json.raw().map(|raw| event.item = raw),
        b"response" => json.raw().map(|raw| event.response = raw),
        b"error" => json.holds_error().map(|holds| has_error = holds),
        _ => json.skip(),
    })?;
    if matches!(event.kind, b"error" | b"response.error") || has_error {
        reply.state = State::Failed;
    }
    let Some(kind) = event.kind.strip_prefix(b"response.") else {
        return Ok(());
    };
    reply.start();
    let lacks = |what| Malformed::new(format!("{} has no {what}", String::from_utf8_lossy(event.kind)));
    match kind {
        b"output_text.delta" | b"refusal.delta" => {
            reply.refused |= kind == b"refusal.delta";
            let at = event.block(reply, Kind::Text)?;
            reply.append(at, event.delta.ok_or_else(|| lacks("delta"))?)
        }
        b"reasoning_summary_text.delta" | b"reasoning_text.delta" | b"reasoning.delta" => {
            let at = event.block(reply, Kind::Reasoning)?;
            reply.append(at, event.delta.unwrap_or_default())
        }
        b"reasoning_summary_part.added" if event.summary_index.is_some_and(|index| index > 0) => {
            let at = event.block(reply, Kind::Reasoning)?;
            let has_text = reply.block(at).is_some_and(|block| !block.text.is_empty());
            reply.append(at, if has_text { PARAGRAPH } else { "" }.into())
        }
        b"function_call_arguments.delta" => match event.find(reply) {
            Some(at) => reply.append(at, event.delta.ok_or_else(|| lacks("delta"))?),
            // The call was never announced, and comes whole when it is done.
            None => {
                reply.progress();
                Ok(())
            }
        },
        b"output_item.added" | b"output_item.done" => {
            let fields = Reader::parse(event.item.ok_or_else(|| lacks("item"))?)?;
            item(fields, event.index, kind == b"output_item.done", reply)
        }
        b"completed" | b"incomplete" | b"failed" | b"done" => {
            response(event.response.ok_or_else(|| lacks("response"))?, reply, Some(kind))
        }
        b"created" | b"in_progress" | b"queued" | b"keepalive" | b"keep_alive" => Ok(()),
        _ => {
            reply.progress();
            Ok(())
        }
    }
}

impl Event<'_> {
    /// llama.cpp leaves the index out.
    #[inline]
    fn key(&self) -> u64 {
        self.index.unwrap_or_else(|| Reply::key_of(self.item_id))
    }

    #[inline]
    fn find(&self, reply: &Reply) -> Option<usize> {
        reply.find(self.key())
    }

    #[inline]
    fn block(&self, reply: &mut Reply, kind: Kind) -> Decoded<usize> {
        reply.find_or_open(self.key(), kind)
    }
}

/// Folds a response object: a whole reply, or the one in the event `last` that ends a stream.
pub(super) fn response(json: &[u8], reply: &mut Reply, last: Option<&[u8]>) -> Decoded {
    let (mut status, mut details, mut output, mut counts) = (&b""[..], Value::Null, None, None);
    Reader::document(json, |json, key| match key {
        b"status" => json.tag().map(|tag| status = tag),
        b"incomplete_details" => json.tree().map(|tree| details = tree),
        b"output" if json.at_array()? => {
            let items = output.insert(Vec::new());
            json.array(|json| json.raw().map(|raw| items.extend(raw)))
        }
        b"usage" if json.at_object()? => usage::read(json).map(|usage| counts = Some(usage)),
        b"error" => reply.fail_if(json),
        _ => json.skip(),
    })?;
    if output.is_none() && last.is_none() {
        return Ok(());
    }
    // The list may be empty although items came. It is needed only if the events left something out.
    let output = output.unwrap_or_default();
    if output.len() > reply.blocks().len() || !output.is_empty() && reply.blocks().iter().any(|block| !block.closed) {
        reply.start_over();
        // What the caller has seen must not be sent again.
        let events = reply.events.take_if(|_| reply.has_output);
        let folded = (0..).zip(output).try_for_each(|(index, raw)| item(Reader::parse(raw)?, Some(index), true, reply));
        reply.events = reply.events.take().or(events);
        folded?;
    }
    counts.into_iter().for_each(|usage| reply.report(usage));
    let status = last.filter(|kind| matches!(*kind, b"incomplete" | b"failed")).unwrap_or(status);
    let (reason, word) = match (status, text_at(&details, "reason")) {
        (b"failed", _) => {
            reply.state = State::Failed;
            return Ok(());
        }
        (b"completed" | b"", _) => (FinishReason::Stop, "completed".into()),
        (b"incomplete", word @ "content_filter") => (FinishReason::ContentFilter, word.into()),
        (b"incomplete", "") => (FinishReason::Length, "incomplete".into()),
        (b"incomplete", word) => (FinishReason::Length, word.into()),
        (_, _) if last == Some(b"completed") && status != b"cancelled" => (FinishReason::Stop, "completed".into()),
        // Queued, still running or cancelled: whatever it holds is no answer.
        (other, _) => (FinishReason::Failed, String::from_utf8_lossy(other)),
    };
    // A response that calls itself complete must not hide a call that was cut.
    if reason != FinishReason::Stop || reply.finish.is_none() {
        reply.finish = Some((reason, word.into_owned()));
    }
    reply.reach(State::Ended);
    Ok(())
}

/// Opens an item's block, and once the item is `done` completes it.
fn item(mut fields: JsonObject, index: Option<u64>, done: bool, reply: &mut Reply) -> Decoded {
    let id_key = |key| fields.get(key).and_then(Value::as_str).map(|id| Reply::key_of(id.as_bytes()));
    let keys = [index, id_key("id"), id_key("call_id")];
    let is_open = |at: &usize| reply.blocks().get(*at).is_some_and(|block| !block.closed);
    let known = keys.into_iter().flatten().filter(|_| done).filter_map(|key| reply.find(key)).find(is_open);
    let kind = fields.get("type").and_then(Value::as_str).unwrap_or_default().to_owned();
    let is_cut = fields.get("status").is_some_and(|status| status == "incomplete");
    let (kind, text, state) = match kind.as_str() {
        "message" => message(fields.into(), reply),
        "reasoning" => (Kind::Reasoning, reasoning_text(&fields), as_input(fields)),
        "function_call" => {
            let (id, name) = (take_string(&mut fields, "call_id"), take_string(&mut fields, "name"));
            let arguments = match fields.shift_remove("arguments") {
                Some(Value::String(text)) => text,
                other => other.filter(|value| !value.is_null()).map(|value| value.to_string()).unwrap_or_default(),
            };
            fields.retain(|key, _| !matches!(key.as_str(), "type" | "status"));
            (Kind::Call { id, name, position: 0 }, arguments, as_input(fields))
        }
        _ => (Kind::Item(kind), String::new(), as_input(fields)),
    };
    if let Kind::Call { id, .. } = &kind {
        if done && is_cut {
            reply.finish = Some((FinishReason::Length, "incomplete".into()));
        }
        // Taking an event that a gateway sends twice for a second call would run the tool twice.
        let earlier = keys.into_iter().flatten().next().and_then(|key| reply.blocks().get(reply.find(key)?));
        let is_same = |block: &&Block| matches!(&block.kind, Kind::Call { id: known, .. } if known == id);
        if earlier.filter(is_same).is_some_and(|block| !id.is_empty() && block.closed == done && block.text == text) {
            return Ok(());
        }
    }
    let known = known.filter(|&at| reply.blocks().get(at).is_some_and(|block| block.kind.is_like(&kind)));
    let at = match (known, kind) {
        (Some(at), Kind::Call { id, name, .. }) => reply.identify_call(at, id, name).map(|()| at)?,
        (Some(at), _) => at,
        (None, Kind::Call { id, name, .. }) => reply.open_call(id, name)?,
        (None, kind) => reply.open(kind)?,
    };
    keys.into_iter().flatten().try_for_each(|key| reply.name(key, at))?;
    reply.progress();
    // Only a finished item has its whole encrypted content, and only such an item can be sent back.
    if done {
        reply.settle(at, text)?;
        reply.keep(at, state)?;
    }
    Ok(())
}

fn message(item: Value, reply: &mut Reply) -> (Kind, String, JsonObject) {
    let parts = items_at(&item, "content");
    reply.refused |= parts.iter().any(|part| !text_at(part, "refusal").is_empty());
    let pieces = parts.iter().flat_map(|part| [text_at(part, "text"), text_at(part, "refusal")]);
    let text = pieces.chain([text_at(&item, "content")]).collect();
    let annotations: Vec<_> = parts.iter().flat_map(|part| items_at(part, "annotations")).cloned().collect();
    let field = |key| item.get(key).cloned().into();
    let annotations = Some(annotations).filter(|all| !all.is_empty()).into();
    (Kind::Text, text, object([("id", field("id")), ("phase", field("phase")), ("annotations", annotations)]))
}

/// The reasoning itself where the server shows it, else its summary.
fn reasoning_text(item: &JsonObject) -> String {
    let texts = |key| {
        let parts = item.get(key).and_then(Value::as_array).into_iter().flatten();
        parts.map(|part| text_at(part, "text")).filter(|text| !text.is_empty()).collect::<Vec<_>>()
    };
    Some(texts("content").concat()).filter(|text| !text.is_empty()).unwrap_or_else(|| texts("summary").join(PARAGRAPH))
}

/// An item without what only output may have: nulls, such as `status`, and who made it.
fn as_input(mut fields: JsonObject) -> JsonObject {
    fields.retain(|key, value| !value.is_null() && key != "created_by");
    fields
}
