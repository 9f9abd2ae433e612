//! Runs backstay's agents and jobs on many machines, with [Temporal](https://temporal.io).
//!
//! A [`Fleet`] is a task queue and the place where its [`Objects`] are kept. Each machine gives its agents and jobs to
//! a [`Worker`], and any process starts, reads and controls runs and jobs through the fleet.
//!
//! A run is a workflow that drives the same state machine as a local run. Its history holds only that machine's
//! entries and references to objects: no message, argument, result or key.

mod admin;
mod fault;
mod fleet;
mod heartbeat;
mod job;
mod objects;
mod replay;
mod run;
mod worker;
mod workflow;

pub use fleet::{Fleet, FleetBuilder};
pub use objects::Objects;
pub use replay::replay;
pub use run::RunRequest;
pub use worker::Worker;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/scaling.md")]
struct Manual;
