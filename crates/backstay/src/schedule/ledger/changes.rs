//! Following a job's records from any process.

use super::job::json;
use crate::error::Result;
use crate::schedule::plan::RunRecord;
use crate::store::{Sql, Store};

/// What a follower lacks of a job.
pub(crate) struct JobChanges {
    /// Tells the job from an earlier one of the same name.
    pub(crate) job: i64,
    /// By number.
    pub(crate) records: Vec<(u64, RunRecord)>,
    /// Finished records below this number have left the history.
    pub(crate) oldest_kept: u64,
}

const CHANGED: &str = "SELECT number, record FROM open_fires WHERE job = ?1
    UNION ALL SELECT number, record FROM past_fires WHERE job = ?1 AND number >= ?2
    UNION ALL SELECT number, record FROM past_fires WHERE job = ?1 AND number IN (SELECT value FROM json_each(?3))";

impl Store {
    /// The open fires, the records from `latest` on (a skip may have grown), and those that were `unfinished`. If the
    /// job is not the one that is `known`, all of its records.
    pub(crate) async fn job_changes(
        &self,
        name: &str,
        known: Option<i64>,
        latest: u64,
        unfinished: Vec<u64>,
    ) -> Result<Option<JobChanges>> {
        self.catch_up_jobs(Some(name)).await;
        let name = name.to_owned();
        self.read(move |db| {
            let sql = "SELECT id, (SELECT min(number) FROM past_fires WHERE job = jobs.id) FROM jobs WHERE name = ?";
            let found: Option<(i64, Option<i64>)> = db.one(sql, [name], |row| Ok(row.try_into()?))?;
            let Some((job, oldest_kept)) = found else { return Ok(None) };
            let (latest, unfinished) = if known == Some(job) { (latest, unfinished) } else { Default::default() };
            let wanted = (job, latest.cast_signed(), serde_json::to_string(&unfinished)?);
            let records = db.all(CHANGED, wanted, |row| Ok((row.get::<_, i64>(0)?.unsigned_abs(), json(row, 1)?)))?;
            Ok(Some(JobChanges { job, records, oldest_kept: oldest_kept.map_or(0, i64::unsigned_abs) }))
        })
        .await
    }
}
