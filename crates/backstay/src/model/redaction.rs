//! Which texts of a message may hold a secret.

use std::borrow::Cow;

use serde_json::Value;

use super::{Content, Message, Part, ToolCall};
use crate::secret::{REDACTED, Redactor};

impl Message {
    /// Removes the secrets. A message that holds none stays shared with its clones.
    pub(crate) fn redact(&mut self, redactor: &Redactor) {
        if redactor.is_empty() || !self.parts().iter().any(|part| part.holds_secret(redactor)) {
            return;
        }
        let parts = self.parts_mut();
        for part in parts.iter_mut() {
            match &mut part.content {
                Content::Text(text) | Content::Reasoning(text) => _ = redactor.redact_string(text),
                Content::ToolCall(call) => _ = call.redact(redactor),
                Content::ToolResult(result) => result.redacted |= redactor.redact_string(&mut result.content),
                _ => {}
            }
        }
        // A provider's own copy of a reply would bring the secret back, and no longer matches what the provider signed.
        if parts.iter().any(|part| part.holds_secret(redactor)) {
            parts.iter_mut().for_each(|part| part.opaque = None);
            parts.retain(|part| !matches!(part.content, Content::ProviderItem(_)));
        }
    }
}

impl Part {
    fn holds_secret(&self, redactor: &Redactor) -> bool {
        let in_text = |text: &str| matches!(redactor.redact(text), Cow::Owned(_));
        let in_json = |value: &Value| redactor.redact_json(&mut value.clone());
        let in_content = match &self.content {
            Content::Text(text) | Content::Reasoning(text) => in_text(text),
            Content::ToolCall(call) => in_text(&call.name) || in_json(&call.arguments),
            Content::ToolResult(result) => in_text(&result.content),
            _ => false,
        };
        in_content || self.opaque.as_deref().is_some_and(in_json)
    }
}

impl ToolCall {
    /// Removes the secrets, and says whether there were any.
    pub(crate) fn redact(&mut self, redactor: &Redactor) -> bool {
        let in_arguments = redactor.redact_json(&mut self.arguments);
        self.redacted |= in_arguments;
        redactor.redact_string(&mut self.name) || in_arguments
    }

    /// Whether a tool would get the marker in place of data: redaction put it there, or the model copied it as a value.
    pub(crate) fn lacks_data(&self) -> bool {
        fn has_marker(value: &Value) -> bool {
            match value {
                Value::String(text) => text == REDACTED,
                Value::Array(items) => items.iter().any(has_marker),
                Value::Object(fields) => fields.values().any(has_marker),
                _ => false,
            }
        }
        self.redacted || has_marker(&self.arguments)
    }
}
