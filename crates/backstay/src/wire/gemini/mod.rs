//! Gemini's `generateContent`.

mod decode;
mod parts;

use std::borrow::Cow;

use serde_json::{Value, json};

use super::codec::split_instructions;
use super::history::{Turn, check_tool_name};
use super::json::{Decoded, Writer, object, object_or_null};
use super::reply::Reply;
use super::{Codec, Compatibility, Dialect, Draft, Encoded, schema};
use crate::call::{OutputSchema, ReasoningEffort, ToolChoice};
use crate::error::{Error, Result};
use crate::model::{JsonObject, Role, ToolSpec};

/// The provider item of a paused turn, and the field of the request that continues it.
const CONTINUATION: &str = "continuationToken";

pub(super) struct Gemini;

impl Dialect for Gemini {
    fn path(&self, model: &str, stream: bool) -> Cow<'static, str> {
        path(model, if stream { "streamGenerateContent?alt=sse" } else { "generateContent" }).into()
    }

    fn head(&self, draft: &Draft<'_>) -> Result<JsonObject> {
        let (settings, model) = (draft.request.settings(), draft.request.model());
        let config = object_or_null([
            ("temperature", settings.temperature.into()),
            ("topP", settings.top_p.into()),
            ("maxOutputTokens", settings.max_output_tokens.into()),
            ("stopSequences", draft.stop_sequences()),
            ("thinkingConfig", settings.reasoning_effort.map(|effort| thinking(effort, model)).into()),
            ("responseMimeType", draft.format.map(|_| "application/json").into()),
            ("responseJsonSchema", draft.format.cloned().into()),
        ]);
        // Functions beside the provider's own tools are rejected without a flag, and that flag with the mode `AUTO`.
        let is_built_in = |tool: &Value| tool.get("functionDeclarations").is_none();
        let has_functions = !draft.request.tools().is_empty() || !draft.more_tools.iter().all(is_built_in);
        let mixed = has_functions && draft.more_tools.iter().any(is_built_in) && !is_before_3(model);
        let choice = settings.tool_choice.as_ref().filter(|_| draft.has_tools).map(|choice| match choice {
            ToolChoice::Auto if mixed => json!({"mode": "VALIDATED"}),
            ToolChoice::Auto => json!({"mode": "AUTO"}),
            ToolChoice::None => json!({"mode": "NONE"}),
            ToolChoice::Required => json!({"mode": "ANY"}),
            ToolChoice::Tool(name) => json!({"mode": "ANY", "allowedFunctionNames": [name]}),
        });
        let tool_config = object_or_null([
            ("functionCallingConfig", choice.into()),
            ("includeServerSideToolInvocations", mixed.then_some(true).into()),
        ]);
        Ok(object([
            ("generationConfig", config),
            ("toolConfig", tool_config),
            (CONTINUATION, draft.turns.last().and_then(continuation).cloned().into()),
        ]))
    }

    fn tools(&self, tools: &[ToolSpec]) -> Result<Vec<Value>> {
        let encode = |tool: &ToolSpec| {
            check_tool_name(&tool.name, 128, ".:")?;
            if !tool.name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
                return Err(Error::invalid_request(format!(
                    "the tool name {:?} must start with a letter or _",
                    tool.name
                )));
            }
            let parameters = schema::for_gemini(&schema::parameters(tool)?.into());
            Ok(super::declaration(tool, "parametersJsonSchema", parameters))
        };
        Ok(vec![json!({"functionDeclarations": tools.iter().map(encode).collect::<Result<Vec<_>>>()?})])
    }

    fn output_format(&self, output: &OutputSchema, _: &Compatibility) -> Option<Value> {
        Some(schema::for_gemini(&output.schema).into())
    }

    fn formats_beside_tools(&self, model: &str, _: &Compatibility) -> bool {
        !is_before_3(model)
    }

    fn message(&self, turn: &Turn<'_>, codec: &Codec, out: &mut Writer) -> Result<()> {
        parts::write(turn, codec, out)
    }

    fn conversation(&self, draft: &Draft<'_>, messages: &[Encoded<'_>], out: &mut Writer) -> Result<()> {
        // The token stands for what the model has written so far, and goes with the contents of the first request.
        let paused = messages.iter().rev().take_while(|message| continuation(message.turn).is_some()).count();
        let (instructions, dialogue) = split_instructions(messages.split_at(messages.len() - paused).0)?;
        if !instructions.is_empty() {
            out.next().raw(r#""systemInstruction":{"parts":["#).elements(instructions).raw("]}");
        }
        out.next().raw(r#""contents":["#);
        // A turn of results must hold exactly as many parts as there were calls, so the user's words get their own.
        let side = |message: &Encoded<'_>| {
            Some(message.turn.role()).filter(|role| *role != Role::System).unwrap_or(Role::User)
        };
        for run in dialogue.chunk_by(|a, b| side(a) == side(b)) {
            let role = if run.iter().all(|message| side(message) == Role::Assistant) { "model" } else { "user" };
            out.next().raw(r#"{"role":""#).raw(role).raw(r#"","parts":["#).elements(run.iter().copied());
            out.raw("]").fields(&draft.codec.run_options(run)).raw("}");
        }
        out.raw("]");
        Ok(())
    }

    fn body(&self, json: &[u8], reply: &mut Reply) -> Decoded {
        decode::fold(json, reply)
    }

    fn event(&self, json: &[u8], reply: &mut Reply) -> Decoded {
        decode::fold(json, reply)
    }
}

/// The name of a model as a resource, such as `models/gemini-3-pro` or `tunedModels/mine`.
pub(super) fn resource(model: &str) -> String {
    if model.starts_with("models/") || model.starts_with("tunedModels/") {
        model.to_owned()
    } else {
        format!("models/{model}")
    }
}

/// A model's name stays inside its path, whatever it holds.
pub(super) fn path(model: &str, method: &str) -> String {
    let mut path = String::new();
    for segment in resource(model).split('/').filter(|segment| !matches!(*segment, "" | "." | "..")) {
        path.extend((!path.is_empty()).then_some('/'));
        for byte in segment.bytes() {
            match byte {
                b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'-' | b'_' | b'.' | b'@' => path.push(byte.into()),
                _ => path.push_str(&format!("%{byte:02X}")),
            }
        }
    }
    path + ":" + method
}

fn continuation<'t>(turn: &'t Turn<'_>) -> Option<&'t Value> {
    turn.item(CONTINUATION)?.get(CONTINUATION)
}

fn is_before_3(model: &str) -> bool {
    model.contains("gemini-1.") || model.contains("gemini-2.")
}

fn thinking(effort: ReasoningEffort, model: &str) -> Value {
    let level = match effort {
        ReasoningEffort::None => "MINIMAL",
        ReasoningEffort::Low => "LOW",
        ReasoningEffort::Medium => "MEDIUM",
        ReasoningEffort::High => "HIGH",
    };
    let amount = match is_before_3(model) {
        true => ("thinkingBudget", super::reasoning_budget(effort).into()),
        false => ("thinkingLevel", level.into()),
    };
    object([amount, ("includeThoughts", (effort != ReasoningEffort::None).then_some(true).into())]).into()
}
