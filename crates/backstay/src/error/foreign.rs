//! Errors from the user's own code.

use std::error::Error as StdError;
use std::io;

use super::{Error, ErrorCode};

/// Any error, as the user's own code returns it.
pub type BoxError = Box<dyn StdError + Send + Sync>;

type Link<'a> = &'a (dyn StdError + 'static);

/// Whether trying again may help. The outermost backstay [`Error`] in the chain decides; with none, timed-out and
/// broken-connection I/O errors are retryable.
pub fn is_retryable(error: &(dyn StdError + 'static)) -> bool {
    ours(error).map_or_else(|| connection_fault(error).is_some(), |ours| ours.retryable)
}

/// Gives any error a code, as [`Retry::run`](crate::policy::Retry::run) describes.
pub(crate) fn adopt(error: BoxError) -> Error {
    let foreign = match error.downcast::<Error>() {
        Ok(ours) => return *ours,
        Err(foreign) => foreign,
    };
    let code = || connection_fault(&*foreign).unwrap_or(ErrorCode::ToolExecutionFailed);
    let mut adopted = ours(&*foreign).cloned().unwrap_or_else(|| Error::new(code(), ""));
    adopted.message = foreign.to_string();
    adopted.with_source(foreign)
}

/// The error for a look-up of a secret that failed. It has `code`, unless its cause is backstay's and has its own.
pub(crate) fn look_up_failed(code: ErrorCode, what: &str, cause: BoxError) -> Error {
    let mut error = ours(&*cause).cloned().unwrap_or_else(|| Error::new(code, ""));
    (error.message, error.retryable) = (format!("cannot look up {what}: {cause}"), is_retryable(&*cause));
    error.with_source(cause)
}

/// `error` and its causes. An I/O error's `source()` would skip the error that it wraps.
pub(crate) fn chain(error: Link<'_>) -> impl Iterator<Item = Link<'_>> {
    std::iter::successors(Some(error), |&link| match link.downcast_ref().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped as Link<'_>),
        None => link.source(),
    })
}

fn ours(error: Link<'_>) -> Option<&Error> {
    chain(error).find_map(|link| link.downcast_ref())
}

fn connection_fault(error: Link<'_>) -> Option<ErrorCode> {
    use io::ErrorKind::*;
    chain(error).filter_map(|link| link.downcast_ref::<io::Error>()).find_map(|io| match io.kind() {
        TimedOut => Some(ErrorCode::Timeout),
        ConnectionReset | ConnectionAborted | ConnectionRefused | BrokenPipe => Some(ErrorCode::Transport),
        _ => None,
    })
}
