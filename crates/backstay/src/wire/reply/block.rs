use serde_json::Value;

use crate::model::{Content, File, JsonObject, Part, ToolCall};
use crate::wire::history::made_up_id;

/// What becomes one part of the message.
pub(in crate::wire) struct Block {
    pub(in crate::wire) kind: Kind,
    /// The text, the reasoning, or the JSON of a call's arguments or an item's input.
    pub(in crate::wire) text: String,
    /// What goes back to the provider with it.
    pub(in crate::wire) state: JsonObject,
    /// The protocol has said that it is complete.
    pub(in crate::wire) closed: bool,
}

pub(in crate::wire) enum Kind {
    Text,
    Reasoning,
    Call { id: String, name: String, position: usize },
    File(Box<File>),
    Item(String),
}

impl Kind {
    #[inline]
    pub(in crate::wire) fn is_like(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }
}

impl Block {
    /// Whether it is Claude's signed or redacted thinking.
    pub(super) fn is_signed_thinking(&self) -> bool {
        matches!(self.kind, Kind::Reasoning) && ["signature", "data"].iter().any(|key| self.state.contains_key(*key))
    }

    pub(super) fn into_part(
        self,
        with_calls: bool,
        keeps_blank: bool,
        is_usable: &mut impl FnMut(&String) -> bool,
    ) -> Option<Part> {
        let Self { kind, text, mut state, .. } = self;
        let content = match kind {
            Kind::Text | Kind::Reasoning if text.is_empty() && state.is_empty() && !keeps_blank => return None,
            Kind::Call { .. } if !with_calls => return None,
            Kind::Text => Content::Text(text),
            Kind::Reasoning => Content::Reasoning(text),
            Kind::File(file) => Content::File(*file),
            Kind::Call { id, name, .. } => {
                let id = if is_usable(&id) { id } else { made_up_id() };
                Content::ToolCall(ToolCall::new(id, name, parse_arguments(text)))
            }
            Kind::Item(_) if state.is_empty() => return None,
            Kind::Item(name) => {
                if !text.is_empty() {
                    // An item whose streamed input was cut cannot be sent back.
                    state.insert("input".into(), serde_json::from_str(&text).ok()?);
                }
                Content::ProviderItem(name)
            }
        };
        let mut part = Part::from(content);
        part.opaque = (!state.is_empty()).then(|| Box::new(state.into()));
        Some(part)
    }
}

/// Strictly, and never repaired: what is not JSON stays a string, which no tool is run on.
fn parse_arguments(text: String) -> Value {
    match text.trim() {
        "" | "null" => JsonObject::new().into(),
        json => serde_json::from_str(json).unwrap_or(Value::String(text)),
    }
}

/// Roughly the memory that `value` takes.
pub(in crate::wire) fn weight(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(fields) => weight_of_fields(fields),
            _ => 0,
        }
}

pub(super) fn weight_of_fields(fields: &JsonObject) -> usize {
    fields.iter().map(|(key, value)| key.len() + weight(value)).sum()
}
