use serde_json::Value;

use super::{DETAILS, FIELD, SIGNED_FIELDS};
use crate::error::Result;
use crate::model::{Content, File, FileSource, Part, Role};
use crate::wire::history::{IdRule, Turn, arguments, call_name};
use crate::wire::json::{Writer, text_at};
use crate::wire::{Codec, ReasoningReplay};

pub(super) fn write(turn: &Turn<'_>, codec: &Codec, out: &mut Writer) -> Result<()> {
    let message = &*turn.message;
    let ids = if codec.server.short_call_ids { IdRule::NineAlphanumerics } else { IdRule::UpTo(40) };
    let options = || codec.options(message.provider_options());
    if let [part @ Part { content: Content::ToolResult(result), .. }] = message.parts() {
        return out.element(codec.joint_options(message, part), |out| {
            out.raw(r#"{"role":"tool","tool_call_id":"#).string(&turn.call_id(&result.call_id, ids));
            out.raw(r#","content":"#).string(&result.content).raw("}");
            Ok(())
        });
    }
    match turn.role() {
        Role::Assistant if !has_text(turn) && message.tool_calls().next().is_none() => Ok(()),
        Role::Assistant => out.element(options(), |out| assistant(turn, codec, ids, out)),
        role => out.element(options(), |out| {
            out.raw(if role == Role::System { r#"{"role":"system""# } else { r#"{"role":"user""# });
            content(turn, codec, None, out)?;
            out.raw("}");
            Ok(())
        }),
    }
}

fn has_text(turn: &Turn<'_>) -> bool {
    turn.message.parts().iter().any(|part| matches!(&part.content, Content::Text(text) if !text.is_empty()))
}

fn assistant(turn: &Turn<'_>, codec: &Codec, ids: IdRule, out: &mut Writer) -> Result<()> {
    out.raw(r#"{"role":"assistant""#);
    let replay = codec.server.reasoning_replay;
    let reasoning = turn.message.parts().iter().find_map(|part| match &part.content {
        Content::Reasoning(text) if replay != ReasoningReplay::Never => Some((text.as_str(), turn.state(part)?)),
        _ => None,
    });
    let (text, state) = reasoning.unwrap_or(("", &Value::Null));
    let mut thinking = None;
    match (state.get(DETAILS), text_at(state, FIELD)) {
        (Some(details), _) => drop(out.next().string(DETAILS).raw(":").value(details)),
        (None, "content") => thinking = Some(text),
        (None, "") if replay == ReasoningReplay::Required => drop(out.raw(r#","reasoning_content":"""#)),
        (None, "") => {}
        (None, field) => drop(out.next().string(field).raw(":").string(text)),
    }
    if has_text(turn) || thinking.is_some() {
        content(turn, codec, thinking, out)?;
    } else {
        out.raw(r#","content":null"#);
    }
    if turn.message.tool_calls().next().is_some() {
        out.raw(r#","tool_calls":["#);
        for part in turn.message.parts() {
            let Content::ToolCall(call) = &part.content else { continue };
            out.element(codec.part_options(part), |out| {
                out.raw(r#"{"id":"#).string(&turn.call_id(&call.id, ids));
                out.raw(r#","type":"function","function":{"name":"#).string(&call_name(&call.name));
                out.raw(r#","arguments":"#).json_string(&arguments(call)).raw("}").state(turn.state(part)).raw("}");
                Ok(())
            })?;
        }
        out.raw("]");
    }
    out.state(turn.item(SIGNED_FIELDS)).raw("}");
    Ok(())
}

/// Writes `content` as a string where it can, since not every server takes a list.
fn content(turn: &Turn<'_>, codec: &Codec, thinking: Option<&str>, out: &mut Writer) -> Result<()> {
    let from_user = turn.role() != Role::Assistant;
    let parts = || {
        turn.message.parts().iter().filter(move |part| match part.content {
            Content::Text(_) => true,
            Content::File(_) => from_user,
            _ => false,
        })
    };
    let is_plain = |part: &Part| matches!(part.content, Content::Text(_)) && codec.part_options(part).is_none();
    if thinking.is_none() && parts().all(is_plain) {
        out.raw(r#","content":""#);
        for (position, part) in parts().enumerate() {
            if let Content::Text(text) = &part.content {
                // A model's parts are pieces of one text. A person's are paragraphs.
                out.raw(if position > 0 && from_user { r"\n\n" } else { "" }).escaped(text);
            }
        }
        out.raw("\"");
        return Ok(());
    }
    out.raw(r#","content":["#);
    if let Some(text) = thinking {
        out.raw(r#"{"type":"thinking","thinking":[{"type":"text","text":"#).string(text).raw("}]}");
    }
    for part in parts() {
        out.element(codec.part_options(part), |out| {
            match &part.content {
                Content::File(attached) => file(attached, codec, out)?,
                Content::Text(text) => drop(out.raw(r#"{"type":"text","text":"#).string(text).raw("}")),
                _ => {}
            }
            Ok(())
        })?;
    }
    out.raw("]");
    Ok(())
}

fn file(file: &File, codec: &Codec, out: &mut Writer) -> Result<()> {
    if file.is_image() {
        out.raw(r#"{"type":"image_url","image_url":{"url":"#).file_url(file).raw("}}");
    } else if !file.is_pdf() {
        return Err(codec.unsupported(format_args!("files of the type {}", file.media_type)));
    } else if matches!(file.source, FileSource::Url(_)) && !codec.server.pdf_urls {
        return Err(codec.unsupported("a PDF by its address: send its bytes"));
    } else {
        out.raw(r#"{"type":"file","file":{"filename":"#).string(file.name.as_deref().unwrap_or("document.pdf"));
        out.raw(r#","file_data":"#).file_url(file).raw("}}");
    }
    Ok(())
}
