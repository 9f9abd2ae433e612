use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::shown::error_json;
use crate::error::{Error, ErrorCode};

/// The answer to a request that gets no stream.
pub(super) enum Refusal {
    /// The request is at fault, and the message is ours.
    Request(StatusCode, ErrorCode, String),
    /// The server is.
    Fault(Error),
}

impl Refusal {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self::Request(status, ErrorCode::InvalidRequest, message.into())
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn missing(what: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("There is no such {what}."))
    }

    pub(super) fn not_allowed(status: StatusCode) -> Self {
        Self::Request(status, ErrorCode::AuthFailed, "This request is not allowed.".into())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, error) = match self {
            Self::Request(status, code, message) => {
                (status, json!({ "code": code, "message": message, "retryable": false }))
            }
            Self::Fault(error) => {
                tracing::warn!(%error, "a browser's request failed");
                (StatusCode::SERVICE_UNAVAILABLE, error_json(&error, false))
            }
        };
        (status, Json(json!({ "error": error }))).into_response()
    }
}
