//! Walks an error and its causes.

use std::error::Error as StdError;
use std::io;

use super::tool_error::StatedOutcome;

pub(super) type AnyError<'a> = &'a (dyn StdError + 'static);

/// `error` and its causes, outermost first.
pub(crate) fn chain(error: AnyError<'_>) -> impl Iterator<Item = AnyError<'_>> {
    // Nothing stops an error from naming itself as its source.
    const LONGEST: usize = 256;
    // An I/O error's `source()` would skip the error that it wraps.
    let errors = std::iter::successors(Some(error), |&outer| match outer.downcast_ref().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped as AnyError<'_>),
        None => outer.source(),
    });
    errors.take(LONGEST)
}

/// The messages of `error` and its causes. A wrapper often repeats its cause's message, which is then given once.
pub(crate) fn chain_text(error: AnyError<'_>) -> String {
    let mut messages: Vec<_> =
        chain(error).filter(|cause| !cause.is::<StatedOutcome>()).map(ToString::to_string).collect();
    messages.dedup();
    messages.join(": ")
}
