use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A JSON object.
pub type JsonObject = serde_json::Map<String, Value>;

/// One piece of a [`Message`](super::Message).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Part {
    /// What it holds.
    #[serde(flatten)]
    pub content: Content,
    /// Signatures and other state, returned verbatim to the message's [`Origin`](super::Origin) and to nobody else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Box<Value>>,
    /// Extra JSON, merged into this part on the wire.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_options: Option<Box<JsonObject>>,
}

impl Part {
    /// A piece of text.
    pub fn text(text: impl Into<String>) -> Self {
        Content::Text(text.into()).into()
    }

    /// Sets the extra JSON that is merged into this part on the wire.
    pub fn with_provider_options(mut self, options: JsonObject) -> Self {
        self.provider_options = Some(Box::new(options));
        self
    }
}

impl From<Content> for Part {
    fn from(content: Content) -> Self {
        Self { content, opaque: None, provider_options: None }
    }
}

/// What a [`Part`] holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Content {
    /// Text.
    Text(String),
    /// The model's reasoning, or its summary. Empty where the provider hides it.
    Reasoning(String),
    /// An image or a PDF.
    File(File),
    /// The model asks for a tool.
    ToolCall(ToolCall),
    /// The answer to a tool call.
    ToolResult(ToolResult),
    /// An item that only its provider understands, such as a search that it ran. The string names its kind, and the
    /// item itself is in [`Part::opaque`].
    ProviderItem(String),
}

/// An image or a PDF.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct File {
    /// Such as `image/png` or `application/pdf`.
    pub media_type: String,
    /// Its bytes or its address.
    pub source: FileSource,
    /// A name for the model to see.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl File {
    /// A file that travels in the request.
    pub fn bytes(media_type: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        let source = FileSource::Base64(base64_simd::STANDARD.encode_to_string(bytes));
        Self { media_type: media_type.into(), source, name: None }
    }

    /// A file that the provider fetches.
    pub fn url(media_type: impl Into<String>, url: impl Into<String>) -> Self {
        Self { media_type: media_type.into(), source: FileSource::Url(url.into()), name: None }
    }

    /// Gives it a name for the model to see.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    pub(crate) fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }

    pub(crate) fn is_pdf(&self) -> bool {
        self.media_type == "application/pdf"
    }
}

/// Where a [`File`] is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileSource {
    /// Its bytes in standard Base64, the form that every provider takes.
    Base64(String),
    /// An address that the provider fetches.
    Url(String),
}

/// The model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its result. Made up where the provider sent none.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// An object. Inside an agent run, arguments that are not valid JSON are kept as a string, and never run.
    pub arguments: Value,
    /// A secret was removed from the arguments, so they are not what the model wrote. An agent does not run such a call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
}

impl ToolCall {
    /// A call.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        Self { id: id.into(), name: name.into(), arguments, redacted: false }
    }
}

/// The answer to a [`ToolCall`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call.
    pub call_id: String,
    /// The tool's name.
    pub name: String,
    /// What the model reads: text, or JSON as text.
    pub content: String,
    /// How the call ended.
    pub status: ResultStatus,
    /// `content` is only the start of what the tool gave.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
    /// A key or a private value was removed from `content`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
    /// The arguments that the tool ran with, where a person changed the model's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edited_arguments: Option<Box<Value>>,
    /// The call was identical to an earlier one of its reply, so it did not run, and `content` only says so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub duplicate: bool,
    /// The calls of unknown outcome that a sub-agent made for this call, at any depth.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_inside: Vec<ToolCall>,
}

impl ToolResult {
    /// An answer to `call`.
    pub fn new(call: &ToolCall, status: ResultStatus, content: impl Into<String>) -> Self {
        Self {
            call_id: call.id.clone(),
            name: call.name.clone(),
            content: content.into(),
            status,
            cut: false,
            redacted: false,
            edited_arguments: None,
            duplicate: false,
            unknown_inside: Vec::new(),
        }
    }

    /// Sets what the model reads. If a person edited the arguments, a first line tells the model so.
    pub(crate) fn set_output(&mut self, output: String) {
        self.content = match &self.edited_arguments {
            Some(arguments) => format!("[A person changed the arguments to {arguments}.]\n{output}"),
            None => output,
        };
    }

    /// What was given to [`set_output`](Self::set_output).
    pub(crate) fn output(&self) -> &str {
        let after_note = self.edited_arguments.as_ref().and_then(|_| self.content.split_once('\n'));
        after_note.map_or(&self.content, |(_, output)| output)
    }

    /// Whether the model should read it as a failure.
    pub fn is_error(&self) -> bool {
        self.status != ResultStatus::Ok
    }
}

/// How a tool call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ResultStatus {
    /// It gave its result.
    Ok,
    /// It failed, or never started.
    Failed,
    /// It started and gave no answer, so its side effect may or may not have happened.
    Unknown,
}

macro_rules! part_from {
    ($($kind:ident),*) => {$(
        impl From<$kind> for Part {
            fn from(value: $kind) -> Self {
                Content::$kind(value).into()
            }
        }
    )*};
}
part_from!(File, ToolCall, ToolResult);
