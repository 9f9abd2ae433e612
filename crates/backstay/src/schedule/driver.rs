//! What a driver that runs jobs elsewhere shares with the scheduler here. It may change in any release.

use std::fmt;

use serde_json::Value;

use super::JobDefinition;
use super::callbacks::Callbacks;
pub use super::ledger::{count, job_info, uncount};
pub use super::plan::{Admission, Lifecycle, output_of, retry_bound};
use super::plan::{FireStatus, RunRecord, Schedule};
use crate::agent::Agent;
use crate::policy::Retry;
use crate::run::Input;

/// What a [`JobDefinition`] holds.
#[derive(Clone)]
pub struct Job {
    /// The job's name.
    pub name: String,
    /// The agent that each fire runs.
    pub agent: Agent,
    /// What it is asked.
    pub input: Input,
    /// The context of each run.
    pub context: Value,
    /// When it fires.
    pub schedule: Schedule,
    /// How a failed fire is tried again.
    pub retry: Retry,
    /// How many records its history keeps.
    pub history_limit: u32,
    pub(super) callbacks: Callbacks,
}

impl Job {
    /// Opens a definition.
    pub fn of(definition: JobDefinition) -> Self {
        definition.0
    }

    /// The callback for a fire that has come to `status`, which for `Running` is `on_fire`. It may block or panic.
    pub fn callback(&self, status: FireStatus) -> Option<impl Fn(&RunRecord) + Send + use<>> {
        let callback = match status {
            FireStatus::Running => &self.callbacks.on_fire,
            FireStatus::Waiting => &self.callbacks.on_waiting,
            FireStatus::Succeeded => &self.callbacks.on_success,
            FireStatus::Failed => &self.callbacks.on_error,
            FireStatus::SkippedMisfire | FireStatus::SkippedOverlap => &self.callbacks.on_skip,
            FireStatus::Pending | FireStatus::Cancelled => &None,
        };
        callback.clone().map(|callback| move |record: &RunRecord| callback(record))
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("name", &self.name).finish_non_exhaustive()
    }
}
