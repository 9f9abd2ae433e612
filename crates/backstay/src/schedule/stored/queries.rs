//! What any process can read about jobs.

use jiff::Timestamp;

use super::locked::{id_of, no_such_job};
use crate::error::Result;
use crate::job::{JobInfo, RECENT_RECORDS, RunRecord};
use crate::store::jobs::JobRow;
use crate::store::{Reads, Store};

/// Jobs as any process sees them. A name that no job has is an `InvalidRequest` error that
/// [is not found](crate::Error::is_not_found).
impl Store {
    /// Every job, by name.
    pub async fn jobs(&self) -> Result<Vec<JobInfo>> {
        self.jobs_after("", usize::MAX).await
    }

    /// A page of jobs: up to `limit` whose names sort after `name`.
    pub async fn jobs_after(&self, name: &str, limit: usize) -> Result<Vec<JobInfo>> {
        self.catch_up_jobs(None).await;
        let name = name.to_owned();
        let now = self.clock().now();
        self.read(move |db| db.jobs().jobs_after(&name, limit)?.iter().map(|job| info(db, job, now)).collect()).await
    }

    /// One job.
    pub async fn job(&self, name: &str) -> Result<JobInfo> {
        self.read_job(name, info).await
    }

    /// A job's latest records, newest first. Unfinished fires are among them.
    pub async fn job_history(&self, name: &str, limit: usize) -> Result<Vec<RunRecord>> {
        self.read_job(name, move |db, job, _| db.jobs().history(job.id, limit)).await
    }

    /// When a job's next fires are due, up to 100,000 of them. For a paused job, as if it were resumed now.
    pub async fn job_next_runs(&self, name: &str, count: usize) -> Result<Vec<Timestamp>> {
        self.read_job(name, move |_, job, now| Ok(job.state.next_runs(now, count))).await
    }

    async fn read_job<T: Send + 'static>(
        &self,
        name: &str,
        read: impl FnOnce(&dyn Reads, &JobRow, Timestamp) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.catch_up_jobs(Some(name)).await;
        let name = name.to_owned();
        let now = self.clock().now();
        self.read(move |db| {
            let job = db.jobs().job(id_of(db, &name)?)?.ok_or_else(|| no_such_job(&name))?;
            read(db, &job, now)
        })
        .await
    }
}

fn info(db: &dyn Reads, job: &JobRow, now: Timestamp) -> Result<JobInfo> {
    Ok(job.state.info(now, db.jobs().history(job.id, RECENT_RECORDS)?))
}
