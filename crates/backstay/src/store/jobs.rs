//! What a backend does for jobs: it reads and writes their rows. The rules are in `job`, and `schedule` applies them.

use std::collections::HashSet;

pub(crate) use super::job_id::JobId;
use super::lease::Owner;
use crate::error::Result;
use crate::job::{FireState, JobState, RunRecord};

/// Counts the changes to the definitions and pauses of all jobs, in the order of their commits.
pub(crate) type Revision = i64;

/// A fire as a store keeps it.
pub(crate) type FireRow = FireState<Ownership>;

/// Who works on an open fire.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ownership {
    /// `None` for a fire that is pending or was released.
    pub(crate) owner: Option<Owner>,
    /// How many processes in a row have died in the fire's current attempt, or in its `on_error`.
    pub(crate) crashes: u32,
}

/// A job's own row.
pub(crate) struct JobRow {
    pub(crate) id: JobId,
    /// With no fires: those are rows of their own.
    pub(crate) state: JobState<Ownership>,
}

/// Reads of jobs and their fires.
pub(crate) trait JobReads {
    fn job_id(&self, name: &str) -> Result<Option<JobId>>;

    fn job(&self, id: JobId) -> Result<Option<JobRow>>;

    /// Up to `limit` jobs whose names sort after `name`, in that order.
    fn jobs_after(&self, name: &str, limit: usize) -> Result<Vec<JobRow>>;

    /// The jobs that were revised after `revision`, each with its latest revision.
    fn revised_jobs(&self, revision: Revision) -> Result<Vec<(JobId, Revision)>>;

    /// The jobs with an open fire that has been replaced, or whose owner is not among the `living`.
    fn jobs_with_unattended_fires(&self, living: &HashSet<Owner>) -> Result<Vec<JobId>>;

    /// A job's open fires, by number.
    fn open_fires(&self, job: JobId) -> Result<Vec<FireRow>>;

    fn open_fire(&self, job: JobId, number: u64) -> Result<Option<FireRow>>;

    fn has_open_fires(&self, job: JobId) -> Result<bool>;

    /// The closed fire of this number, if it is a skip.
    fn past_skip(&self, job: JobId, number: u64) -> Result<Option<FireRow>>;

    /// The closed fire of this id.
    fn past_fire(&self, job: JobId, fire_id: &str) -> Result<Option<FireRow>>;

    /// Up to `limit` of a job's records, open or closed, from the highest number down.
    fn history(&self, job: JobId, limit: usize) -> Result<Vec<RunRecord>>;

    /// The closed fires whose number is at least `first`, or is among `others`.
    #[cfg_attr(not(any(feature = "sqlite", feature = "web")), expect(dead_code))]
    fn past_fires(&self, job: JobId, first: u64, others: &[u64]) -> Result<Vec<FireRow>>;

    /// The lowest number among a job's closed fires.
    #[cfg_attr(not(feature = "web"), expect(dead_code))]
    fn oldest_past_number(&self, job: JobId) -> Result<Option<u64>>;
}

/// Writes of jobs and their fires. A job's lock covers its fires, so each write but `insert_job` follows `lock_job`.
pub(crate) trait JobWrites: JobReads {
    /// Adds a job, unless there is one of that name.
    fn insert_job(&self, job: &JobState<Ownership>) -> Result<()>;

    /// Reads a job, and keeps other transactions from changing it until this one ends.
    fn lock_job(&self, id: JobId) -> Result<Option<JobRow>>;

    /// Writes what a tick changes: the cursor and the counts.
    fn save_job(&self, id: JobId, job: &JobState<Ownership>) -> Result<()>;

    /// Writes the definition, the cursor that goes with it, and the pause. Gives the job's new revision.
    fn revise_job(&self, id: JobId, job: &JobState<Ownership>) -> Result<Revision>;

    /// Deletes a job with all its fires, and gives their ids.
    fn delete_job(&self, id: JobId) -> Result<Vec<String>>;

    /// Adds or overwrites an open fire.
    fn save_open_fire(&self, job: JobId, fire: &FireRow) -> Result<()>;

    /// Adds a fire to the history as the one that was closed last, or overwrites it where it is.
    fn save_past_fire(&self, job: JobId, fire: &FireRow) -> Result<()>;

    fn delete_open_fire(&self, job: JobId, number: u64) -> Result<()>;

    fn delete_past_fire(&self, job: JobId, number: u64) -> Result<()>;

    /// Deletes the `count` fires of the history that were closed first, and gives their ids.
    fn delete_oldest_fires(&self, job: JobId, count: u64) -> Result<Vec<String>>;
}
