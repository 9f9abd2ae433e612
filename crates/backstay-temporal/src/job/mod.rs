//! A job on Temporal. Its workflow keeps the timer and the key of a snapshot of the job's state. Each tick writes the
//! next snapshot and says what to do about it. Each fire is a run like any other.

mod activities;
mod archive;
mod control;
mod protocol;
mod snapshot;
mod tick;
mod workflow;

pub(crate) use activities::JobActivities;
pub(crate) use protocol::Command;
pub(crate) use workflow::JobWorkflow;
