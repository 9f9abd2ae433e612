//! Evidence in the error types of `std`, tokio and reqwest.

use std::io;

use super::symptom::{Evidence, Symptom};
use crate::error::chain::{AnyError, chain};

pub(super) fn in_chain(error: AnyError<'_>) -> Option<Evidence> {
    let mut evidence = None;
    for cause in chain(error) {
        // The causes below this one say why no connection was made, so nothing was sent.
        if is_failed_connect(cause) {
            let timed_out = chain(cause).any(|below| in_type(below) == Some(Evidence::Clear(Symptom::TimedOut)));
            let symptom = if timed_out { Symptom::ConnectTimedOut } else { Symptom::Unreachable };
            return evidence.max(Some(Evidence::Clear(symptom)));
        }
        evidence = evidence.max(in_type(cause));
    }
    evidence
}

/// Whether a whole answer came and was not the JSON that was expected. Asking again would give the same.
pub(super) fn is_wrong_json(error: AnyError<'_>) -> bool {
    error.downcast_ref().is_some_and(serde_json::Error::is_data)
}

/// When a wrapper hides reqwest's error, hyper's is still below it, with this message.
fn is_failed_connect(error: AnyError<'_>) -> bool {
    error.downcast_ref().is_some_and(reqwest::Error::is_connect) || error.to_string() == "client error (Connect)"
}

fn in_type(error: AnyError<'_>) -> Option<Evidence> {
    let symptom = if let Some(error) = error.downcast_ref() {
        in_io(error)
    } else if let Some(error) = error.downcast_ref() {
        in_reqwest(error)
    } else {
        error.is::<tokio::time::error::Elapsed>().then_some(Symptom::TimedOut)
    };
    symptom.map(Evidence::Clear)
}

fn in_io(error: &io::Error) -> Option<Symptom> {
    use io::ErrorKind::*;
    match error.kind() {
        // On Unix, a blocking socket reports its read time-out as `WouldBlock`.
        TimedOut | WouldBlock => Some(Symptom::TimedOut),
        ConnectionReset | ConnectionAborted | BrokenPipe | UnexpectedEof => Some(Symptom::AnswerLost),
        ConnectionRefused | HostUnreachable | NetworkUnreachable => Some(Symptom::Unreachable),
        _ => None,
    }
}

fn in_reqwest(error: &reqwest::Error) -> Option<Symptom> {
    if error.is_timeout() {
        Some(Symptom::TimedOut)
    } else if error.is_request() || error.is_body() || error.is_decode() || error.is_redirect() {
        Some(Symptom::AnswerLost)
    } else {
        Symptom::of_status(error.status()?.as_u16())
    }
}
