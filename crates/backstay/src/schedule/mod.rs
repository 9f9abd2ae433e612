//! Jobs on a schedule: agents or any async code, with retries, history and one owner for each fire.
//!
//! [`Schedule`] decides which fires are due, and is pure. A [`Scheduler`] drives it with one timer, and commits each
//! decision to a [`Store`](crate::store::Store) before acting on it.

mod agent;
mod builder;
mod callbacks;
mod closure;
#[doc(hidden)]
pub mod driver;
mod engine;
mod event;
mod handle;
mod handover;
mod ledger;
mod plan;
mod scheduler;
mod task;

pub use agent::ForAgent;
pub use builder::{JobBuilder, JobDefinition};
pub use closure::ForClosure;
pub use event::{JobEvent, JobEvents};
pub use handle::{ScheduledJob, Stop};
pub use ledger::{JobCounters, JobInfo};
pub use plan::{
    Cron, Cursor, FireStatus, Jitter, Misfire, Overlap, RunRecord, Schedule, SkipReason, Skipped, SlotDecision, Trigger,
};
pub use scheduler::Scheduler;
pub use task::Fire;
