//! Jobs and their fires in SQLite.

use std::collections::HashSet;

use rusqlite::{Params, Row};

use super::fault::Fault;
use super::session::Session;
use super::sql::{Json, Micros, Sql, integer};
use crate::error::Result;
use crate::job::{JobCounters, JobState, RunRecord};
use crate::store::jobs::{FireRow, JobId, JobReads, JobRow, JobWrites, Ownership, Revision};
use crate::store::lease::Owner;

macro_rules! select_jobs {
    ($rest:literal) => {
        concat!(
            "SELECT id, name, agent, schedule, cursor, paused, history_limit, history_len, records, triggers, ",
            "fired, succeeded, failed, cancelled, skipped, retries FROM jobs ",
            $rest
        )
    };
}

macro_rules! select_open_fires {
    ($rest:literal) => {
        concat!("SELECT number, record, retry_until, replaced, owner, crashes FROM open_fires ", $rest)
    };
}

impl JobReads for Session<'_> {
    fn job_id(&self, name: &str) -> Result<Option<JobId>> {
        self.one("SELECT id FROM jobs WHERE name = ?", [name], |row| Ok(row.get(0)?))
    }

    fn job(&self, id: JobId) -> Result<Option<JobRow>> {
        self.one(select_jobs!("WHERE id = ?"), [id], job_row)
    }

    fn jobs_after(&self, name: &str, limit: usize) -> Result<Vec<JobRow>> {
        self.all(select_jobs!("WHERE name > ? ORDER BY name LIMIT ?"), (name, integer(limit)), job_row)
    }

    fn revised_jobs(&self, revision: Revision) -> Result<Vec<(JobId, Revision)>> {
        self.all("SELECT id, revision FROM jobs WHERE revision > ?", [revision], |row| Ok(row.try_into()?))
    }

    fn jobs_with_unattended_fires(&self, living: &HashSet<Owner>) -> Result<Vec<JobId>> {
        let sql = "SELECT DISTINCT job FROM open_fires
                   WHERE replaced OR owner IS NULL OR owner NOT IN (SELECT value FROM json_each(?))";
        self.all(sql, [Json(living)], |row| Ok(row.get(0)?))
    }

    fn open_fires(&self, job: JobId) -> Result<Vec<FireRow>> {
        self.all(select_open_fires!("WHERE job = ? ORDER BY number"), [job], open_fire_row)
    }

    fn open_fire(&self, job: JobId, number: u64) -> Result<Option<FireRow>> {
        self.one(select_open_fires!("WHERE job = ? AND number = ?"), (job, integer(number)), open_fire_row)
    }

    fn has_open_fires(&self, job: JobId) -> Result<bool> {
        Ok(self.one("SELECT 1 FROM open_fires WHERE job = ?", [job], |_| Ok(()))?.is_some())
    }

    fn past_skip(&self, job: JobId, number: u64) -> Result<Option<FireRow>> {
        let sql = "SELECT number, record FROM past_fires WHERE job = ? AND number = ? AND fire_id IS NULL";
        self.one(sql, (job, integer(number)), past_fire_row)
    }

    fn past_fire(&self, job: JobId, fire_id: &str) -> Result<Option<FireRow>> {
        self.one("SELECT number, record FROM past_fires WHERE job = ? AND fire_id = ?", (job, fire_id), past_fire_row)
    }

    fn history(&self, job: JobId, limit: usize) -> Result<Vec<RunRecord>> {
        let sql = "SELECT number, record FROM open_fires WHERE job = ?1
                   UNION ALL SELECT number, record FROM past_fires WHERE job = ?1
                   ORDER BY number DESC LIMIT ?2";
        self.all(sql, (job, integer(limit)), |row| Ok(past_fire_row(row)?.record))
    }

    fn past_fires(&self, job: JobId, first: u64, others: &[u64]) -> Result<Vec<FireRow>> {
        let sql = "SELECT number, record FROM past_fires WHERE job = ?1 AND number >= ?2
                   UNION ALL SELECT number, record FROM past_fires
                   WHERE job = ?1 AND number IN (SELECT value FROM json_each(?3) WHERE value < ?2)";
        self.all(sql, (job, integer(first), Json(others)), past_fire_row)
    }

    fn oldest_past_number(&self, job: JobId) -> Result<Option<u64>> {
        self.one("SELECT number FROM past_fires WHERE job = ? ORDER BY number LIMIT 1", [job], |row| count(row, 0))
    }
}

impl JobWrites for Session<'_> {
    fn insert_job(&self, job: &JobState<Ownership>) -> Result<()> {
        let sql = "INSERT INTO jobs (name, schedule, cursor, history_limit, revision) VALUES (?, ?, ?, ?, 0)
                   ON CONFLICT (name) DO NOTHING";
        self.change(sql, (&job.name, Json(&job.schedule), Json(job.cursor), job.history_limit))
    }

    /// The transaction has the lock of the whole file already.
    fn lock_job(&self, id: JobId) -> Result<Option<JobRow>> {
        self.job(id)
    }

    fn save_job(&self, id: JobId, job: &JobState<Ownership>) -> Result<()> {
        let sql = "UPDATE jobs SET cursor = ?, history_len = ?, records = ?, triggers = ?,
                   fired = ?, succeeded = ?, failed = ?, cancelled = ?, skipped = ?, retries = ? WHERE id = ?";
        let counters = job.counters;
        let values = (
            Json(job.cursor),
            integer(job.history_len),
            integer(job.records),
            integer(job.triggers),
            integer(counters.fired),
            integer(counters.succeeded),
            integer(counters.failed),
            integer(counters.cancelled),
            integer(counters.skipped),
            integer(counters.retries),
            id,
        );
        self.change(sql, values)
    }

    fn revise_job(&self, id: JobId, job: &JobState<Ownership>) -> Result<Revision> {
        let next = "UPDATE job_revision SET latest = latest + 1 RETURNING latest";
        let revision = self.one(next, [], |row| Ok(row.get(0)?))?.unwrap_or_default();
        let sql = "UPDATE jobs SET agent = ?, schedule = ?, cursor = ?, history_limit = ?, paused = ?, revision = ?
                   WHERE id = ?";
        self.change(
            sql,
            (&job.agent, Json(&job.schedule), Json(job.cursor), job.history_limit, job.paused, revision, id),
        )?;
        Ok(revision)
    }

    fn delete_job(&self, id: JobId) -> Result<Vec<String>> {
        self.change("DELETE FROM jobs WHERE id = ?", [id])?;
        let mut fire_ids = self.delete_fires("DELETE FROM past_fires WHERE job = ? RETURNING fire_id", [id])?;
        fire_ids
            .extend(self.delete_fires("DELETE FROM open_fires WHERE job = ? RETURNING record ->> 'fire_id'", [id])?);
        Ok(fire_ids)
    }

    fn save_open_fire(&self, job: JobId, fire: &FireRow) -> Result<()> {
        let sql = "REPLACE INTO open_fires (job, number, record, retry_until, replaced, owner, crashes)
                   VALUES (?, ?, ?, ?, ?, ?, ?)";
        let Ownership { owner, crashes } = fire.driver;
        let retry_until = fire.retry_until.map(Micros);
        self.change(sql, (job, integer(fire.number), Json(&fire.record), retry_until, fire.is_replaced, owner, crashes))
    }

    fn save_past_fire(&self, job: JobId, fire: &FireRow) -> Result<()> {
        let sql = "INSERT INTO past_fires (job, number, fire_id, record, place)
                   VALUES (?1, ?2, ?3, ?4, (SELECT coalesce(max(place), 0) + 1 FROM past_fires WHERE job = ?1))
                   ON CONFLICT (job, number) DO UPDATE SET record = excluded.record";
        let fire_id = fire.record.skipped.is_none().then_some(&fire.record.fire_id);
        self.change(sql, (job, integer(fire.number), fire_id, Json(&fire.record)))
    }

    fn delete_open_fire(&self, job: JobId, number: u64) -> Result<()> {
        self.change("DELETE FROM open_fires WHERE job = ? AND number = ?", (job, integer(number)))
    }

    fn delete_past_fire(&self, job: JobId, number: u64) -> Result<()> {
        self.change("DELETE FROM past_fires WHERE job = ? AND number = ?", (job, integer(number)))
    }

    fn delete_oldest_fires(&self, job: JobId, count: u64) -> Result<Vec<String>> {
        let sql = "DELETE FROM past_fires
                   WHERE rowid IN (SELECT rowid FROM past_fires WHERE job = ? ORDER BY place LIMIT ?) RETURNING fire_id";
        self.delete_fires(sql, (job, integer(count)))
    }
}

impl Session<'_> {
    fn change(&self, sql: &str, values: impl Params) -> Result<()> {
        self.execute_cached(sql, values).map(drop)
    }

    /// Runs a `DELETE` that returns each row's fire id. A skip has none.
    fn delete_fires(&self, sql: &str, values: impl Params) -> Result<Vec<String>> {
        let fire_ids = self.all(sql, values, |row| Ok(row.get::<_, Option<String>>(0)?))?;
        Ok(fire_ids.into_iter().flatten().collect())
    }
}

fn job_row(row: &Row<'_>) -> Result<JobRow, Fault> {
    let state = JobState {
        name: row.get(1)?,
        agent: row.get(2)?,
        schedule: row.get::<_, Json<_>>(3)?.0,
        cursor: row.get::<_, Json<_>>(4)?.0,
        paused: row.get(5)?,
        history_limit: row.get(6)?,
        history_len: count(row, 7)?,
        records: count(row, 8)?,
        triggers: count(row, 9)?,
        counters: JobCounters {
            fired: count(row, 10)?,
            succeeded: count(row, 11)?,
            failed: count(row, 12)?,
            cancelled: count(row, 13)?,
            skipped: count(row, 14)?,
            retries: count(row, 15)?,
        },
        open: Vec::new(),
        past: Vec::new(),
    };
    Ok(JobRow { id: row.get(0)?, state })
}

fn past_fire_row(row: &Row<'_>) -> Result<FireRow, Fault> {
    let Json(record) = row.get(1)?;
    Ok(FireRow { number: count(row, 0)?, record, retry_until: None, is_replaced: false, driver: Ownership::default() })
}

fn open_fire_row(row: &Row<'_>) -> Result<FireRow, Fault> {
    Ok(FireRow {
        retry_until: row.get::<_, Option<Micros>>(2)?.map(|until| until.0),
        is_replaced: row.get(3)?,
        driver: Ownership { owner: row.get(4)?, crashes: row.get(5)? },
        ..past_fire_row(row)?
    })
}

fn count(row: &Row<'_>, column: usize) -> Result<u64, Fault> {
    Ok(row.get::<_, i64>(column)?.unsigned_abs())
}
