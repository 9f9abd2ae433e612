//! Turns errors from the user's own code into backstay's.

use std::error::Error as StdError;

use super::chain::{AnyError, chain, chain_text};
use super::classify::classify;
use super::{Error, ErrorCode, ToolError};

/// Any error, as the user's own code returns it.
pub type BoxError = Box<dyn StdError + Send + Sync>;

/// Whether trying again may help. The outermost backstay [`Error`] in the chain decides. With none, a time-out, a
/// connection that broke or could not be made, a 429 and a 5xx are retryable.
///
/// A retry is not always safe: see [`is_unknown_outcome`].
pub fn is_retryable(error: &(dyn StdError + 'static)) -> bool {
    classify(error).retryable
}

/// Whether the work that failed may have had its effect: after a time-out, a lost answer or a 5xx other than 503. It is
/// read from the types in the error's chain, and else from its words. A [`ToolError`] in the chain decides alone.
pub fn is_unknown_outcome(error: &(dyn StdError + 'static)) -> bool {
    classify(error).outcome_unknown
}

/// Gives any error a code, as [`Retry::run`](crate::policy::Retry::run) describes.
pub(crate) fn adopt(error: BoxError) -> Error {
    let foreign = match error.downcast::<Error>() {
        Ok(ours) => return *ours,
        Err(foreign) => foreign,
    };
    let class = classify(&*foreign);
    let mut adopted = outermost_of_ours(&*foreign).cloned().unwrap_or_else(|| Error::new(class.code, ""));
    adopted.message = foreign.to_string();
    adopted.retryable = class.retryable;
    adopted.context.acted = class.acted;
    adopted.with_source(foreign)
}

/// The error for a look-up of a secret that failed. It has `code`, unless its cause is backstay's and has its own.
pub(crate) fn look_up_failed(code: ErrorCode, what: &str, cause: BoxError) -> Error {
    let mut error = outermost_of_ours(&*cause).cloned().unwrap_or_else(|| Error::new(code, ""));
    error.message = format!("cannot look up {what}: {cause}");
    error.retryable = is_retryable(&*cause);
    error.with_source(cause)
}

impl ToolError {
    /// Classifies the error that a tool's code returned.
    pub(crate) fn from_user(error: BoxError) -> Self {
        match error.downcast::<Self>() {
            Ok(ours) => *ours,
            Err(foreign) => {
                let unknown = is_unknown_outcome(&*foreign);
                let error = Error::new(ErrorCode::ToolExecutionFailed, chain_text(&*foreign)).with_source(foreign);
                Self { error, unknown }
            }
        }
    }

    /// Classifies a failure that came as text alone.
    pub(crate) fn from_words(message: String) -> Self {
        let unknown = is_unknown_outcome(&*BoxError::from(message.as_str()));
        Self::new(message, unknown)
    }
}

fn outermost_of_ours(error: AnyError<'_>) -> Option<&Error> {
    chain(error).find_map(|cause| cause.downcast_ref())
}
