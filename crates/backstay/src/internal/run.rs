//! The parts of a run, for a driver in another crate.

pub use crate::agent::execute::{Executor, check_run_id};
pub use crate::run::{
    Action, ApprovalRequest, Body, CallOutcome, DecisionDetails, Details, Entry, Failure, Gate, Limits, Machine,
    PlannedCall, Record, ReplyKind, RunLog, RunStatus, SkipReason, StartDetails, Terms, TimedEvent, ToolFacts, Verdict,
};
