//! Jobs on a schedule: agents or any async code, with retries, history and one owner for each fire.
//!
//! [`Schedule`] decides which fires are due, and is pure. A [`Scheduler`] drives it with one timer, and commits each
//! decision to a [`Store`](crate::store::Store) before acting on it.

mod agent;
mod builder;
mod callbacks;
mod closure;
mod defaults;
pub(crate) mod definition;
mod engine;
mod event;
mod handle;
mod scheduler;
mod stored;
mod task;

pub use agent::ForAgent;
pub use builder::JobBuilder;
pub use closure::ForClosure;
pub use definition::JobDefinition;
pub use event::{JobEvent, JobEvents};
pub use handle::{ScheduledJob, Stop};
pub use scheduler::Scheduler;
pub use task::Fire;

pub use crate::job::{
    Cron, Cursor, FireStatus, Jitter, JobCounters, JobInfo, Misfire, Overlap, RunRecord, Schedule, SkipReason, Skipped,
    SlotDecision, Trigger,
};
