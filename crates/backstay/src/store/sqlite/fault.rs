//! SQLite's errors as backstay's.

use std::io;

use rusqlite::ErrorCode::{DatabaseBusy, DatabaseCorrupt, DiskFull, FileLockingProtocolFailed, NotADatabase};

use crate::error::{Error, ErrorCode, Result};
use crate::store::rows::unfit_value;

/// An [`Error`] that `?` can make from SQLite's and serde's. A conversion on `Error` itself would be public, and would
/// put rusqlite's version into the API.
#[derive(Debug)]
pub(super) struct Fault(Error);

pub(super) fn storage(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Storage, message)
}

/// The error of a database that another process has locked.
pub(super) fn busy(message: impl Into<String>) -> Error {
    let mut error = storage(message);
    error.retryable = true;
    error
}

pub(super) fn corrupt() -> Error {
    storage("the store is corrupt; restore it from a backup")
}

pub(super) fn foreign() -> Error {
    storage("the file is not a backstay store")
}

/// Does blocking `work` on a thread that may block.
pub(super) async fn unblock<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let stopped = |error| storage("a store operation did not finish").with_source(error);
    tokio::task::spawn_blocking(work).await.map_err(stopped)?
}

impl From<rusqlite::Error> for Fault {
    fn from(cause: rusqlite::Error) -> Self {
        let error = match cause.sqlite_error_code() {
            // A process that freezes while it writes the log's index gives the others a protocol failure.
            Some(DatabaseBusy | FileLockingProtocolFailed) => busy("another process has the store locked"),
            Some(DiskFull) => storage("the store's disk is full, or the store has reached its max_size"),
            Some(DatabaseCorrupt) => corrupt(),
            Some(NotADatabase) => foreign(),
            _ => storage(format!("the store failed: {cause}")),
        };
        Self(error.with_source(cause))
    }
}

impl From<serde_json::Error> for Fault {
    fn from(cause: serde_json::Error) -> Self {
        Self(unfit_value(cause))
    }
}

impl From<io::Error> for Fault {
    fn from(cause: io::Error) -> Self {
        Self(storage(cause.to_string()).with_source(cause))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Fault> for Error {
    fn from(Fault(error): Fault) -> Self {
        error
    }
}
