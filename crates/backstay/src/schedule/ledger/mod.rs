//! Jobs and fires in the store. Each function here is one transaction, or part of one.

#[cfg(feature = "web")]
mod changes;
mod control;
mod fires;
mod job;
mod queries;
mod resumes;
mod tick;

pub(super) use control::{cancel_pending, register, remove};
pub(super) use fires::OpenFire;
pub(super) use job::{JobId, JobRow};
pub use queries::{JobCounters, JobInfo, count, job_info, uncount};
pub(super) use tick::{Tick, Watermark, needing_attention, tick};
