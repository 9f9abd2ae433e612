//! A job on Temporal. Its workflow keeps the timer and the key of its ledger; a tick gives the next ledger and what to
//! do about it; and each fire is a run like any other.

mod activities;
mod control;
mod ledger;
mod protocol;
mod tick;
mod workflow;

pub(crate) use activities::JobActivities;
pub(crate) use protocol::Command;
pub(crate) use workflow::JobWorkflow;
