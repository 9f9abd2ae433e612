//! How a store names a job.

/// Names a job's row. No id is used twice, so it tells a job from an earlier one of the same name.
pub(crate) type JobId = i64;
