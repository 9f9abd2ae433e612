//! The parts of a run, for a driver in another crate.

pub use crate::agent::execute::Executor;
pub use crate::agent::launch::check_run_id;
pub use crate::run::{
    Action, Body, CallOutcome, DecisionDetails, Details, Entry, Failure, Gate, Limits, Machine, PlannedCall, Record,
    ReplyKind, RunLog, RunStatus, SkipReason, StartDetails, Terms, TimedEvent, ToolFacts, Verdict,
};
