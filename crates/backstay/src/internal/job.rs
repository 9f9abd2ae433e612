//! The parts of a job, for a driver in another crate.

pub use crate::job::{
    AttemptReport, Changes, FireState, JobState, Progress, RECENT_RECORDS, Ticker, check_name, output_of, retry_bound,
};
pub use crate::schedule::definition::AgentJob;
