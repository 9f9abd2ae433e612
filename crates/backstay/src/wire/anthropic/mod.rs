//! Anthropic's Messages.

mod blocks;
mod decode;
mod handover;

use std::borrow::Cow;

use serde_json::{Value, json};

use super::codec::split_instructions;
use super::history::{Turn, check_tool_name};
use super::json::{Decoded, Writer, object, object_or_null};
use super::prompt_cache::{self, MARKER};
use super::reply::Reply;
use super::{Codec, Compatibility, Dialect, Draft, Encoded, schema};
use crate::call::{OutputSchema, ReasoningEffort, ToolChoice};
use crate::error::{Error, Result};
use crate::model::{JsonObject, Role, ToolSpec};

/// The provider item for the sandbox in which a turn's code runs. It is a field of the request, not a block.
const CONTAINER: &str = "container";
const SMALLEST_BUDGET: u32 = 1024;

pub(super) struct Messages;

impl Dialect for Messages {
    fn path(&self, _: &str, _: bool) -> Cow<'static, str> {
        "v1/messages".into()
    }

    fn head(&self, draft: &Draft<'_>) -> Result<JsonObject> {
        let (settings, model) = (draft.request.settings(), draft.request.model());
        if let Some(temperature) = settings.temperature.filter(|temperature| *temperature > 1.0) {
            return Err(Error::invalid_request(format!("temperature is {temperature}, but Anthropic takes 0 to 1")));
        }
        let cap = settings.max_output_tokens.unwrap_or_else(|| default_cap(model, draft.stream));
        let (thinking, effort) = match settings.reasoning_effort {
            None => (Value::Null, None),
            Some(ReasoningEffort::None) => (json!({"type": "disabled"}), None),
            // These models reject a budget in the middle of a turn that began without thinking, as on another model.
            Some(_) if takes_budget(model) && model.contains("claude") && began_without_thinking(draft.turns) => {
                (Value::Null, None)
            }
            Some(effort) if takes_budget(model) => {
                (json!({"type": "enabled", "budget_tokens": budget(effort, cap)?}), None)
            }
            Some(effort) => (json!({"type": "adaptive", "display": "summarized"}), Some(effort)),
        };
        let choice = settings.tool_choice.as_ref().filter(|_| draft.has_tools).map(|choice| match choice {
            ToolChoice::Tool(name) => json!({"type": "tool", "name": name}),
            ToolChoice::Required => json!({"type": "any"}),
            mode => json!({"type": mode}),
        });
        // A container expires, so it is named only while its turn goes on.
        let unfinished = draft.turns.iter().rfind(|turn| turn.role() != Role::Tool);
        Ok(object([
            ("model", model.into()),
            ("max_tokens", cap.into()),
            ("stream", draft.stream.then_some(true).into()),
            ("temperature", settings.temperature.into()),
            ("top_p", settings.top_p.into()),
            ("stop_sequences", draft.stop_sequences()),
            ("thinking", thinking),
            ("output_config", object_or_null([("effort", json!(effort)), ("format", draft.format.cloned().into())])),
            ("tool_choice", choice.into()),
            (CONTAINER, unfinished.and_then(|turn| turn.item(CONTAINER)?.get("id")).cloned().into()),
        ]))
    }

    fn tools(&self, tools: &[ToolSpec]) -> Result<Vec<Value>> {
        let encode = |tool: &ToolSpec| {
            check_tool_name(&tool.name, 128, "")?;
            Ok(super::declaration(tool, "input_schema", schema::parameters(tool)?).into())
        };
        tools.iter().map(encode).collect()
    }

    fn output_format(&self, output: &OutputSchema, _: &Compatibility) -> Option<Value> {
        Some(json!({"type": "json_schema", "schema": schema::for_anthropic(&output.schema)?}))
    }

    fn message(&self, turn: &Turn<'_>, codec: &Codec, out: &mut Writer) -> Result<()> {
        blocks::write(turn, codec, out)
    }

    fn conversation(&self, draft: &Draft<'_>, messages: &[Encoded<'_>], out: &mut Writer) -> Result<()> {
        let (instructions, dialogue) = split_instructions(messages)?;
        let markers = prompt_cache::markers(draft);
        // On a block, as gateways to Bedrock and Vertex reject a marker at the top of the request.
        let mark = |out: &mut Writer, last: &Encoded<'_>, marker: &Value| {
            if !marker.is_null() && last.turn.role() != Role::Assistant && !prompt_cache::is_marked(last.turn, draft) {
                out.reopen().fields(&object([(MARKER, marker.clone())])).raw("}");
            }
        };
        if let Some(last) = instructions.last() {
            mark(out.next().raw(r#""system":["#).elements(instructions.iter().copied()), last, &markers.instructions);
            out.raw("]");
        }
        out.next().raw(r#""messages":["#);
        let is_reply = |message: &Encoded<'_>| message.turn.role() == Role::Assistant;
        let mut runs = dialogue.chunk_by(|a, b| is_reply(a) == is_reply(b)).peekable();
        while let Some(run) = runs.next() {
            let role = if run.iter().all(|message| is_reply(message)) { "assistant" } else { "user" };
            let mut options = draft.codec.run_options(run);
            options.shift_remove(MARKER);
            out.next().raw(r#"{"role":""#).raw(role).raw(r#"","content":["#).elements(run.iter().copied());
            if let (None, Some(last)) = (runs.peek(), run.last()) {
                mark(out, last, &markers.conversation);
            }
            out.raw("]").fields(&options).raw("}");
        }
        out.raw("]");
        Ok(())
    }

    fn body(&self, json: &[u8], reply: &mut Reply) -> Decoded {
        decode::message(json, reply)
    }

    fn event(&self, json: &[u8], reply: &mut Reply) -> Decoded {
        decode::event(json, reply)
    }
}

/// The protocol demands a cap. Without streaming, a longer answer could outlast the server's ten minutes.
fn default_cap(model: &str, stream: bool) -> u32 {
    match model.split_once("claude-").map(|(_, version)| version) {
        Some(version) if version.starts_with("3-5") => 8192,
        Some(version) if version.starts_with('3') && !version.starts_with("3-7") => 4096,
        Some(_) if stream => 32_000,
        Some(_) => 20_000,
        None => 8192,
    }
}

/// Models before 4.6, and other makers' servers, take a budget of tokens and no effort.
fn takes_budget(model: &str) -> bool {
    let Some((_, version)) = model.split_once("claude-") else { return true };
    let mut numbers = version.split(['-', '.', '@']).filter_map(|piece| piece.parse::<u8>().ok());
    numbers.next().is_some_and(|major| (major, numbers.next().unwrap_or(0)) < (4, 6))
}

/// Whether the request goes on with a loop of tool calls whose first reply has no thinking to send back.
fn began_without_thinking(turns: &[Turn<'_>]) -> bool {
    let in_loop = turns.iter().rev().take_while(|turn| matches!(turn.role(), Role::Assistant | Role::Tool));
    in_loop.filter(|turn| turn.role() == Role::Assistant).last().is_some_and(|first| !blocks::has_thinking(first))
}

fn budget(effort: ReasoningEffort, cap: u32) -> Result<u32> {
    if cap <= SMALLEST_BUDGET {
        return Err(Error::invalid_request(format!("reasoning needs a max_output_tokens above {SMALLEST_BUDGET}")));
    }
    // Half of the cap is left for the answer.
    Ok(super::reasoning_budget(effort).min(cap / 2).max(SMALLEST_BUDGET))
}
