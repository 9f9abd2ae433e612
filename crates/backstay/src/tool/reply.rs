use std::error::Error as StdError;
use std::sync::Arc;
use std::{fmt, io};

use serde::Serialize;
use serde_json::Value;

use crate::error::{BoxError, Error, ErrorCode, chain};

/// How one call of a tool ended.
pub(crate) type Reply = Result<Output, ToolError>;

/// What a tool gave.
#[derive(Debug)]
pub(crate) enum Output {
    Value(Value),
    /// Text that may be JSON. It reaches the model as written, so that no number is rounded on the way.
    Text(String),
    /// The start of an output whose rest was dropped.
    Overflowed(String),
}

impl Output {
    pub(crate) fn of(value: impl Serialize) -> Reply {
        // The tool has run, so this must not look like a failure that is safe to repeat.
        let lost = |error| ToolError::unknown_outcome(format!("its result cannot be written as JSON: {error}"));
        serde_json::to_value(value).map(Self::Value).map_err(lost)
    }
}

/// A tool's failure. A tool may return any error type; this one can also say that the outcome is unknown.
#[derive(Clone, Debug)]
pub struct ToolError {
    pub(crate) error: Error,
    pub(crate) unknown: bool,
}

impl ToolError {
    /// The call definitely had no effect, so it may be made again.
    pub fn failed(message: impl Into<String>) -> Self {
        Self::definite(Error::new(ErrorCode::ToolExecutionFailed, message))
    }

    /// The call may have had its effect, as when a payment service never answered. Unless the tool is idempotent, the
    /// same call is refused for the rest of the run.
    pub fn unknown_outcome(message: impl Into<String>) -> Self {
        Self::unanswered(Error::new(ErrorCode::ToolExecutionFailed, message))
    }

    pub(crate) fn definite(error: Error) -> Self {
        Self { error, unknown: false }
    }

    pub(crate) fn unanswered(error: Error) -> Self {
        Self { error, unknown: true }
    }

    pub(crate) fn invalid_arguments(problem: impl fmt::Display) -> Self {
        Self::definite(Error::new(ErrorCode::InvalidToolArgs, format!("invalid arguments: {problem}")))
    }

    /// Takes a tool's own error. A `ToolError` anywhere in its chain says whether the outcome is unknown; with none,
    /// it is unknown if a request of the tool's got no answer.
    pub(crate) fn from_user(error: BoxError) -> Self {
        let error: Arc<dyn StdError + Send + Sync> = match error.downcast::<Self>() {
            Ok(ours) => return *ours,
            Err(other) => other.into(),
        };
        let chain = || chain(&*error);
        let stated = chain().find_map(|link| link.downcast_ref::<Self>()).map(|ours| ours.unknown);
        let never_sent = || chain().filter_map(|link| link.downcast_ref()).any(reqwest::Error::is_connect);
        let unknown = stated.unwrap_or_else(|| chain().any(is_unanswered) && !never_sent());
        Self { error: Error::new(ErrorCode::ToolExecutionFailed, chain_text(&*error)).with_source(error), unknown }
    }
}

/// The messages of `error` and its causes. One that only wraps another often says the same, which is given once.
pub(super) fn chain_text(error: &(dyn StdError + 'static)) -> String {
    let mut messages: Vec<_> = chain(error).map(ToString::to_string).collect();
    messages.dedup();
    messages.join(": ")
}

/// Whether the error says that the other end may have acted and its answer was lost.
fn is_unanswered(error: &(dyn StdError + 'static)) -> bool {
    use io::ErrorKind::*;
    let broke = |io: &io::Error| matches!(io.kind(), TimedOut | ConnectionReset | ConnectionAborted | UnexpectedEof);
    let lost = |http: &reqwest::Error| http.is_timeout() || http.is_request() || http.is_body() || http.is_decode();
    error.downcast_ref().is_some_and(broke)
        || error.downcast_ref().is_some_and(lost)
        || error.is::<tokio::time::error::Elapsed>()
        || error.downcast_ref::<Error>().is_some_and(|run| run.context.acted)
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.error.message)
    }
}

impl StdError for ToolError {}
