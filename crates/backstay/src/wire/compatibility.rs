use serde::{Deserialize, Serialize};

/// How a server departs from OpenAI's Chat Completions. The default suits most; each preset changes what its server
/// needs, and `compatibility` on a builder changes it further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Compatibility {
    /// The output cap is sent as `max_completion_tokens`, which OpenAI's reasoning models need, not as `max_tokens`.
    pub max_completion_tokens: bool,
    /// Streams ask for usage with `stream_options`.
    pub stream_options: bool,
    /// Whether the model's reasoning goes back to it.
    pub reasoning_replay: ReasoningReplay,
    /// Which `tool_choice` values the server takes.
    pub tool_choice: ToolChoiceSupport,
    /// Which output schemas the server enforces.
    pub schemas: SchemaSupport,
    /// The server can enforce a schema and still let the model call tools. If not, the schema goes in the prompt.
    pub schemas_beside_tools: bool,
    /// Call ids must be nine letters and digits.
    pub short_call_ids: bool,
    /// A user's message may not follow a tool's result, so a short reply is put between them.
    pub reply_after_results: bool,
    /// A PDF may be given by its address.
    pub pdf_urls: bool,
    /// Requests to Claude are marked for its [prompt cache](crate::call::PromptCache).
    pub cache_markers: bool,
    /// `usage.cost` in a response is the price in US dollars.
    pub reports_cost: bool,
    /// Embeddings are asked for in Base64, which is smaller and quicker to read than decimals.
    pub base64_embeddings: bool,
    /// The vectors' length is sent as `output_dimension`, not as `dimensions`.
    pub output_dimension: bool,
    /// How many texts one embedding request may hold.
    pub max_embed_inputs: usize,
    /// How many bytes of text one embedding request may hold.
    pub max_embed_bytes: usize,
}

impl Compatibility {
    pub(crate) const COMMON: Self = Self {
        max_completion_tokens: false,
        stream_options: true,
        reasoning_replay: ReasoningReplay::AsReceived,
        tool_choice: ToolChoiceSupport::Full,
        schemas: SchemaSupport::Objects,
        schemas_beside_tools: false,
        short_call_ids: false,
        reply_after_results: false,
        pdf_urls: false,
        cache_markers: false,
        reports_cost: false,
        base64_embeddings: true,
        output_dimension: false,
        max_embed_inputs: 2048,
        // OpenAI takes 300,000 tokens, and a token is seldom under two bytes.
        max_embed_bytes: 600_000,
    };
}

impl Default for Compatibility {
    fn default() -> Self {
        Self::COMMON
    }
}

/// Whether a model's reasoning goes back to it in later requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReasoningReplay {
    /// In the field that it came in.
    AsReceived,
    /// As well as that, every other assistant message gets an empty `reasoning_content`.
    Required,
    /// Never.
    Never,
}

/// Which `tool_choice` values a server takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolChoiceSupport {
    /// All.
    Full,
    /// No tool's name. To force a tool, it is sent alone with `required`.
    Unnamed,
    /// None. To forbid tools they are left out, and forcing one is an `UnsupportedOperation`.
    Absent,
}

/// Which output schemas a server enforces. One that it does not enforce goes in the prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SchemaSupport {
    /// Any, as it is written.
    Any,
    /// Those of an object, in strict mode where that loses nothing.
    Objects,
    /// None, but it has a mode that makes the answer a JSON object.
    JsonMode,
    /// None.
    Absent,
}
