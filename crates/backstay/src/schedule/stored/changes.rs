//! Following a job's records from any process.

use crate::error::Result;
use crate::job::RunRecord;
use crate::store::Store;
use crate::store::jobs::JobId;

/// The records of a job that a follower has yet to see.
pub(crate) struct JobChanges {
    /// Tells the job from an earlier one of the same name.
    pub(crate) job: JobId,
    /// Each record with its number.
    pub(crate) records: Vec<(u64, RunRecord)>,
    /// Finished records below this number have left the history.
    pub(crate) oldest_kept: u64,
}

impl Store {
    /// The open fires, the records from `latest` on (a skip may have grown), and those that were `unfinished`. If the
    /// job is not the one that is `known`, all of its records.
    pub(crate) async fn job_changes(
        &self,
        name: &str,
        known: Option<JobId>,
        latest: u64,
        unfinished: Vec<u64>,
    ) -> Result<Option<JobChanges>> {
        self.catch_up_jobs(Some(name)).await;
        let name = name.to_owned();
        self.read(move |db| {
            let rows = db.jobs();
            let Some(job) = rows.job_id(&name)? else { return Ok(None) };
            let first = if known == Some(job) { latest } else { 0 };
            let fires = rows.open_fires(job)?.into_iter().chain(rows.past_fires(job, first, &unfinished)?);
            let records = fires.map(|fire| (fire.number, fire.record)).collect();
            Ok(Some(JobChanges { job, records, oldest_kept: rows.oldest_past_number(job)?.unwrap_or(0) }))
        })
        .await
    }
}
