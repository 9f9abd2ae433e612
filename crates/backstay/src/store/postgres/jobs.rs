//! Jobs and their fires in PostgreSQL.

use std::collections::HashSet;

use tokio_postgres::Row;

use super::session::{Param, Session};
use super::values::{Columns, findable, integer, json, params};
use crate::error::Result;
use crate::job::{JobState, RunRecord};
use crate::store::jobs::{FireRow, JobId, JobReads, JobRow, JobWrites, Ownership, Revision};
use crate::store::lease::Owner;

impl JobReads for Session<'_> {
    fn job_id(&self, name: &str) -> Result<Option<JobId>> {
        self.one("SELECT id FROM backstay.jobs WHERE name = $1", params![findable(name)], |row| row.value("id"))
    }

    fn job(&self, id: JobId) -> Result<Option<JobRow>> {
        self.one("SELECT * FROM backstay.jobs WHERE id = $1", params![id], job_row)
    }

    fn jobs_after(&self, name: &str, limit: usize) -> Result<Vec<JobRow>> {
        let sql = "SELECT * FROM backstay.jobs WHERE name > $1 ORDER BY name LIMIT $2";
        self.all(sql, params![findable(name), integer(limit)], job_row)
    }

    fn revised_jobs(&self, revision: Revision) -> Result<Vec<(JobId, Revision)>> {
        let sql = "SELECT id, revision FROM backstay.jobs WHERE revision > $1";
        self.all(sql, params![revision], |row| Ok((row.value("id")?, row.value("revision")?)))
    }

    fn jobs_with_unattended_fires(&self, living: &HashSet<Owner>) -> Result<Vec<JobId>> {
        let sql = "SELECT DISTINCT job FROM backstay.open_fires WHERE replaced OR owner IS NULL OR owner != ALL ($1)";
        let living: Vec<i64> = living.iter().map(|owner| owner.0).collect();
        self.all(sql, params![living], |row| row.value("job"))
    }

    fn open_fires(&self, job: JobId) -> Result<Vec<FireRow>> {
        self.all("SELECT * FROM backstay.open_fires WHERE job = $1 ORDER BY number", params![job], open_fire_row)
    }

    fn open_fire(&self, job: JobId, number: u64) -> Result<Option<FireRow>> {
        let sql = "SELECT * FROM backstay.open_fires WHERE job = $1 AND number = $2";
        self.one(sql, params![job, integer(number)], open_fire_row)
    }

    fn has_open_fires(&self, job: JobId) -> Result<bool> {
        self.any("SELECT FROM backstay.open_fires WHERE job = $1 LIMIT 1", params![job])
    }

    fn past_skip(&self, job: JobId, number: u64) -> Result<Option<FireRow>> {
        let sql = "SELECT * FROM backstay.past_fires WHERE job = $1 AND number = $2 AND fire_id IS NULL";
        self.one(sql, params![job, integer(number)], past_fire_row)
    }

    fn past_fire(&self, job: JobId, fire_id: &str) -> Result<Option<FireRow>> {
        self.one(
            "SELECT * FROM backstay.past_fires WHERE job = $1 AND fire_id = $2",
            params![job, fire_id],
            past_fire_row,
        )
    }

    fn history(&self, job: JobId, limit: usize) -> Result<Vec<RunRecord>> {
        let sql = "(SELECT number, record FROM backstay.open_fires WHERE job = $1)
                   UNION ALL (SELECT number, record FROM backstay.past_fires WHERE job = $1 ORDER BY number DESC LIMIT $2)
                   ORDER BY number DESC LIMIT $2";
        self.all(sql, params![job, integer(limit)], |row| row.json("record"))
    }

    fn past_fires(&self, job: JobId, first: u64, others: &[u64]) -> Result<Vec<FireRow>> {
        let sql =
            "SELECT * FROM backstay.past_fires WHERE job = $1 AND (number >= $2 OR number = ANY ($3)) ORDER BY number";
        let others: Vec<i64> = others.iter().copied().map(integer).collect();
        self.all(sql, params![job, integer(first), others], past_fire_row)
    }

    fn oldest_past_number(&self, job: JobId) -> Result<Option<u64>> {
        let sql = "SELECT number FROM backstay.past_fires WHERE job = $1 ORDER BY number LIMIT 1";
        self.one(sql, params![job], |row| row.count("number"))
    }
}

impl JobWrites for Session<'_> {
    fn insert_job(&self, job: &JobState<Ownership>) -> Result<()> {
        self.execute(
            "INSERT INTO backstay.jobs (name, schedule, cursor, history_limit, counters) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (name) DO NOTHING",
            params![
                job.name,
                json(&job.schedule)?,
                json(&job.cursor)?,
                integer(job.history_limit),
                json(&job.counters)?
            ],
        )
    }

    fn lock_job(&self, id: JobId) -> Result<Option<JobRow>> {
        self.one("SELECT * FROM backstay.jobs WHERE id = $1 FOR NO KEY UPDATE", params![id], job_row)
    }

    fn save_job(&self, id: JobId, job: &JobState<Ownership>) -> Result<()> {
        self.execute(
            "UPDATE backstay.jobs SET cursor = $2, counters = $3, history_len = $4, records = $5, triggers = $6
             WHERE id = $1",
            params![
                id,
                json(&job.cursor)?,
                json(&job.counters)?,
                integer(job.history_len),
                integer(job.records),
                integer(job.triggers),
            ],
        )
    }

    fn revise_job(&self, id: JobId, job: &JobState<Ownership>) -> Result<Revision> {
        let sql = "WITH next AS (UPDATE backstay.job_revision SET latest = latest + 1 RETURNING latest)
                   UPDATE backstay.jobs SET agent = $2, schedule = $3, cursor = $4, history_limit = $5, paused = $6,
                       revision = (SELECT latest FROM next)
                   WHERE id = $1 RETURNING revision";
        let revision = self.one(
            sql,
            params![id, job.agent, json(&job.schedule)?, json(&job.cursor)?, integer(job.history_limit), job.paused],
            |row| row.value("revision"),
        )?;
        Ok(revision.unwrap_or_default())
    }

    fn delete_job(&self, id: JobId) -> Result<Vec<String>> {
        let sql = "WITH job AS (DELETE FROM backstay.jobs WHERE id = $1),
                       open AS (DELETE FROM backstay.open_fires WHERE job = $1 RETURNING fire_id),
                       past AS (DELETE FROM backstay.past_fires WHERE job = $1 RETURNING fire_id)
                   SELECT fire_id FROM open UNION ALL SELECT fire_id FROM past";
        self.fire_ids(sql, params![id])
    }

    fn save_open_fire(&self, job: JobId, fire: &FireRow) -> Result<()> {
        self.execute(
            "INSERT INTO backstay.open_fires (job, number, fire_id, owner, crashes, replaced, retry_until, record)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
             ON CONFLICT (job, number) DO UPDATE SET owner = $4, crashes = $5, replaced = $6, retry_until = $7, record = $8",
            params![
                job,
                integer(fire.number),
                fire.record.fire_id,
                fire.driver.owner.map(|owner| owner.0),
                integer(fire.driver.crashes),
                fire.is_replaced,
                fire.retry_until.map(|until| until.as_microsecond()),
                json(&fire.record)?,
            ],
        )
    }

    fn save_past_fire(&self, job: JobId, fire: &FireRow) -> Result<()> {
        let sql = "INSERT INTO backstay.past_fires (job, number, fire_id, record) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (job, number) DO UPDATE SET record = $4";
        let fire_id = fire.record.skipped.is_none().then_some(fire.record.fire_id.as_str());
        self.execute(sql, params![job, integer(fire.number), fire_id, json(&fire.record)?])
    }

    fn delete_open_fire(&self, job: JobId, number: u64) -> Result<()> {
        self.execute("DELETE FROM backstay.open_fires WHERE job = $1 AND number = $2", params![job, integer(number)])
    }

    fn delete_past_fire(&self, job: JobId, number: u64) -> Result<()> {
        self.execute("DELETE FROM backstay.past_fires WHERE job = $1 AND number = $2", params![job, integer(number)])
    }

    fn delete_oldest_fires(&self, job: JobId, count: u64) -> Result<Vec<String>> {
        let sql = "DELETE FROM backstay.past_fires WHERE job = $1
                   AND number = ANY (ARRAY (SELECT number FROM backstay.past_fires WHERE job = $1 ORDER BY place LIMIT $2))
                   RETURNING fire_id";
        self.fire_ids(sql, params![job, integer(count)])
    }
}

impl Session<'_> {
    /// The fire ids that a statement gives. A record of skipped slots has none.
    fn fire_ids(&self, sql: &str, params: &[Param<'_>]) -> Result<Vec<String>> {
        Ok(self.all(sql, params, |row| row.value::<Option<String>>("fire_id"))?.into_iter().flatten().collect())
    }
}

fn job_row(row: &Row) -> Result<JobRow> {
    let state = JobState {
        name: row.value("name")?,
        agent: row.value("agent")?,
        schedule: row.json("schedule")?,
        cursor: row.json("cursor")?,
        paused: row.value("paused")?,
        counters: row.json("counters")?,
        history_limit: row.count("history_limit")?,
        history_len: row.count("history_len")?,
        records: row.count("records")?,
        triggers: row.count("triggers")?,
        open: Vec::new(),
        past: Vec::new(),
    };
    Ok(JobRow { id: row.value("id")?, state })
}

fn past_fire_row(row: &Row) -> Result<FireRow> {
    Ok(FireRow {
        number: row.count("number")?,
        record: row.json("record")?,
        retry_until: None,
        is_replaced: false,
        driver: Ownership::default(),
    })
}

fn open_fire_row(row: &Row) -> Result<FireRow> {
    let driver = Ownership { owner: row.value::<Option<i64>>("owner")?.map(Owner), crashes: row.count("crashes")? };
    Ok(FireRow {
        retry_until: row.time_if_any("retry_until")?,
        is_replaced: row.value("replaced")?,
        driver,
        ..past_fire_row(row)?
    })
}
