//! The parts of a run, for a driver in another crate.

pub use crate::agent::execute::Executor;
pub use crate::agent::launch::check_run_id;
pub use crate::run::{
    Action, Body, CallOutcome, Entry, Failure, Gate, Limits, Machine, PlannedCall, Record, RunLog, RunStatus,
    TimedEvent, ToolFacts, Turn, Unrun, Verdict,
};
