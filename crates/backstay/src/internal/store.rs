//! Stored runs, for a driver that keeps them elsewhere.

use crate::run::RunLog;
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
