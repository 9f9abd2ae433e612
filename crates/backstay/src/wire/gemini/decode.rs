use serde_json::Value;

use super::CONTINUATION;
use crate::model::{File, FileSource, FinishReason, JsonObject, Usage};
use crate::wire::json::{Decoded, Malformed, Reader, object, take_string};
use crate::wire::reply::{Kind, Reply, State};

/// Folds a whole response or a chunk, which have one shape.
pub(super) fn fold(json: &[u8], reply: &mut Reply) -> Decoded {
    let (mut counts, mut first) = (None, true);
    Reader::document(json, |json, key| match key {
        // Only the first of several answers is read.
        b"candidates" => {
            json.array(|json| if std::mem::take(&mut first) { candidate(json, reply) } else { json.skip() })
        }
        b"usageMetadata" => usage(json, reply.usage).map(|usage| counts = Some(usage)),
        b"promptFeedback" => json.object(|json, key| match key {
            b"blockReason" => json.tag().map(|word| {
                if !word.ends_with(b"_UNSPECIFIED") {
                    end(reply, FinishReason::ContentFilter, word);
                }
            }),
            _ => json.skip(),
        }),
        b"responseId" if reply.id.is_none() && json.at_string()? => json.append_to(reply.id.insert(String::new())),
        b"error" => reply.fail_if(json),
        _ => json.skip(),
    })?;
    counts.into_iter().for_each(|usage| reply.report(usage));
    Ok(())
}

fn candidate(json: &mut Reader<'_>, reply: &mut Reply) -> Decoded {
    reply.start();
    let mut word = &b""[..];
    json.object(|json, key| match key {
        b"content" => {
            json.object(|json, key| if key == b"parts" { json.array(|json| part(json, reply)) } else { json.skip() })
        }
        b"finishReason" => json.tag().map(|tag| word = tag),
        // It may come in an earlier chunk than the finish reason.
        b"continuationToken" if json.at_string()? => json.append_to(reply.checkpoint.insert(String::new())),
        _ => json.skip(),
    })?;
    let reason = match word {
        b"" | b"FINISH_REASON_UNSPECIFIED" => return Ok(()),
        b"STOP" => FinishReason::Stop,
        b"CONTINUATION" if let Some(token) = reply.checkpoint.take().filter(|token| !token.is_empty()) => {
            let at = reply.open(Kind::Item(CONTINUATION.into()))?;
            reply.keep(at, object([(CONTINUATION, token.into())]))?;
            FinishReason::Paused
        }
        b"MAX_TOKENS" | b"CONTINUATION" => FinishReason::Length,
        // The call is whole, but its tool was not declared. The caller can tell the model so.
        b"UNEXPECTED_TOOL_CALL" if reply.has_calls() => FinishReason::ToolCalls,
        b"UNEXPECTED_TOOL_CALL" | b"MALFORMED_FUNCTION_CALL" | b"MALFORMED_RESPONSE" => FinishReason::Failed,
        b"MISSING_THOUGHT_SIGNATURE" | b"TOO_MANY_TOOL_CALLS" | b"NO_IMAGE" => FinishReason::Failed,
        b"SAFETY" | b"RECITATION" | b"BLOCKLIST" | b"PROHIBITED_CONTENT" | b"SPII" => FinishReason::ContentFilter,
        b"MODEL_ARMOR" | b"LANGUAGE" | b"ESCALATION" | b"PUP_LIMITED_DISABLED" => FinishReason::ContentFilter,
        _ if word.starts_with(b"IMAGE_") => FinishReason::ContentFilter,
        _ => FinishReason::Other,
    };
    end(reply, reason, word);
    Ok(())
}

/// There is no last event, and more may follow a finish reason, so the stream is read to its end.
fn end(reply: &mut Reply, reason: FinishReason, word: &[u8]) {
    if !word.is_empty() {
        reply.finish = Some((reason, String::from_utf8_lossy(word).into_owned()));
        reply.reach(State::MaybeWhole);
    }
}

fn part(json: &mut Reader<'_>, reply: &mut Reply) -> Decoded {
    let (mut text, mut thought, mut rest) = (None, false, None::<JsonObject>);
    json.object(|json, key| match key {
        b"text" if json.at_string()? => json.append_to(text.insert(String::new())),
        b"thought" => json.raw().map(|raw| thought = raw == Some(b"true")),
        _ => {
            let field = object([(&String::from_utf8_lossy(key), json.tree()?)]);
            rest.get_or_insert_default().extend(field);
            Ok(())
        }
    })?;
    let (has_text, text) = (text.is_some(), text.unwrap_or_default());
    let kind = if thought { Kind::Reasoning } else { Kind::Text };
    let rest = rest.filter(|rest| !rest.is_empty());
    if !text.is_empty()
        || rest.as_ref().is_some_and(|rest| !has_text && rest.keys().any(|key| key != "thoughtSignature"))
    {
        // Output after a finish reason needs a finish reason of its own.
        reply.reach(State::Open);
    }
    let Some(mut rest) = rest else {
        // A signature stays on the very part that bore it, so only unsigned text is joined.
        let last = reply.blocks().iter().enumerate().next_back();
        return match last.filter(|(_, block)| !block.closed && block.kind.is_like(&kind)) {
            Some((at, _)) => reply.append(at, text),
            None if text.is_empty() => Ok(()),
            None => reply.open(kind).and_then(|at| reply.append(at, text)),
        };
    };
    let (at, text) = if let Some(Value::Object(mut call)) = rest.shift_remove("functionCall") {
        if call.contains_key("partialArgs") || call.get("willContinue").is_some_and(|more| more == true) {
            return Err(Malformed::new("arguments in pieces (streamFunctionCallArguments) are not supported"));
        }
        let at = reply.open_call(take_string(&mut call, "id"), take_string(&mut call, "name"))?;
        (at, call.get("args").map(Value::to_string).unwrap_or_default())
    } else if !thought && let Some(Value::Object(mut blob)) = rest.shift_remove("inlineData") {
        let (media_type, data) = (take_string(&mut blob, "mimeType"), take_string(&mut blob, "data"));
        reply.charge(data.len())?;
        reply.progress();
        (
            reply.open(Kind::File(Box::new(File { media_type, source: FileSource::Base64(data), name: None })))?,
            String::new(),
        )
    } else if let Some(name) = rest.keys().find(|key| !has_text && *key != "thoughtSignature").cloned() {
        rest.extend(object([("thought", thought.then_some(true).into())]));
        (reply.open(Kind::Item(name))?, String::new())
    } else {
        (reply.open(kind)?, text)
    };
    reply.settle(at, text)?;
    reply.keep(at, rest)
}

/// Each chunk repeats the counts so far. A chunk that has none leaves the earlier ones.
fn usage(json: &mut Reader<'_>, earlier: Usage) -> Decoded<Usage> {
    let (mut prompt, mut tool_prompt, mut answer, mut usage) = (None, None, None, earlier);
    let mut thoughts = None;
    json.object(|json, key| {
        let count = match key {
            b"promptTokenCount" => &mut prompt,
            b"toolUsePromptTokenCount" => &mut tool_prompt,
            b"candidatesTokenCount" => &mut answer,
            b"thoughtsTokenCount" => &mut thoughts,
            b"cachedContentTokenCount" => &mut usage.cached_tokens,
            _ => return json.skip(),
        };
        json.count().map(|new| *count = new.or(*count))
    })?;
    // The protocol leaves a count of zero out.
    let sum = |a: Option<u64>, b: Option<u64>| a.unwrap_or(0).saturating_add(b.unwrap_or(0));
    usage.reasoning_tokens = thoughts.or(earlier.reasoning_tokens);
    if prompt.is_some() {
        usage.input_tokens = Some(sum(prompt, tool_prompt));
    }
    if prompt.or(answer).or(thoughts).is_some() {
        let earlier_answer = earlier.output_tokens.map(|all| all.saturating_sub(earlier.reasoning_tokens.unwrap_or(0)));
        usage.output_tokens = Some(sum(answer.or(earlier_answer), usage.reasoning_tokens));
    }
    Ok(usage)
}
