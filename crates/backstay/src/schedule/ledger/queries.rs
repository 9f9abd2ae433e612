//! What any process can read about jobs.

use jiff::Timestamp;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::job::{JobId, JobRow, json};
use crate::error::Result;
use crate::schedule::plan::{Cursor, FireStatus, RunRecord, Schedule, SkipReason};
use crate::store::{Outcome, Sql, Store};

const NEXT_RUNS_SHOWN: usize = 5;
const RECORDS_SHOWN: usize = 20;
const MOST_NEXT_RUNS: usize = 100_000;

/// A job at a glance.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobInfo {
    /// The job's name.
    pub name: String,
    /// The agent that it runs, if that has a name.
    pub agent: Option<String>,
    /// When it fires.
    pub schedule: Schedule,
    /// Whether it is paused.
    pub paused: bool,
    /// When its next five fires are due. One in the past means that no scheduler has the job.
    pub next_runs: Vec<Timestamp>,
    /// Its totals.
    pub counters: JobCounters,
    /// Its latest twenty records, newest first, without their output.
    pub recent: Vec<RunRecord>,
}

/// A job's totals over all processes and restarts. They outlast the records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobCounters {
    /// Fires that started.
    pub fired: u64,
    /// Fires that succeeded.
    pub succeeded: u64,
    /// Fires whose last attempt failed. One whose run is resumed is counted anew, by its new outcome.
    pub failed: u64,
    /// Fires that were stopped or replaced.
    pub cancelled: u64,
    /// Slots and manual fires that were skipped.
    pub skipped: u64,
    /// Attempts after the first, in fires that have finished.
    pub retries: u64,
}

/// A job that stands at `cursor`, as yet without an agent, totals or records.
pub fn job_info(name: &str, schedule: &Schedule, cursor: Cursor, paused: bool, now: Timestamp) -> JobInfo {
    JobInfo {
        name: name.to_owned(),
        agent: None,
        schedule: schedule.clone(),
        paused,
        next_runs: upcoming(schedule, cursor, paused, now, NEXT_RUNS_SHOWN),
        counters: JobCounters::default(),
        recent: Vec::new(),
    }
}

/// Adds a record that has its outcome to a job's totals.
pub fn count(counters: &mut JobCounters, record: &RunRecord) {
    tally(counters, record, u64::saturating_add);
}

/// Takes that back, for a fire that is reopened.
pub fn uncount(counters: &mut JobCounters, record: &RunRecord) {
    tally(counters, record, u64::saturating_sub);
}

fn tally(counters: &mut JobCounters, record: &RunRecord, change: fn(u64, u64) -> u64) {
    let add = |total: &mut u64, more: u64| *total = change(*total, more);
    add(&mut counters.succeeded, (record.status == FireStatus::Succeeded).into());
    add(&mut counters.failed, (record.status == FireStatus::Failed).into());
    add(&mut counters.cancelled, (record.status == FireStatus::Cancelled).into());
    add(&mut counters.skipped, record.skipped.map_or(0, |skipped| skipped.count));
    add(&mut counters.retries, record.attempt.saturating_sub(1).into());
}

/// Jobs as any process sees them. A name that no job has is an `InvalidRequest` error.
impl Store {
    /// Every job, by name.
    pub async fn jobs(&self) -> Result<Vec<JobInfo>> {
        self.jobs_after("", usize::MAX).await
    }

    /// A page of jobs: up to `limit` whose names sort after `name`.
    pub async fn jobs_after(&self, name: &str, limit: usize) -> Result<Vec<JobInfo>> {
        self.catch_up_jobs(None).await;
        let (name, now) = (name.to_owned(), self.clock().now());
        self.read(move |connection| {
            let sql = "SELECT name FROM jobs WHERE name > ? ORDER BY name LIMIT ?";
            connection.all(sql, (name, sql_limit(limit)), |row| {
                info(connection, &JobRow::named(connection, &row.get::<_, String>(0)?)?, now)
            })
        })
        .await
    }

    /// One job.
    pub async fn job(&self, name: &str) -> Result<JobInfo> {
        self.read_job(name, info).await
    }

    /// A job's latest records, newest first. Unfinished fires are among them.
    pub async fn job_history(&self, name: &str, limit: usize) -> Result<Vec<RunRecord>> {
        self.read_job(name, move |connection, job, _| history(connection, job.id, limit)).await
    }

    /// When a job's next fires are due, up to 100,000 of them. For a paused job, as if it were resumed now.
    pub async fn job_next_runs(&self, name: &str, count: usize) -> Result<Vec<Timestamp>> {
        self.read_job(name, move |_, job, now| Ok(next_runs(job, now, count))).await
    }

    async fn read_job<T: Send + 'static>(
        &self,
        name: &str,
        read: impl FnOnce(&Connection, &JobRow, Timestamp) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        self.catch_up_jobs(Some(name)).await;
        let (name, now) = (name.to_owned(), self.clock().now());
        self.read(move |connection| read(connection, &JobRow::named(connection, &name)?, now)).await
    }
}

fn info(connection: &Connection, job: &JobRow, now: Timestamp) -> Outcome<JobInfo> {
    let sql = "SELECT agent, fired, succeeded, failed, cancelled, skipped, retries FROM jobs WHERE id = ?";
    let found = connection.one(sql, [job.id], |row| {
        let count = |column| row.get(column).map(i64::unsigned_abs);
        let (fired, succeeded, failed) = (count(1)?, count(2)?, count(3)?);
        let (cancelled, skipped, retries) = (count(4)?, count(5)?, count(6)?);
        Ok((row.get(0)?, JobCounters { fired, succeeded, failed, cancelled, skipped, retries }))
    })?;
    let (agent, counters) = found.unwrap_or_default();
    let recent = history(connection, job.id, RECORDS_SHOWN)?;
    let recent = recent.into_iter().map(|record| RunRecord { output: None, ..record }).collect();
    Ok(JobInfo { agent, counters, recent, ..job_info(&job.name, &job.schedule, job.cursor, job.paused, now) })
}

fn next_runs(job: &JobRow, now: Timestamp, count: usize) -> Vec<Timestamp> {
    upcoming(&job.schedule, job.cursor, job.paused, now, count)
}

fn upcoming(schedule: &Schedule, mut cursor: Cursor, paused: bool, now: Timestamp, count: usize) -> Vec<Timestamp> {
    if paused {
        schedule.skip_due(&mut cursor, now, SkipReason::Paused);
    }
    schedule.upcoming(&cursor).take(count.min(MOST_NEXT_RUNS)).collect()
}

fn history(connection: &Connection, job: JobId, limit: usize) -> Outcome<Vec<RunRecord>> {
    let sql = "SELECT record, number FROM open_fires WHERE job = ?1
               UNION ALL SELECT record, number FROM past_fires WHERE job = ?1
               ORDER BY number DESC LIMIT ?2";
    connection.all(sql, (job, sql_limit(limit)), |row| json(row, 0))
}

fn sql_limit(limit: usize) -> i64 {
    i64::try_from(limit).unwrap_or(i64::MAX)
}
