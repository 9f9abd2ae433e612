use serde_json::Value;

use super::CONTAINER;
use crate::error::Result;
use crate::model::{Content, File, FileSource, Part, Role};
use crate::wire::Codec;
use crate::wire::history::{IdRule, Turn, arguments, call_name};
use crate::wire::json::{Writer, text_at};
use crate::wire::prompt_cache::MARKER;

const IDS: IdRule = IdRule::UpTo(64);

pub(super) fn write(turn: &Turn<'_>, codec: &Codec, out: &mut Writer) -> Result<()> {
    let is_sent = |part: &&Part| match (&part.content, turn.state(part)) {
        // The provider writes blank text, and rejects it.
        (Content::Text(text), _) => !text.trim().is_empty(),
        (Content::Reasoning(_), state) => state.is_some_and(is_signed),
        (Content::ProviderItem(kind), state) => state.is_some() && kind != CONTAINER,
        (Content::File(_), _) => turn.role() != Role::Assistant,
        (Content::ToolCall(_) | Content::ToolResult(_), _) => true,
    };
    // A message that ends in thinking is rejected.
    let can_end = |part: &Part| is_sent(&part) && !matches!(part.content, Content::Reasoning(_));
    let end = turn.message.parts().iter().rposition(can_end).map_or(0, |last| last + 1);
    let all = turn.message.parts();
    // Thinking that was written as two blocks is rejected if they come back with nothing between them.
    let is_thinking =
        |at: Option<usize>| at.and_then(|at| all.get(at)).is_some_and(|part| is_sent(&part) && !can_end(part));
    let keeps_apart = |at: usize| is_thinking(at.checked_sub(1)) && is_thinking(Some(at + 1));
    let is_text = |part: &Part| matches!(part.content, Content::Text(_));
    let sent =
        all.iter().enumerate().take(end).filter(|&(at, part)| is_sent(&part) || is_text(part) && keeps_apart(at));
    let mut parts = sent.map(|(_, part)| part).peekable();
    while let Some(part) = parts.next() {
        let mut options = codec.part_options(part);
        // Only blocks take a marker, so a message's goes on its last.
        if parts.peek().is_none()
            && let Some(marker) = codec.options(turn.message.provider_options()).and_then(|mut all| all.remove(MARKER))
        {
            options.get_or_insert_default().entry(MARKER).or_insert(marker);
        }
        out.element(options, |out| block(turn, part, codec, out))?;
    }
    Ok(())
}

/// Whether the message goes back with thinking in it.
pub(super) fn has_thinking(turn: &Turn<'_>) -> bool {
    let is_thinking = |part: &&Part| matches!(part.content, Content::Reasoning(_));
    turn.message.parts().iter().filter(is_thinking).any(|part| turn.state(part).is_some_and(is_signed))
}

/// Thinking that was cut has no signature, and is rejected.
fn is_signed(state: &Value) -> bool {
    !text_at(state, "signature").is_empty() || !text_at(state, "data").is_empty()
}

fn block(turn: &Turn<'_>, part: &Part, codec: &Codec, out: &mut Writer) -> Result<()> {
    let state = turn.state(part);
    match &part.content {
        Content::Text(text) => out.raw(r#"{"type":"text","text":"#).string(if text.is_empty() { " " } else { text }),
        Content::Reasoning(_) if state.is_some_and(|state| state.get("data").is_some()) => {
            out.raw(r#"{"type":"redacted_thinking""#)
        }
        Content::Reasoning(text) => out.raw(r#"{"type":"thinking","thinking":"#).string(text),
        Content::ProviderItem(_) => out.raw("{"),
        Content::File(attached) => file(attached, codec, out)?,
        Content::ToolCall(call) => {
            out.raw(r#"{"type":"tool_use","id":"#).string(&turn.call_id(&call.id, IDS));
            out.raw(r#","name":"#).string(&call_name(&call.name)).raw(r#","input":"#).value(&arguments(call))
        }
        Content::ToolResult(result) => {
            out.raw(r#"{"type":"tool_result","tool_use_id":"#).string(&turn.call_id(&result.call_id, IDS));
            // An error with no content is rejected.
            let content =
                if result.is_error() && result.content.trim().is_empty() { "failed" } else { &result.content };
            out.raw(r#","content":"#).string(content).raw(if result.is_error() { r#","is_error":true"# } else { "" })
        }
    };
    out.state(state).raw("}");
    Ok(())
}

fn file<'w>(file: &File, codec: &Codec, out: &'w mut Writer) -> Result<&'w mut Writer> {
    match &file.name {
        _ if file.is_image() => out.raw(r#"{"type":"image""#),
        _ if !file.is_pdf() => return Err(codec.unsupported(format_args!("files of the type {}", file.media_type))),
        Some(name) => out.raw(r#"{"type":"document","title":"#).string(name),
        None => out.raw(r#"{"type":"document""#),
    };
    Ok(match &file.source {
        FileSource::Url(url) => out.raw(r#","source":{"type":"url","url":"#).string(url).raw("}"),
        FileSource::Base64(data) => {
            out.raw(r#","source":{"type":"base64","media_type":"#).string(&file.media_type);
            out.raw(r#","data":"#).string(data).raw("}")
        }
    })
}
