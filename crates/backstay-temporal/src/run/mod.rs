//! An agent's run on Temporal: the workflow decides, activities perform, and the log is kept in objects.

mod activities;
mod cache;
mod control;
mod journal;
mod protocol;
mod query;
mod request;
mod workflow;

pub(crate) use activities::RunActivities;
pub(crate) use protocol::{Fire, Report};
pub use request::RunRequest;
pub(crate) use workflow::RunWorkflow;
