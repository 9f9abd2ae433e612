use std::fmt;

use serde::{Deserialize, Serialize};

/// What kind of failure an [`Error`](super::Error) is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorCode {
    /// The provider throttles. Retryable.
    RateLimited,
    /// A 5xx, or the same reported inside a 200. Retryable.
    ProviderServerError,
    /// DNS, connect, TLS, a broken connection, or a stream that ends before any output. Retryable.
    Transport,
    /// A bound elapsed, or the provider answered 408. Retryable.
    Timeout,
    /// A bad model, message, sampling value or schema.
    InvalidRequest,
    /// The key is missing, empty, wrong or not allowed.
    AuthFailed,
    /// A malformed stream, or one that ends after output with no sign of completion.
    StreamProtocol,
    /// A reply that cannot be parsed, does not fit the requested type, or in a run was cut or filtered.
    InvalidResponse,
    /// The model called a tool that the agent lacks.
    UnknownTool,
    /// The model's arguments do not fit the tool.
    InvalidToolArgs,
    /// A tool failed or panicked.
    ToolExecutionFailed,
    /// The model still wants tools at the step cap.
    MaxStepsExceeded,
    /// The cancellation token fired.
    Cancelled,
    /// The provider has no such operation.
    UnsupportedOperation,
    /// Credit or a daily quota is gone.
    QuotaExceeded,
    /// The prompt does not fit the model.
    ContextLengthExceeded,
    /// A token or money budget is spent.
    BudgetExceeded,
    /// A bad setting, variable, manifest, schedule or retry policy.
    Configuration,
    /// The store cannot be read or written.
    Storage,
    /// The run waits for a person's decision, and the caller asked only for its answer.
    Waiting,
}

impl ErrorCode {
    /// Whether the same request may succeed later.
    pub const fn is_retryable(self) -> bool {
        matches!(self, Self::RateLimited | Self::ProviderServerError | Self::Transport | Self::Timeout)
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
