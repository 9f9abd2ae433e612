use std::io;

use rusqlite::ErrorCode::{DatabaseBusy, DatabaseCorrupt, DiskFull, FileLockingProtocolFailed, NotADatabase};

use crate::error::{Error, ErrorCode};

/// What a job on the store returns.
pub(crate) type Outcome<T> = Result<T, Fault>;

/// Lets a job use `?` on SQLite's and serde's errors, without a public conversion that would name SQLite.
#[derive(Debug)]
pub(crate) enum Fault {
    Sqlite(rusqlite::Error),
    Other(Error),
}

impl Fault {
    /// A process that freezes while it writes the log's index gives the others a protocol failure.
    pub(super) fn is_busy(&self) -> bool {
        let Self::Sqlite(error) = self else { return false };
        matches!(error.sqlite_error_code(), Some(DatabaseBusy | FileLockingProtocolFailed))
    }
}

pub(super) fn storage(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Storage, message)
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let error = match fault {
            Fault::Sqlite(error) => error,
            Fault::Other(error) => return error,
        };
        let message = match error.sqlite_error_code() {
            Some(DiskFull) => "the store's disk is full, or the store has reached its max_size".to_owned(),
            Some(DatabaseCorrupt) => "the store is corrupt; restore it from a backup".to_owned(),
            Some(NotADatabase) => "the file is not a backstay store".to_owned(),
            _ => format!("the store failed: {error}"),
        };
        storage(message).with_source(error)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Other(storage("a value does not fit the store's format").with_source(error))
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Other(storage(error.to_string()).with_source(error))
    }
}
