//! OpenAI's Responses. Nothing is stored at the provider: every request carries the whole conversation.

mod decode;
mod items;

use std::borrow::Cow;

use serde_json::{Value, json};

use super::history::{Turn, check_tool_name};
use super::json::{Decoded, Writer, object};
use super::reply::Reply;
use super::{Codec, Compatibility, Dialect, Draft, Encoded, schema};
use crate::call::{OutputSchema, ReasoningEffort, ToolChoice};
use crate::error::Result;
use crate::model::{JsonObject, ToolSpec};

pub(super) struct Responses;

impl Dialect for Responses {
    fn path(&self, _: &str, _: bool) -> Cow<'static, str> {
        "responses".into()
    }

    fn head(&self, draft: &Draft<'_>) -> Result<JsonObject> {
        let settings = draft.request.settings();
        if !settings.stop_sequences.is_empty() {
            return Err(draft.codec.unsupported("stop sequences over the Responses protocol"));
        }
        let choice = settings.tool_choice.as_ref().filter(|_| draft.has_tools).map(|choice| match choice {
            ToolChoice::Tool(name) => json!({"type": "function", "name": name}),
            mode => json!(mode),
        });
        let reasons = settings.reasoning_effort.is_some_and(|effort| effort != ReasoningEffort::None);
        Ok(object([
            ("model", draft.request.model().into()),
            ("stream", draft.stream.then_some(true).into()),
            ("store", false.into()),
            ("temperature", settings.temperature.into()),
            ("top_p", settings.top_p.into()),
            ("max_output_tokens", settings.max_output_tokens.into()),
            ("reasoning", settings.reasoning_effort.map(|effort| json!({"effort": effort})).into()),
            // OpenAI sends it unasked. Older servers do not, and models that never reason reject the request for it.
            ("include", reasons.then(|| json!(["reasoning.encrypted_content"])).into()),
            ("tool_choice", choice.into()),
            ("text", draft.format.map(|format| json!({"format": format})).into()),
        ]))
    }

    fn tools(&self, tools: &[ToolSpec]) -> Result<Vec<Value>> {
        let encode = |tool: &ToolSpec| {
            check_tool_name(&tool.name, 64, "")?;
            // Without the flag the server makes the tool strict, and so its optional arguments required.
            let mut function = object([("type", "function".into()), ("strict", false.into())]);
            function.extend(super::declaration(tool, "parameters", schema::parameters(tool)?));
            Ok(function.into())
        };
        tools.iter().map(encode).collect()
    }

    fn output_format(&self, output: &OutputSchema, _: &Compatibility) -> Option<Value> {
        let mut format = schema::for_openai(output, false)?;
        format.insert("type".into(), "json_schema".into());
        Some(format.into())
    }

    fn message(&self, turn: &Turn<'_>, codec: &Codec, out: &mut Writer) -> Result<()> {
        items::write(turn, codec, out)
    }

    fn conversation(&self, _: &Draft<'_>, messages: &[Encoded<'_>], out: &mut Writer) -> Result<()> {
        out.next().raw(r#""input":["#).elements(messages).raw("]");
        Ok(())
    }

    fn body(&self, json: &[u8], reply: &mut Reply) -> Decoded {
        decode::response(json, reply, None)
    }

    fn event(&self, json: &[u8], reply: &mut Reply) -> Decoded {
        decode::event(json, reply)
    }
}
