//! Says what one of rmcp's errors means: what to tell the user, and whether a call may have run.

use std::error::Error as StdError;
use std::io;

use rmcp::ServiceError;
use rmcp::model::{ErrorCode as RpcCode, ErrorData};
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use super::LARGEST_MESSAGE;
use crate::error::{ErrorCode, ToolError, chain, chain_text};
use crate::process::is_shortage;

#[derive(Debug)]
pub(super) struct Fault {
    pub(super) code: ErrorCode,
    /// Completes "MCP server X …". Not yet redacted.
    pub(super) what: String,
    pub(super) status: Option<u16>,
    /// The request did not arrive, or the server turned it down.
    pub(super) is_refusal: bool,
    /// The connection should take no further call.
    pub(super) is_fatal: bool,
    /// This process is out of file descriptors or threads, which may soon pass.
    pub(super) is_shortage: bool,
}

impl Fault {
    pub(super) fn new(code: ErrorCode, what: impl Into<String>) -> Self {
        Self { code, what: what.into(), status: None, is_refusal: false, is_fatal: false, is_shortage: false }
    }

    pub(super) fn broken(what: impl Into<String>) -> Self {
        Self { is_fatal: true, ..Self::new(ErrorCode::Transport, what) }
    }

    /// The server's process, or the thread of its client, could not be started.
    pub(super) fn unstartable(error: io::Error) -> Self {
        let is_shortage = is_shortage(&error);
        let code = if is_shortage { ErrorCode::Transport } else { ErrorCode::Configuration };
        Self { is_shortage, ..Self::new(code, format!("cannot be started: {error}")) }
    }

    pub(super) fn disconnected() -> Self {
        Self::broken("closed the connection without an answer")
    }

    pub(super) fn invalid(what: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidResponse, what)
    }

    pub(super) fn too_large() -> Self {
        Self::invalid(format!("sent a message over the limit of {} MiB", LARGEST_MESSAGE >> 20))
    }

    pub(super) fn refusal(self) -> Self {
        Self { is_refusal: true, ..self }
    }
}

impl From<ErrorData> for Fault {
    fn from(error: ErrorData) -> Self {
        let data = error.data.map(|data| format!(" ({data})")).unwrap_or_default();
        let message = format!("{}{data}", error.message);
        let is_refusal = match error.code {
            // A crash inside the server, or the codes that SDKs and proxies give to a lost connection and a time-out.
            RpcCode::INTERNAL_ERROR | RpcCode(-32000 | -32001) => false,
            RpcCode::PARSE_ERROR | RpcCode::INVALID_REQUEST | RpcCode::METHOD_NOT_FOUND | RpcCode::INVALID_PARAMS => {
                true
            }
            _ => !ToolError::from_words(message.clone()).is_unknown_outcome(),
        };
        Self { is_refusal, ..Self::invalid(format!("answered with error {}: {message}", error.code.0)) }
    }
}

impl From<DynamicTransportError> for Fault {
    fn from(error: DynamicTransportError) -> Self {
        match error.error.downcast_ref() {
            Some(error) => of_http(error),
            None => Self::broken(format!("cannot be written to: {}", error.error)),
        }
    }
}

impl From<ServiceError> for Fault {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => error.into(),
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::TransportClosed => Self::disconnected(),
            ServiceError::ResponseTooLarge { .. } => Self::too_large(),
            other => Self::invalid(format!("broke the protocol: {other}")),
        }
    }
}

impl From<ClientInitializeError> for Fault {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::JsonRpcError(error) => error.into(),
            ClientInitializeError::TransportError { error, .. } => error.into(),
            ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::Cancelled => Self::disconnected(),
            ClientInitializeError::ResponseTooLarge { .. } => Self::too_large(),
            other => Self::invalid(format!("failed the handshake: {other}")),
        }
    }
}

fn of_http(error: &StreamableHttpError<reqwest::Error>) -> Fault {
    match error {
        StreamableHttpError::Client(error) if error.is_connect() => {
            let is_shortage = chain(error).filter_map(|cause| cause.downcast_ref()).any(is_shortage);
            Fault { is_shortage, ..Fault::broken(format!("cannot be reached: {}", causes(error))).refusal() }
        }
        StreamableHttpError::Client(error) => Fault::broken(format!("broke the connection: {}", causes(error))),
        StreamableHttpError::HttpStatus(error) => of_status(error.status, ""),
        StreamableHttpError::AuthRequired(_) => of_status(401, ""),
        StreamableHttpError::InsufficientScope(_) => of_status(403, ""),
        StreamableHttpError::SessionExpired => of_status(404, "the session has expired"),
        StreamableHttpError::ResponseBodyTooLarge { .. } => Fault::too_large(),
        StreamableHttpError::UnexpectedServerResponse(text) => match status_in(text) {
            Some((status, body)) => of_status(status, body),
            None => Fault::invalid(format!("broke the protocol: {text}")),
        },
        StreamableHttpError::UnexpectedContentType(kind) => {
            Fault::invalid(format!("answered with {}, which is not MCP", kind.as_deref().unwrap_or("no content type")))
        }
        StreamableHttpError::ReservedHeaderConflict(name) => {
            Fault::new(ErrorCode::Configuration, format!("cannot be sent the header `{name}`, which MCP sets"))
                .refusal()
        }
        other => Fault::broken(format!("broke the connection: {other}")),
    }
}

/// rmcp gives most statuses only as text: "HTTP 401 Unauthorized: " and the body.
fn status_in(text: &str) -> Option<(u16, &str)> {
    let (status, body) = text.strip_prefix("HTTP ")?.split_once(':')?;
    Some((status.get(..3)?.parse().ok()?, body.trim()))
}

fn of_status(status: u16, detail: &str) -> Fault {
    let (code, detail) = match status {
        300..=399 => (ErrorCode::Configuration, "redirects are not followed, so give the final URL"),
        401 | 403 => (ErrorCode::AuthFailed, detail),
        408 => (ErrorCode::Timeout, detail),
        429 => (ErrorCode::RateLimited, detail),
        500.. => (ErrorCode::ProviderServerError, detail),
        _ => (ErrorCode::InvalidRequest, detail),
    };
    let what = format!("answered with HTTP {status}{}{detail}", if detail.is_empty() { "" } else { ": " });
    // A gateway gives a 408, or a 5xx other than 503, also when the server behind it has acted, and a 303 follows a success.
    let is_refusal = status == 503 || status < 500 && !matches!(status, 303 | 408);
    Fault { status: Some(status), is_refusal, is_fatal: matches!(status, 400 | 404), ..Fault::new(code, what) }
}

/// Only the causes: reqwest's own message quotes the URL.
pub(super) fn causes(error: &reqwest::Error) -> String {
    error.source().map(chain_text).unwrap_or_default()
}
