use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::{Content, JsonObject, Part, ToolCall, ToolResult};

/// One turn of a conversation. Clones share its content, so a long history is cheap to copy.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Message(Arc<Body>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Body {
    role: Role,
    parts: Vec<Part>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    origin: Option<Origin>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    provider_options: Option<Box<JsonObject>>,
    /// The provider paused the model's turn here, so this is not yet its answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    paused: bool,
    /// backstay wrote it, to send back an answer that did not fit its schema.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    asks_for_repair: bool,
    #[serde(skip)]
    encodings: Encodings,
}

/// The message as it goes on the wire, so that sending it again is a copy. Two slots serve a client and its fallback.
#[derive(Default)]
struct Encodings([OnceLock<(u64, Vec<u8>)>; 2]);

/// A body is cloned only to be edited.
impl Clone for Encodings {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Encodings {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Who speaks in a [`Message`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Instructions for the model.
    System,
    /// The user.
    User,
    /// The model.
    Assistant,
    /// The results of the model's tool calls.
    Tool,
}

/// The provider and model that wrote a message. Opaque parts go back only to them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The provider's name.
    pub provider: String,
    /// The model, as the request named it.
    pub model: String,
}

/// Why the model stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FinishReason {
    /// The answer is whole.
    Stop,
    /// It wants its tool calls answered.
    ToolCalls,
    /// The output was cut by a token limit.
    Length,
    /// It refused, or a filter blocked the output.
    ContentFilter,
    /// The provider paused the turn, and continues it when the message is sent back.
    Paused,
    /// The provider marked the turn as failed, as for a malformed call. Asking again often works.
    Failed,
    /// A reason that backstay does not know.
    Other,
}

impl Message {
    /// A message of any parts.
    pub fn new(role: Role, parts: impl IntoIterator<Item = Part>) -> Self {
        let parts = parts.into_iter().collect();
        Self(Arc::new(Body {
            role,
            parts,
            origin: None,
            provider_options: None,
            paused: false,
            asks_for_repair: false,
            encodings: Encodings::default(),
        }))
    }

    /// Instructions for the model.
    pub fn system(text: impl Into<String>) -> Self {
        Self::new(Role::System, [Part::text(text)])
    }

    /// Text from the user.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, [Part::text(text)])
    }

    /// Text from the model.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(Role::Assistant, [Part::text(text)])
    }

    /// The answer to one tool call.
    pub fn tool_result(result: ToolResult) -> Self {
        Self::new(Role::Tool, [result.into()])
    }

    /// Says who wrote it. With `None`, its signatures and other opaque state are sent to nobody.
    pub fn with_origin(mut self, origin: Option<Origin>) -> Self {
        self.body_mut().origin = origin;
        self
    }

    /// Sets the extra JSON that is merged into this message on the wire.
    pub fn with_provider_options(mut self, options: JsonObject) -> Self {
        self.body_mut().provider_options = Some(Box::new(options));
        self
    }

    pub(crate) fn paused(mut self) -> Self {
        self.body_mut().paused = true;
        self
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.0.paused
    }

    pub(crate) fn asking_for_repair(mut self) -> Self {
        self.body_mut().asks_for_repair = true;
        self
    }

    pub(crate) fn asks_for_repair(&self) -> bool {
        self.0.asks_for_repair
    }

    /// Whether one is a clone of the other, and neither has been edited since.
    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Who speaks.
    pub fn role(&self) -> Role {
        self.0.role
    }

    /// Its parts, in order.
    pub fn parts(&self) -> &[Part] {
        &self.0.parts
    }

    /// Its parts, to edit. Clones of the message keep what they had.
    pub fn parts_mut(&mut self) -> &mut Vec<Part> {
        &mut self.body_mut().parts
    }

    /// The provider and model that wrote it.
    pub fn origin(&self) -> Option<&Origin> {
        self.0.origin.as_ref()
    }

    /// The extra JSON that is merged into it on the wire.
    pub fn provider_options(&self) -> Option<&JsonObject> {
        self.0.provider_options.as_deref()
    }

    /// Its text parts, joined.
    pub fn text(&self) -> String {
        self.contents().filter_map(|c| if let Content::Text(text) = c { Some(text.as_str()) } else { None }).collect()
    }

    /// Its reasoning parts, joined.
    pub fn reasoning(&self) -> String {
        self.contents().filter_map(|c| if let Content::Reasoning(t) = c { Some(t.as_str()) } else { None }).collect()
    }

    /// The tool calls in it.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.contents().filter_map(|c| if let Content::ToolCall(call) = c { Some(call) } else { None })
    }

    /// The tool results in it.
    pub fn tool_results(&self) -> impl Iterator<Item = &ToolResult> {
        self.contents().filter_map(|c| if let Content::ToolResult(result) = c { Some(result) } else { None })
    }

    /// What `encode` gives, kept until the next edit. `key` stands for all that it depends on besides the message.
    pub(crate) fn encoded<E>(&self, key: u64, encode: impl FnOnce() -> Result<Vec<u8>, E>) -> Result<Cow<'_, [u8]>, E> {
        let slots = &self.0.encodings.0;
        let kept = || slots.iter().filter_map(OnceLock::get).find(|slot| slot.0 == key).map(|slot| slot.1.as_slice());
        if let Some(bytes) = kept() {
            return Ok(bytes.into());
        }
        let mut fresh = Some(encode()?);
        for slot in slots {
            let (slot_key, bytes) = slot.get_or_init(|| (key, fresh.take().unwrap_or_default()));
            if *slot_key == key {
                return Ok(bytes.into());
            }
        }
        Ok(fresh.unwrap_or_default().into())
    }

    fn contents(&self) -> impl Iterator<Item = &Content> {
        self.parts().iter().map(|part| &part.content)
    }

    /// Every edit goes through here.
    fn body_mut(&mut self) -> &mut Body {
        let body = Arc::make_mut(&mut self.0);
        body.encodings = Encodings::default();
        body
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message").field("role", &self.role()).field("parts", &self.parts()).finish_non_exhaustive()
    }
}
