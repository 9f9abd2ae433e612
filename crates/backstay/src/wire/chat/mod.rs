//! OpenAI's Chat Completions, and the many servers that copy it.

mod calls;
mod decode;
mod messages;

use std::borrow::Cow;

use serde_json::{Value, json};

use super::history::{Turn, check_tool_name};
use super::json::{Decoded, Writer, object};
use super::reply::{Reply, State};
use super::{Codec, Compatibility, Dialect, Draft, Encoded, SchemaSupport, ToolChoiceSupport, prompt_cache, schema};
use crate::call::{OutputSchema, ToolChoice};
use crate::error::Result;
use crate::model::{FinishReason, JsonObject, Role, ToolSpec};

/// In the state of reasoning: the field that its text came in, and OpenRouter's signed blocks.
const FIELD: &str = "field";
const DETAILS: &str = "reasoning_details";
/// The provider item that holds the fields of a message which carry a signature.
const SIGNED_FIELDS: &str = "signed_fields";

pub(super) struct ChatCompletions;

impl Dialect for ChatCompletions {
    fn path(&self, _: &str, _: bool) -> Cow<'static, str> {
        "chat/completions".into()
    }

    fn head(&self, draft: &Draft<'_>) -> Result<JsonObject> {
        let (settings, server, model) = (draft.request.settings(), &draft.codec.server, draft.request.model());
        let choice = settings.tool_choice.as_ref().filter(|_| draft.has_tools);
        let choice = match (choice, server.tool_choice) {
            (None, _) | (_, ToolChoiceSupport::Absent) => Value::Null,
            (Some(ToolChoice::Tool(_)), ToolChoiceSupport::Unnamed) => "required".into(),
            (Some(ToolChoice::Tool(name)), _) => json!({"type": "function", "function": {"name": name}}),
            (Some(mode), _) => json!(mode),
        };
        let completion_cap = server.max_completion_tokens || is_openai_reasoning_model(model);
        let cache = server.cache_markers.then(|| prompt_cache::markers(draft).conversation);
        Ok(object([
            ("model", model.into()),
            ("stream", draft.stream.then_some(true).into()),
            ("stream_options", (draft.stream && server.stream_options).then(|| json!({"include_usage": true})).into()),
            ("temperature", settings.temperature.into()),
            ("top_p", settings.top_p.into()),
            (if completion_cap { "max_completion_tokens" } else { "max_tokens" }, settings.max_output_tokens.into()),
            ("stop", draft.stop_sequences()),
            ("reasoning_effort", json!(settings.reasoning_effort)),
            ("tool_choice", choice),
            ("response_format", draft.format.cloned().into()),
            (prompt_cache::MARKER, cache.into()),
        ]))
    }

    fn tools(&self, tools: &[ToolSpec]) -> Result<Vec<Value>> {
        let encode = |tool: &ToolSpec| {
            check_tool_name(&tool.name, 64, "")?;
            let function = super::declaration(tool, "parameters", schema::parameters(tool)?);
            Ok(json!({"type": "function", "function": function}))
        };
        tools.iter().map(encode).collect()
    }

    fn output_format(&self, output: &OutputSchema, server: &Compatibility) -> Option<Value> {
        let format = schema::for_openai(output, server.schemas == SchemaSupport::Any)?;
        match server.schemas {
            SchemaSupport::Any | SchemaSupport::Objects => Some(json!({"type": "json_schema", "json_schema": format})),
            SchemaSupport::JsonMode => Some(json!({"type": "json_object"})),
            SchemaSupport::Absent => None,
        }
    }

    /// A gateway hands the schema on, and Claude takes less than OpenAI's strict mode does.
    fn output_format_for_claude(&self, output: &OutputSchema, server: &Compatibility) -> Option<Value> {
        let mut format = self.output_format(output, server)?;
        if let (SchemaSupport::Objects, Some(Value::Object(wrapped))) = (server.schemas, format.get_mut("json_schema"))
        {
            wrapped
                .extend(object([("schema", schema::for_anthropic(&output.schema)?.into()), ("strict", true.into())]));
        }
        Some(format)
    }

    fn formats_beside_tools(&self, _: &str, server: &Compatibility) -> bool {
        server.schemas_beside_tools
    }

    fn message(&self, turn: &Turn<'_>, codec: &Codec, out: &mut Writer) -> Result<()> {
        messages::write(turn, codec, out)
    }

    fn conversation(&self, draft: &Draft<'_>, messages: &[Encoded<'_>], out: &mut Writer) -> Result<()> {
        out.next().raw(r#""messages":["#);
        let mut after_result = false;
        for message in messages {
            if draft.codec.server.reply_after_results {
                let role = message.turn.role();
                if after_result && matches!(role, Role::User | Role::System) {
                    out.raw(r#",{"role":"assistant","content":"OK"}"#);
                }
                after_result = role == Role::Tool;
            }
            out.next().raw(&message.json);
        }
        out.raw("]");
        Ok(())
    }

    fn body(&self, json: &[u8], reply: &mut Reply) -> Decoded {
        decode::fold(json, reply, true)?;
        self.ends_at_done(reply);
        Ok(())
    }

    fn event(&self, json: &[u8], reply: &mut Reply) -> Decoded {
        decode::fold(json, reply, false)
    }

    fn ends_at_done(&self, reply: &mut Reply) -> bool {
        // Ollama and Snowflake give no finish reason with a complete answer. With no answer either, nothing came.
        let whole = reply.state == State::Open && !reply.blocks().is_empty();
        if whole {
            reply.finish.get_or_insert((FinishReason::Stop, String::new()));
        }
        whole
    }
}

/// These reject `max_tokens`, whatever gateway they are behind.
fn is_openai_reasoning_model(model: &str) -> bool {
    matches!(model.as_bytes(), [b'o', b'1'..=b'9', ..] | [b'g', b'p', b't', b'-', b'5'..=b'9', ..])
}
