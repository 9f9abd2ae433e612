//! The parts of a store that the CLI needs, and stored runs for a driver that keeps them elsewhere.

use crate::run::RunLog;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub use crate::store::open::is_connection_string;
pub use crate::store::summary::summary_of;
use crate::store::{RunSummary, StoredRun};

/// A run that is kept elsewhere.
pub fn stored_run(summary: RunSummary, log: RunLog) -> StoredRun {
    StoredRun { summary, log }
}

/// A run's journal.
pub fn log_of(run: &StoredRun) -> &RunLog {
    &run.log
}
