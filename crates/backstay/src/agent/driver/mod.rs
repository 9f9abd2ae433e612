//! The parts that a run is made of. They are public for backstay's other crates alone, which pin its exact version,
//! and may change in any release.
//!
//! A run is a log of [`Record`]s. The [`Machine`] reads their [`Entry`] alone and names the next [`Action`]. The
//! [`RunLog`] adds the bodies: messages, results and errors. An [`Executor`] performs one action, running the model or
//! the user's code, and gives the next record. A driver is the loop between them, and decides where records are kept.

mod action;
mod announce;
mod call_state;
mod charge;
mod decisions;
mod ending;
mod entry;
mod executor;
mod journal;
mod local;
mod log;
mod machine;
mod model_step;
mod prompt;
mod record;
mod repeats;
mod tool_result;
mod tool_step;
mod trim;
mod untold;
mod upstream;

pub use action::{Action, Failure, RunStatus, Unrun};
pub(super) use ending::mark_span_failed;
pub use entry::{CallOutcome, Entry, Gate, Limits, PlannedCall, ToolFacts, Turn, Verdict};
pub use executor::Executor;
#[cfg(feature = "web")]
pub(crate) use journal::Tap;
pub(crate) use journal::{Claim, Durability, Journal, Opened};
pub(super) use local::drive;
pub use log::RunLog;
pub use machine::Machine;
pub use record::{Body, Record, TimedEvent};
pub(super) use untold::untold;

use super::WaitReason;
pub use super::launch::check_run_id;
pub use super::sealed::Sealed;
