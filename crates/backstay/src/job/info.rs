//! What users read of a job.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::record::{FireStatus, RunRecord};
use super::schedule::Schedule;

/// A job at a glance.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobInfo {
    /// The job's name.
    pub name: String,
    /// The agent that it runs, if that has a name.
    pub agent: Option<String>,
    /// When it fires.
    pub schedule: Schedule,
    /// Whether it is paused.
    pub paused: bool,
    /// When its next five fires are due. One in the past means that no scheduler has the job.
    pub next_runs: Vec<Timestamp>,
    /// Its totals.
    pub counters: JobCounters,
    /// Its latest twenty records, newest first, without their output.
    pub recent: Vec<RunRecord>,
}

/// A job's totals over all processes and restarts. They outlast the records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobCounters {
    /// Fires that started.
    pub fired: u64,
    /// Fires that succeeded.
    pub succeeded: u64,
    /// Fires whose last attempt failed. One whose run is resumed is counted anew, by its new outcome.
    pub failed: u64,
    /// Fires that were stopped or replaced.
    pub cancelled: u64,
    /// Slots and manual fires that were skipped.
    pub skipped: u64,
    /// Attempts after the first, in fires that have finished.
    pub retries: u64,
}

impl JobCounters {
    /// Adds a record that has its outcome.
    pub(super) fn add(&mut self, record: &RunRecord) {
        self.apply(record, u64::saturating_add);
    }

    /// Takes back the outcome of a fire that is reopened.
    pub(super) fn subtract(&mut self, record: &RunRecord) {
        self.apply(record, u64::saturating_sub);
    }

    fn apply(&mut self, record: &RunRecord, operation: fn(u64, u64) -> u64) {
        let apply = |total: &mut u64, amount: u64| *total = operation(*total, amount);
        apply(&mut self.succeeded, (record.status == FireStatus::Succeeded).into());
        apply(&mut self.failed, (record.status == FireStatus::Failed).into());
        apply(&mut self.cancelled, (record.status == FireStatus::Cancelled).into());
        apply(&mut self.skipped, record.skipped.map_or(0, |skipped| skipped.count));
        apply(&mut self.retries, record.attempt.saturating_sub(1).into());
    }
}
