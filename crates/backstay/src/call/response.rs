use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorCode, Result};
use crate::model::{Content, FinishReason, Message, Origin, ToolCall, Usage};
use crate::secret::Redactor;

/// A model's reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChatResponse {
    /// The answer's text.
    pub output_text: String,
    /// The reasoning that the provider shows.
    pub reasoning_text: String,
    /// The tools that the model wants run. Empty if the reply was cut.
    pub tool_calls: Vec<ToolCall>,
    /// Why the model stopped: `Stop` or `ToolCalls`, unless the request
    /// [allows an unfinished reply](super::ChatRequestBuilder::allow_unfinished).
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

    /// Fails with `InvalidResponse` unless the model finished its turn. The client does this itself, except for a
    /// request that [allows an unfinished reply](super::ChatRequestBuilder::allow_unfinished).
    pub fn require_whole(&self) -> Result<()> {
        Err(self.rejection(match self.finish_reason {
            FinishReason::Stop | FinishReason::ToolCalls => return Ok(()),
            FinishReason::Length => "was cut by the token limit: raise max_output_tokens",
            FinishReason::ContentFilter => "was refused or filtered",
            FinishReason::Paused => "was paused by the provider: an agent continues such a turn",
            FinishReason::Failed => Self::MARKED_AS_FAILED,
            FinishReason::Other => "ended for an unknown reason, and may not be whole",
        }))
    }

    pub(crate) const MARKED_AS_FAILED: &str = "was marked as failed by the provider";

    /// The error for a reply that cannot be used. `problem` completes "the model's reply …".
    pub(crate) fn rejection(&self, problem: &str) -> Error {
        let reason = self.raw_finish_reason.clone().unwrap_or_else(|| format!("{:?}", self.finish_reason));
        let mut error = Error::new(ErrorCode::InvalidResponse, format!("the model's reply ({reason}) {problem}"));
        error.provider = Some(self.answered_by.provider.clone());
        error.request_id.clone_from(&self.request_id);
        error.context.finish_reason = Some(reason);
        error.context.partial_text = Some(self.output_text.clone()).filter(|text| !text.is_empty());
        error.context.usage = Some(self.usage);
        error
    }

    /// The error for an answer that does not fit its schema.
    pub(crate) fn schema_rejection(&self, problem: &str) -> Error {
        let mut error = self.rejection(&format!("does not fit the schema: {problem}"));
        error.context.schema_mismatch = true;
        error
    }

    /// Removes the secrets that the model repeated.
    pub(crate) fn redact(&mut self, redactor: &Redactor) {
        if redactor.is_empty() {
            return;
        }
        let Self { output_text, reasoning_text, tool_calls, message, request_id, raw_finish_reason, .. } = self;
        for text in [request_id, raw_finish_reason].into_iter().flatten() {
            redactor.redact_string(text);
        }
        let mut found = redactor.redact_string(output_text) | redactor.redact_string(reasoning_text);
        for call in tool_calls {
            found |= call.redact(redactor);
        }
        if !found {
            return;
        }
        message.redact(redactor);
        if message.text() != *output_text || message.reasoning() != *reasoning_text {
            // A secret spans parts, so the first part of each kind takes the whole clean text.
            let mut text = output_text.clone();
            let mut reasoning = reasoning_text.clone();
            for part in message.parts_mut() {
                match &mut part.content {
                    Content::Text(own) => *own = std::mem::take(&mut text),
                    Content::Reasoning(own) => *own = std::mem::take(&mut reasoning),
                    _ => {}
                }
            }
        }
    }
}
