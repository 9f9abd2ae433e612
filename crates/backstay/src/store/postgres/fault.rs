//! PostgreSQL's errors as backstay's.

use std::error::Error as _;
use std::io;

use tokio_postgres::error::SqlState;

use crate::error::{Error, ErrorCode};

pub(super) fn storage(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Storage, message)
}

/// The error of a server that is away or busy. Trying again may succeed.
pub(super) fn transient(message: impl Into<String>) -> Error {
    let mut error = storage(message);
    error.retryable = true;
    error
}

/// The server's error is not kept as the source, because its details may quote a row.
pub(super) fn of(cause: &tokio_postgres::Error) -> Error {
    let (reason, is_transient) = match (cause.as_db_error(), cause.source()) {
        (Some(refusal), _) => (format!("{} ({})", refusal.message(), refusal.code().code()), passes(refusal.code())),
        (None, Some(source)) => {
            // A certificate that is refused comes as invalid data.
            let is_network =
                source.downcast_ref::<io::Error>().is_some_and(|it| it.kind() != io::ErrorKind::InvalidData);
            (format!("{cause}: {source}"), is_network)
        }
        (None, None) => (cause.to_string(), true),
    };
    let message = format!("PostgreSQL: {reason}");
    if is_transient { transient(message) } else { storage(message) }
}

/// Whether the trouble is the server's state, and not the statement.
fn passes(state: &SqlState) -> bool {
    // Connections, conflicts between transactions, and the operator's or a time-out's intervention.
    const CLASSES: [&str; 3] = ["08", "40", "57"];
    const STATES: [SqlState; 4] = [
        SqlState::LOCK_NOT_AVAILABLE,
        SqlState::TOO_MANY_CONNECTIONS,
        SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
        // A server that has become a standby in a failover.
        SqlState::READ_ONLY_SQL_TRANSACTION,
    ];
    CLASSES.iter().any(|class| state.code().starts_with(class)) || STATES.contains(state)
}
