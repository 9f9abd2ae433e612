//! The rules of a job, with no clock, store or task. The store's scheduler and Temporal both drive them.
//!
//! A [`Schedule`] says which slots are due. A [`JobState`] is all that is known of one job, and a [`Ticker`] makes
//! every change to it. A driver loads the state, lets a ticker change it, saves it, and only then acts.

mod advance;
mod cron;
mod fire;
mod info;
mod policies;
mod record;
mod schedule;
mod state;
mod ticker;
mod time;
mod trigger;

pub use advance::{Cursor, SlotDecision};
pub use cron::Cron;
pub use fire::{AttemptReport, FireState, Progress, output_of, retry_bound};
pub use info::{JobCounters, JobInfo};
pub use policies::{Jitter, Misfire, Overlap};
pub use record::{FireStatus, RunRecord, SkipReason, Skipped};
pub use schedule::Schedule;
pub use state::{JobState, RECENT_RECORDS, check_name};
pub use ticker::{Changes, Ticker};
pub(crate) use time::between;
pub use trigger::Trigger;
