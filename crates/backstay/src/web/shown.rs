//! What a browser is told of an error.

use serde::Serialize;
use serde_json::{Value, json};

use crate::error::{Error, ErrorCode};

/// An error as JSON. Without `details` it holds no text that a provider, a tool or the system wrote.
pub(super) fn error_json(error: &Error, details: bool) -> Value {
    if !details {
        return json!({
            "code": error.code,
            "message": safe_message(error),
            "retryable": error.retryable,
            "retry_after_secs": error.retry_after_secs,
            "context": { "bound": error.context.bound, "step": error.context.step, "tool": error.context.tool },
        });
    }
    let mut fields = error.to_json();
    fields.as_object_mut().map(|fields| fields.shift_remove("raw_body"));
    fields
}

/// An error as one line: its code, a colon and a message.
pub(super) fn error_text(error: &Error, details: bool) -> String {
    format!("{}: {}", error.code, if details { &error.message } else { safe_message(error) })
}

/// A value whose error has been taken out, with that error as it may be shown.
#[derive(Serialize)]
pub(super) struct WithError<T> {
    #[serde(flatten)]
    pub(super) value: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<Value>,
}

fn safe_message(error: &Error) -> &'static str {
    match error.code {
        ErrorCode::RateLimited => "The model is busy. Try again in a moment.",
        ErrorCode::ProviderServerError => "The model's provider had a fault. Try again.",
        ErrorCode::Transport => "The model could not be reached. Try again.",
        ErrorCode::Timeout => "It took too long, and was stopped.",
        ErrorCode::InvalidRequest => "The request could not be accepted.",
        ErrorCode::AuthFailed | ErrorCode::Configuration => "The server is not set up correctly.",
        ErrorCode::StreamProtocol => "The answer broke off, and is not whole.",
        ErrorCode::InvalidResponse => "The model did not give a whole, usable answer.",
        ErrorCode::UnknownTool | ErrorCode::InvalidToolArgs => "The model made a call that could not be run.",
        ErrorCode::ToolExecutionFailed => "The tool did not succeed.",
        ErrorCode::MaxStepsExceeded => "The model did not finish in the steps that it was allowed.",
        ErrorCode::Cancelled => "It was cancelled.",
        ErrorCode::UnsupportedOperation => "The model cannot do that.",
        ErrorCode::QuotaExceeded => "The server's quota with the model's provider is spent.",
        ErrorCode::ContextLengthExceeded => "The conversation is too long for the model.",
        ErrorCode::BudgetExceeded => "The budget for this work is spent.",
        ErrorCode::Storage => "The server could not read or save its data.",
        ErrorCode::Waiting => "A call waits for a person's decision.",
    }
}
