//! What the server must know of a protocol, and what the protocols share.

use serde_json::{Value, json};

use crate::error::{Error, ErrorCode};
use crate::testing::Reply;

pub(super) trait Dialect: Sync {
    fn whole(&self, reply: &Reply) -> Value;

    fn events(&self, reply: &Reply) -> Events;

    /// By default in OpenAI's form.
    fn error(&self, error: &Error) -> Value {
        let (kind, code) = match error.code {
            ErrorCode::RateLimited => ("rate_limit_error", Some("rate_limit_exceeded")),
            ErrorCode::QuotaExceeded => ("insufficient_quota", Some("insufficient_quota")),
            ErrorCode::AuthFailed => ("invalid_request_error", Some("invalid_api_key")),
            ErrorCode::ContextLengthExceeded => ("invalid_request_error", Some("context_length_exceeded")),
            ErrorCode::Timeout => ("timeout", None),
            code if code.is_retryable() => ("server_error", Some("server_error")),
            _ => ("invalid_request_error", None),
        };
        json!({"error": {"message": error.message, "type": kind, "code": code, "param": null}})
    }

    fn error_event(&self, error: &Error) -> String {
        data(&self.error(error))
    }

    fn keep_alive(&self) -> &'static str {
        ": keep-alive\n\n"
    }
}

/// A streamed reply as server-sent events.
#[derive(Default)]
pub(super) struct Events {
    pub(super) opening: String,
    /// Each holds one piece of output, with the events that lead up to it.
    pub(super) deltas: Vec<String>,
    pub(super) closing: String,
}

impl Events {
    /// Adds an event that is not output. It goes with the next one that is.
    pub(super) fn frame(&mut self, event: String) {
        self.closing += &event;
    }

    pub(super) fn delta(&mut self, event: String) {
        self.deltas.push(std::mem::take(&mut self.closing) + &event);
    }
}

pub(super) fn data(event: &Value) -> String {
    format!("data: {event}\n\n")
}

/// An event whose name is also its `type`.
pub(super) fn named(name: &str, mut event: Value) -> String {
    if let Some(fields) = event.as_object_mut() {
        fields.shift_insert(0, "type".into(), name.into());
    }
    format!("event: {name}\n{}", data(&event))
}

pub(super) fn status_of(error: &Error) -> u16 {
    error.status.unwrap_or(match error.code {
        ErrorCode::RateLimited => 429,
        ErrorCode::QuotaExceeded => 402,
        ErrorCode::AuthFailed => 401,
        ErrorCode::Timeout => 408,
        code if code.is_retryable() => 500,
        _ => 400,
    })
}
