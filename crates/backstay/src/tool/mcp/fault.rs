//! Says what one of rmcp's errors means: what to tell the user, and whether a call may have run.

use rmcp::ServiceError;
use rmcp::model::{ErrorCode as RpcCode, ErrorData};
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;

use super::{LARGEST_MESSAGE, http};
use crate::error::ErrorCode;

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
}

impl Fault {
    pub(super) fn new(code: ErrorCode, what: impl Into<String>) -> Self {
        Self { code, what: what.into(), status: None, is_refusal: false, is_fatal: false }
    }

    pub(super) fn broken(what: impl Into<String>) -> Self {
        Self { is_fatal: true, ..Self::new(ErrorCode::Transport, what) }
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
        // A crash inside the server, or the codes that SDKs and proxies give to a lost connection and a time-out.
        let is_unsure = error.code == RpcCode::INTERNAL_ERROR || matches!(error.code.0, -32000 | -32001);
        let data = error.data.map(|data| format!(" ({data})")).unwrap_or_default();
        let what = format!("answered with error {}: {}{data}", error.code.0, error.message);
        Self { is_refusal: !is_unsure, ..Self::invalid(what) }
    }
}

impl From<DynamicTransportError> for Fault {
    fn from(error: DynamicTransportError) -> Self {
        match error.error.downcast_ref() {
            Some(error) => http::fault_of(error),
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
