use serde::{Deserialize, Serialize};

use crate::model::{FinishReason, Message, Origin, ToolCall, Usage};

/// A model's reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChatResponse {
    /// The answer's text. It is whole only if `finish_reason` says so.
    pub output_text: String,
    /// The reasoning that the provider shows.
    pub reasoning_text: String,
    /// The tools that the model wants run. Empty if the reply was cut.
    pub tool_calls: Vec<ToolCall>,
    /// Why the model stopped.
    pub finish_reason: FinishReason,
    /// The provider's own word for that.
    pub raw_finish_reason: Option<String>,
    /// What the call spent, lost attempts included.
    pub usage: Usage,
    /// The reply with its signatures, to append to the conversation.
    pub message: Message,
    /// Who answered, which after a failover is not who was asked first.
    pub answered_by: Origin,
    /// The provider's id for the request.
    pub request_id: Option<String>,
}

impl ChatResponse {
    /// The response that holds `message`, with its text and calls filled in.
    pub fn new(answered_by: Origin, message: Message, finish_reason: FinishReason, usage: Usage) -> Self {
        Self {
            output_text: message.text(),
            reasoning_text: message.reasoning(),
            tool_calls: message.tool_calls().cloned().collect(),
            finish_reason,
            raw_finish_reason: None,
            usage,
            message: message.with_origin(Some(answered_by.clone())),
            answered_by,
            request_id: None,
        }
    }
}
