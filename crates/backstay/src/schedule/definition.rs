//! An agent's job for a driver that runs it elsewhere.

use std::fmt;

use serde_json::Value;

use super::callbacks::Callbacks;
use crate::agent::Agent;
use crate::job::{FireStatus, RunRecord, Schedule};
use crate::policy::Retry;
use crate::run::Input;

/// An agent's job that no scheduler here has, for the workers of `backstay-temporal`.
/// [`JobBuilder::define`](super::JobBuilder::define) makes it.
#[derive(Clone, Debug)]
pub struct JobDefinition(pub(super) AgentJob);

/// What a [`JobDefinition`] holds.
#[derive(Clone)]
pub struct AgentJob {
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

impl AgentJob {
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

impl fmt::Debug for AgentJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentJob").field("name", &self.name).finish_non_exhaustive()
    }
}
