use serde_json::Value;

use crate::error::Result;
use crate::model::{Content, File, FileSource, Part, Role};
use crate::wire::Codec;
use crate::wire::history::{IdRule, Turn, arguments, call_name};
use crate::wire::json::{Writer, items_at, text_at};

const IDS: IdRule = IdRule::UpTo(64);

pub(super) fn write(turn: &Turn<'_>, codec: &Codec, out: &mut Writer) -> Result<()> {
    let message = &*turn.message;
    if let [part @ Part { content: Content::ToolResult(result), .. }] = message.parts() {
        return out.element(codec.joint_options(message, part), |out| {
            out.raw(r#"{"type":"function_call_output","call_id":"#).string(&turn.call_id(&result.call_id, IDS));
            out.raw(r#","output":"#).string(&result.content);
            // A call that the model's own program made is answered to that program.
            let call = turn.call.and_then(|call| turn.state(call)).unwrap_or(&Value::Null);
            out.state_where(call, |key| key == "caller").raw("}");
            Ok(())
        });
    }
    if turn.role() == Role::Assistant {
        return assistant(turn, codec, out);
    }
    let parts = || message.parts().iter().filter(|part| matches!(part.content, Content::Text(_) | Content::File(_)));
    if parts().next().is_some() {
        out.element(codec.options(message.provider_options()), |out| {
            out.raw(if turn.role() == Role::System { r#"{"role":"system""# } else { r#"{"role":"user""# });
            out.raw(r#","content":["#);
            for part in parts() {
                out.element(codec.part_options(part), |out| {
                    match &part.content {
                        Content::File(attached) => file(attached, out),
                        Content::Text(text) => drop(out.raw(r#"{"type":"input_text","text":"#).string(text).raw("}")),
                        _ => {}
                    }
                    Ok(())
                })?;
            }
            out.raw("]}");
            Ok(())
        })?;
    }
    // Such as the caller's answer to a provider-run tool's request for approval.
    for part in message.parts().iter().filter(|part| matches!(part.content, Content::ProviderItem(_))) {
        turn.state(part).into_iter().for_each(|item| _ = out.next().value(item));
    }
    Ok(())
}

fn assistant(turn: &Turn<'_>, codec: &Codec, out: &mut Writer) -> Result<()> {
    let is_reasoning = |part: &Part| matches!(part.content, Content::Reasoning(_));
    let is_item = |part: &Part| match &part.content {
        Content::Text(text) => !text.is_empty() || turn.state(part).is_some(),
        Content::ProviderItem(_) => turn.state(part).is_some(),
        other => matches!(other, Content::ToolCall(_)),
    };
    // Reasoning with no item after it is rejected.
    let end = turn.message.parts().iter().rposition(is_item).map_or(0, |last| last + 1);
    let parts = || turn.message.parts().iter().take(end);
    // So is reasoning that is only an id, since nothing was stored. And an item's id is rejected without its reasoning.
    let replayable = |part: &Part| turn.state(part).is_some_and(holds_reasoning);
    let with_ids = parts().filter(|part| is_reasoning(part)).all(replayable);
    for part in parts().filter(|part| is_item(part) || is_reasoning(part) && replayable(part)) {
        let state = turn.state(part).unwrap_or(&Value::Null);
        let options = match part.content {
            Content::Text(_) => codec.joint_options(&turn.message, part),
            _ => codec.part_options(part),
        };
        out.element(options, |out| {
            match &part.content {
                Content::Text(text) => {
                    out.raw(r#"{"type":"message","role":"assistant""#).state_where(state, |key| key == "phase");
                    if with_ids && !text_at(state, "id").is_empty() {
                        out.state_where(state, |key| key == "id").raw(r#","status":"completed""#);
                        out.raw(r#","content":[{"type":"output_text","text":"#).string(text);
                        out.raw(r#","annotations":"#).value(items_at(state, "annotations")).raw("}]}");
                    } else {
                        out.raw(r#","content":"#).string(text).raw("}");
                    }
                }
                Content::ToolCall(call) => {
                    out.raw(r#"{"type":"function_call","call_id":"#).string(&turn.call_id(&call.id, IDS));
                    out.raw(r#","name":"#).string(&call_name(&call.name));
                    out.raw(r#","arguments":"#).json_string(&arguments(call));
                    out.state_where(state, |key| with_ids || key != "id").raw("}");
                }
                _ => drop(out.value(state)),
            }
            Ok(())
        })?;
    }
    Ok(())
}

fn holds_reasoning(item: &Value) -> bool {
    !text_at(item, "encrypted_content").is_empty() || !items_at(item, "content").is_empty()
}

fn file(file: &File, out: &mut Writer) {
    match (file.is_image(), &file.source) {
        (true, _) => out.raw(r#"{"type":"input_image","detail":"auto","image_url":"#),
        (false, FileSource::Url(_)) => out.raw(r#"{"type":"input_file","file_url":"#),
        (false, FileSource::Base64(_)) => {
            let name = file.name.as_deref().unwrap_or(if file.is_pdf() { "document.pdf" } else { "document" });
            out.raw(r#"{"type":"input_file","filename":"#).string(name).raw(r#","file_data":"#)
        }
    };
    out.file_url(file).raw("}");
}
