//! How large a prompt is, for estimating tokens where the provider has not counted them.

use super::ChatRequest;
use crate::model::{Content, Message, ToolSpec};

/// A page or a photograph costs about as many tokens as this much text.
const BYTES_OF_A_FILE: usize = 6000;

impl ChatRequest {
    pub(crate) fn prompt_bytes(&self) -> usize {
        let tool = |tool: &ToolSpec| tool.name.len() + tool.description.len() + tool.parameters.to_string().len();
        self.messages().iter().map(message_bytes).chain(self.tools().iter().map(tool)).sum()
    }
}

pub(crate) fn message_bytes(message: &Message) -> usize {
    let bytes = message.parts().iter().map(|part| match &part.content {
        Content::Text(text) | Content::Reasoning(text) | Content::ProviderItem(text) => text.len(),
        Content::File(_) => BYTES_OF_A_FILE,
        Content::ToolCall(call) => call.name.len() + call.arguments.to_string().len(),
        Content::ToolResult(result) => result.content.len(),
    });
    bytes.sum()
}
