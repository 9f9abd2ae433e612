use super::CONTINUATION;
use crate::error::Result;
use crate::model::{Content, FileSource, Part};
use crate::wire::Codec;
use crate::wire::history::{Turn, arguments, call_name, is_made_up};
use crate::wire::json::Writer;

/// Stands for the signature of a call that another model made.
const UNSIGNED: &str = r#","thoughtSignature":"skip_thought_signature_validator""#;

pub(super) fn write(turn: &Turn<'_>, codec: &Codec, out: &mut Writer) -> Result<()> {
    let is_sent = |part: &&Part| match &part.content {
        // A stream may end with an empty part that bears the signature.
        Content::Text(text) => !text.is_empty() || turn.state(part).is_some(),
        Content::Reasoning(_) => turn.native,
        Content::ProviderItem(kind) => turn.state(part).is_some() && kind != CONTINUATION,
        Content::File(_) | Content::ToolCall(_) | Content::ToolResult(_) => true,
    };
    let mut first_call = true;
    for part in turn.message.parts().iter().filter(is_sent) {
        out.element(codec.part_options(part), |out| {
            match &part.content {
                Content::Text(text) => out.raw(r#"{"text":"#).string(text),
                Content::Reasoning(text) => out.raw(r#"{"thought":true,"text":"#).string(text),
                Content::ProviderItem(_) => out.raw("{"),
                Content::File(file) => match &file.source {
                    FileSource::Base64(data) => out.raw(r#"{"inlineData":{"data":"#).string(data),
                    FileSource::Url(url) => out.raw(r#"{"fileData":{"fileUri":"#).string(url),
                }
                .raw(r#","mimeType":"#)
                .string(&file.media_type)
                .raw("}"),
                Content::ToolCall(call) => {
                    identify(turn, &call.id, &call.name, out.raw(r#"{"functionCall":{"#));
                    out.raw(r#","args":"#).value(&arguments(call)).raw("}");
                    out.raw(if std::mem::take(&mut first_call) && !turn.native { UNSIGNED } else { "" })
                }
                Content::ToolResult(result) => {
                    identify(turn, &result.call_id, &result.name, out.raw(r#"{"functionResponse":{"#));
                    out.raw(if result.is_error() { r#","response":{"error":"# } else { r#","response":{"output":"# });
                    out.string(&result.content).raw("}}")
                }
            };
            out.state(turn.state(part)).raw("}");
            Ok(())
        })?;
    }
    Ok(())
}

/// Writes a call's name, and its id only if this model gave it. Without ids, results pair with calls by their order.
fn identify(turn: &Turn<'_>, id: &str, name: &str, out: &mut Writer) {
    let is_declarable = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:".contains(c));
    out.raw(r#""name":"#).string(&if is_declarable { name.into() } else { call_name(name) });
    if turn.native && !is_made_up(id) {
        out.raw(r#","id":"#).string(id);
    }
}
