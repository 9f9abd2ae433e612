//! A run as data, with no I/O and none of the user's code.
//!
//! A run is a log of [`Record`]s. The [`Machine`] reads only their [`Entry`] and names the next [`Action`]. The
//! [`RunLog`] adds the details: messages, results and errors.

mod event;
mod input;
mod log;
mod machine;
pub(crate) mod nesting;
mod outcome;
mod suspended;

pub use event::AgentEvent;
pub(crate) use event::Listeners;
pub use input::Input;
pub use log::{Body, Record, RunLog, TimedEvent};
pub(crate) use log::{OpenCall, broken, unknown_calls, untold};
pub use machine::{
    Action, CallOutcome, Entry, Failure, Gate, Limits, Machine, PlannedCall, RunStatus, ToolFacts, Turn, Unrun, Verdict,
};
pub use outcome::{AgentRun, Outcome};
pub use suspended::{Decision, PendingCall, SuspendedRun, WaitReason};
