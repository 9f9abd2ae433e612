//! A run as data, with no I/O and none of the user's code.
//!
//! A run is a log of [`Record`]s. The [`Machine`] reads only their [`Entry`] and names the next [`Action`]. The
//! [`RunLog`] adds the details: messages, results and errors.

mod decision;
mod event;
mod input;
mod log;
mod machine;
pub(crate) mod nesting;
mod outcome;
mod suspended;

pub use decision::{Decision, PendingCall, WaitReason};
pub use event::AgentEvent;
pub(crate) use event::Listeners;
pub use input::Input;
pub use log::{ApprovalRequest, Body, DecisionDetails, Details, Record, RunLog, StartDetails, Terms, TimedEvent};
pub(crate) use log::{OpenCall, UnknownCall, broken, since_last_answer, unknown_calls};
pub use machine::{
    Action, CallOutcome, Entry, Failure, Gate, Limits, Machine, PlannedCall, ReplyKind, RunStatus, SkipReason,
    ToolFacts, Verdict,
};
pub use outcome::{AgentRun, Outcome};
pub use suspended::SuspendedRun;
