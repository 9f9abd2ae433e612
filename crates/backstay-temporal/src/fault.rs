//! The errors of this crate, as backstay's.

use std::error::Error as StdError;

use backstay::{Error, ErrorCode};

pub(crate) fn configuration(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Configuration, message)
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidRequest, message)
}

pub(crate) fn storage(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Storage, message)
}

/// Temporal is where runs are kept, so its failures are `Storage`. None of them is a run's outcome.
pub(crate) fn temporal(cause: impl StdError + Send + Sync + 'static) -> Error {
    storage(format!("Temporal: {}", root_cause(&cause))).with_source(cause)
}

/// The outer errors of a gRPC call say little more than that it failed.
pub(crate) fn root_cause(error: &(dyn StdError + 'static)) -> String {
    let root = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    match root.downcast_ref::<temporalio_client::tonic::Status>() {
        Some(status) => format!("{} ({:?})", status.message(), status.code()),
        None => root.to_string(),
    }
}
