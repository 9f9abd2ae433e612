use std::error::Error as StdError;
use std::fmt;

use super::{Error, ErrorCode};

/// A failure that says whether the call may have had its effect. What it says outranks its message and any error around
/// it, also inside an `anyhow::Error` or another wrapper.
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

    /// The call may have had its effect, as when a payment service never answered. Only an idempotent tool is run
    /// again without a person's decision.
    pub fn unknown_outcome(message: impl Into<String>) -> Self {
        Self::unknown(Error::new(ErrorCode::ToolExecutionFailed, message))
    }

    /// Whether the call may have had its effect.
    pub fn is_unknown_outcome(&self) -> bool {
        self.unknown
    }

    pub(crate) fn new(message: impl Into<String>, unknown: bool) -> Self {
        Self { error: Error::new(ErrorCode::ToolExecutionFailed, message), unknown }
    }

    pub(crate) fn definite(error: Error) -> Self {
        Self { error, unknown: false }
    }

    pub(crate) fn unknown(error: Error) -> Self {
        Self { error, unknown: true }
    }

    pub(crate) fn invalid_arguments(problem: impl fmt::Display) -> Self {
        Self::definite(Error::new(ErrorCode::InvalidToolArgs, format!("invalid arguments: {problem}")))
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.error.message)
    }
}

impl StdError for ToolError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(if self.unknown { &StatedOutcome::Unknown } else { &StatedOutcome::NoEffect })
    }
}

/// The `source()` of a [`ToolError`]. Wrappers such as `anyhow::Error` hide the type of the error that they hold, but
/// they pass its source on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StatedOutcome {
    NoEffect,
    Unknown,
}

impl fmt::Display for StatedOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoEffect => "the call had no effect",
            Self::Unknown => "the outcome is unknown",
        })
    }
}

impl StdError for StatedOutcome {}
