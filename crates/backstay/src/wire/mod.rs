//! The four protocols, with no I/O: a request becomes bytes, and bytes become events, a response or an error.

mod anthropic;
mod chat;
mod codec;
mod compatibility;
mod correction;
mod decoder;
mod embeddings;
pub(crate) mod failure;
mod gemini;
mod history;
mod json;
pub(crate) mod limits;
mod memo;
mod options;
mod prompt_cache;
mod reply;
mod responses;
mod schema;
mod sse;
#[cfg(test)]
mod tests;
mod usage;

use std::borrow::Cow;

use anthropic::Messages;
use chat::ChatCompletions;
pub(crate) use codec::Codec;
pub use compatibility::{Compatibility, ReasoningReplay, SchemaSupport, ToolChoiceSupport};
pub(crate) use correction::corrected;
pub(crate) use decoder::StreamDecoder;
use gemini::Gemini;
use history::Turn;
use json::{Decoded, Writer};
#[cfg(test)]
pub(crate) use options::PROVIDER_NAMES;
use reply::Reply;
use responses::Responses;
use serde_json::Value;

use crate::call::{ChatRequest, OutputSchema, ReasoningEffort};
use crate::error::Result;
use crate::model::{JsonObject, ToolSpec};

/// What differs from one protocol to the next. [`Codec`] does the rest, once for all of them.
trait Dialect: Send + Sync {
    /// The path of a chat request below the base URL, with its query.
    fn path(&self, model: &str, stream: bool) -> Cow<'static, str>;

    /// Every field of the request but its conversation and tools.
    fn head(&self, draft: &Draft<'_>) -> Result<JsonObject>;

    /// The elements of `tools`.
    fn tools(&self, tools: &[ToolSpec]) -> Result<Vec<Value>>;

    /// The form in which the server enforces `output`, if it can.
    fn output_format(&self, output: &OutputSchema, server: &Compatibility) -> Option<Value>;

    /// The same, if the model is Claude.
    fn output_format_for_claude(&self, output: &OutputSchema, server: &Compatibility) -> Option<Value> {
        self.output_format(output, server)
    }

    /// Whether the server can enforce a schema and still let `model` call tools.
    fn formats_beside_tools(&self, _model: &str, _server: &Compatibility) -> bool {
        true
    }

    /// One message as zero or more array elements. It is cached, so it may depend on nothing but its arguments.
    fn message(&self, turn: &Turn<'_>, codec: &Codec, out: &mut Writer) -> Result<()>;

    /// The fields that hold the encoded messages.
    fn conversation(&self, draft: &Draft<'_>, messages: &[Encoded<'_>], out: &mut Writer) -> Result<()>;

    /// Folds a whole response into `reply`.
    fn body(&self, json: &[u8], reply: &mut Reply) -> Decoded;

    /// Folds one event of a stream into `reply`.
    fn event(&self, json: &[u8], reply: &mut Reply) -> Decoded;

    /// Whether `[DONE]` alone shows that `reply` is whole. If so, this gives it its finish reason.
    fn ends_at_done(&self, _reply: &mut Reply) -> bool {
        false
    }
}

/// A protocol that a provider speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Protocol {
    ChatCompletions,
    Responses,
    Messages,
    Gemini,
}

impl Protocol {
    fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::ChatCompletions => &ChatCompletions,
            Self::Responses => &Responses,
            Self::Messages => &Messages,
            Self::Gemini => &Gemini,
        }
    }
}

/// A request on its way to being bytes.
struct Draft<'a> {
    codec: &'a Codec,
    request: &'a ChatRequest,
    stream: bool,
    turns: &'a [Turn<'a>],
    has_tools: bool,
    /// The tools in `provider_options`.
    more_tools: &'a [Value],
    /// What [`Dialect::output_format`] gave.
    format: Option<&'a Value>,
}

/// A turn, and what [`Dialect::message`] wrote for it.
struct Encoded<'a> {
    turn: &'a Turn<'a>,
    json: Cow<'a, [u8]>,
}

impl Draft<'_> {
    fn stop_sequences(&self) -> Value {
        Some(self.request.settings().stop_sequences.as_slice()).filter(|all| !all.is_empty()).into()
    }
}

/// A tool's name and description, and its schema under the protocol's own `key`.
fn declaration(tool: &ToolSpec, key: &str, schema: JsonObject) -> JsonObject {
    let description = Some(tool.description.as_str()).filter(|text| !text.is_empty());
    json::object([("name", tool.name.as_str().into()), ("description", description.into()), (key, schema.into())])
}

/// An effort in tokens, for models that take only a budget.
fn reasoning_budget(effort: ReasoningEffort) -> u32 {
    match effort {
        ReasoningEffort::None => 0,
        ReasoningEffort::Low => 1024,
        ReasoningEffort::Medium => 8192,
        ReasoningEffort::High => 24_576,
    }
}
