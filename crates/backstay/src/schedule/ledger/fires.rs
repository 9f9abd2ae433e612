use jiff::Timestamp;
use rusqlite::{Connection, Params};

use super::JobCounters;
use super::job::{JobId, JobRow, Retention, json};
use crate::error::{Error, ErrorCode};
use crate::schedule::plan::{FireStatus, Lifecycle, RunRecord};
use crate::store::{Micros, Outcome, Owner, Sql, Tx, delete_run};

/// A fire that still needs a turn, an outcome or its callback.
#[derive(Clone, Debug)]
pub(in crate::schedule) struct OpenFire {
    pub(in crate::schedule) job: JobId,
    pub(in crate::schedule) number: i64,
    pub(super) owner: Option<Owner>,
    /// Its owner is asked to cancel it.
    pub(in crate::schedule) cancel: bool,
    /// The job's next fire, which ends the retries.
    pub(in crate::schedule) retry_until: Option<Timestamp>,
    pub(in crate::schedule) record: RunRecord,
    retention: Retention,
}

impl OpenFire {
    /// Gives a record its place in the job's history. Nothing is written yet.
    pub(super) fn new(job: &mut JobRow, record: RunRecord) -> Self {
        job.records += 1;
        Self {
            job: job.id,
            number: job.records,
            owner: None,
            cancel: false,
            retry_until: None,
            record,
            retention: job.retention,
        }
    }

    /// The job's open fires, oldest first.
    pub(super) fn of(connection: &Connection, job: &JobRow) -> Outcome<Vec<Self>> {
        let sql = "SELECT number, owner, cancel, retry_until, record FROM open_fires WHERE job = ? ORDER BY number";
        connection.all(sql, [job.id], |row| {
            let (number, owner, cancel) = (row.get(0)?, row.get(1)?, row.get(2)?);
            let retry_until = row.get::<_, Option<Micros>>(3)?.map(|until| until.0);
            Ok(Self {
                job: job.id,
                number,
                owner,
                cancel,
                retry_until,
                record: json(row, 4)?,
                retention: job.retention,
            })
        })
    }

    /// How many of `fires` a new one would overlap.
    pub(super) fn unfinished(fires: &[Self], now: Timestamp) -> u32 {
        let count = fires.iter().filter(|fire| fire.record.is_in_the_way(fire.retry_until, now)).count();
        u32::try_from(count).unwrap_or(u32::MAX)
    }

    /// Writes the row, whoever owned it.
    pub(super) fn put(&self, tx: &Tx<'_>) -> Outcome<()> {
        let sql = "REPLACE INTO open_fires (job, number, owner, cancel, retry_until, record) VALUES (?, ?, ?, ?, ?, ?)";
        let until = self.retry_until.map(Micros);
        tx.run(sql, (self.job, self.number, self.owner, self.cancel, until, self.json()?)).map(drop)
    }

    /// Writes the fire's progress. Returns false, having written nothing, if another has taken it over.
    pub(in crate::schedule) fn update(&self, tx: &Tx<'_>) -> Outcome<bool> {
        let sql = "UPDATE open_fires SET retry_until = ?, record = ? WHERE job = ? AND number = ? AND owner IS ?";
        Ok(tx.run(sql, (self.retry_until.map(Micros), self.json()?, self.job, self.number, self.owner))? == 1)
    }

    /// Leaves the fire for any scheduler to take over.
    pub(in crate::schedule) fn release(&self, tx: &Tx<'_>) -> Outcome<()> {
        let sql = "UPDATE open_fires SET owner = NULL WHERE job = ? AND number = ? AND owner IS ?";
        tx.run(sql, (self.job, self.number, self.owner)).map(drop)
    }

    /// Moves the fire into the history. Returns false, having written nothing, if another has taken it over.
    pub(in crate::schedule) fn close(&self, tx: &Tx<'_>) -> Outcome<bool> {
        let sql = "DELETE FROM open_fires WHERE job = ? AND number = ? AND owner IS ?";
        let owned = tx.run(sql, (self.job, self.number, self.owner))? == 1;
        if owned {
            self.archive(tx)?;
        }
        Ok(owned)
    }

    /// Whether the job has fires that may now start, or no slot left.
    pub(in crate::schedule) fn job_needs_tick(&self, tx: &Tx<'_>) -> Outcome<bool> {
        let sql = "SELECT over OR EXISTS (SELECT 1 FROM open_fires WHERE job = ?1) FROM jobs WHERE id = ?1";
        Ok(tx.one(sql, [self.job], |row| Ok(row.get(0)?))?.unwrap_or(true))
    }

    /// Adds the outcome to the job's counters.
    pub(in crate::schedule) fn count(&self, tx: &Tx<'_>) -> Outcome<()> {
        count(tx, self.job, &self.record, 1)
    }

    /// Adds a fire that has no open row to the history, and drops what has fallen out of it. Records leave in the
    /// order that they ended, so a long fire stays as long as a short one.
    pub(super) fn archive(&self, tx: &Tx<'_>) -> Outcome<()> {
        let sql = "SELECT coalesce(max(place), 0) + 1 FROM past_fires WHERE job = ?";
        let place: i64 = tx.one(sql, [self.job], |row| Ok(row.get(0)?))?.unwrap_or(1);
        let sql = "INSERT INTO past_fires (job, number, place, record) VALUES (?, ?, ?, ?)";
        tx.run(sql, (self.job, self.number, place, self.json()?))?;
        let Retention { keep, has_runs } = self.retention;
        let old = (self.job, place - keep);
        match has_runs {
            _ if place <= keep => Ok(()),
            false => tx.run("DELETE FROM past_fires WHERE job = ? AND place <= ?", old).map(drop),
            true => {
                let sql = "DELETE FROM past_fires WHERE job = ? AND place <= ? \
                           AND record ->> 'fire_id' NOT IN (SELECT fire_id FROM reopened_fires)";
                delete_with_runs(tx, sql, old)
            }
        }
    }

    /// Cancels a fire that has not started.
    pub(super) fn withdraw(mut self, tx: &Tx<'_>, why: &str) -> Outcome<RunRecord> {
        self.record.finish(Err(Error::new(ErrorCode::Cancelled, why)), tx.now);
        tx.run("DELETE FROM open_fires WHERE job = ? AND number = ?", (self.job, self.number))?;
        self.archive(tx)?;
        self.count(tx)?;
        Ok(self.record)
    }

    fn json(&self) -> Outcome<String> {
        Ok(serde_json::to_string(&self.record)?)
    }
}

/// Records slots or a manual fire as skipped. They join the latest record if that was skipped for the same reason, so
/// that the skips behind a long fire do not fill the history. What is returned has the new ones alone.
pub(super) fn record_skip(tx: &Tx<'_>, job: &mut JobRow, record: RunRecord) -> Outcome<RunRecord> {
    let sql = "SELECT record FROM past_fires WHERE job = ? AND number = ?";
    let latest: Option<RunRecord> = tx.one(sql, (job.id, job.records), |row| json(row, 0))?;
    match latest.and_then(|latest| latest.joined_with(&record)) {
        Some(joined) => {
            let sql = "UPDATE past_fires SET record = ? WHERE job = ? AND number = ?";
            tx.run(sql, (serde_json::to_string(&joined)?, job.id, job.records))?;
        }
        None => OpenFire::new(job, record.clone()).archive(tx)?,
    }
    count(tx, job.id, &record, 1)?;
    Ok(record)
}

/// Adds an outcome to the job's counters, or with a `sign` of -1 takes it back.
pub(super) fn count(tx: &Tx<'_>, job: JobId, record: &RunRecord, sign: i64) -> Outcome<()> {
    let sql = "UPDATE jobs SET succeeded = succeeded + ?, failed = failed + ?, cancelled = cancelled + ?,
               skipped = skipped + ?, retries = retries + ? WHERE id = ?";
    let mut own = JobCounters::default();
    super::count(&mut own, record);
    let [succeeded, failed, cancelled, skipped, retries] =
        [own.succeeded, own.failed, own.cancelled, own.skipped, own.retries]
            .map(|it| sign * i64::try_from(it).unwrap_or(0));
    tx.run(sql, (succeeded, failed, cancelled, skipped, retries, job)).map(drop)
}

/// Makes way for a new fire: those that have not started are cancelled and returned, and the rest are asked to stop.
pub(super) fn replace_all(tx: &Tx<'_>, fires: &mut Vec<OpenFire>) -> Outcome<Vec<RunRecord>> {
    for fire in fires.iter_mut().filter(|fire| matches!(fire.record.status, FireStatus::Running | FireStatus::Waiting))
    {
        fire.cancel = true;
        fire.put(tx)?;
    }
    let pending = fires.extract_if(.., |fire| fire.record.status == FireStatus::Pending);
    pending.map(|fire| fire.withdraw(tx, "a later fire replaced it")).collect()
}

/// Runs a `DELETE` of fires, and deletes those of their runs that are finished. The rest are left to recovery.
pub(super) fn delete_with_runs(tx: &Tx<'_>, delete: &str, params: impl Params) -> Outcome<()> {
    let runs: Vec<String> =
        tx.all(&format!("{delete} RETURNING record ->> 'fire_id'"), params, |row| Ok(row.get(0)?))?;
    for id in runs {
        if delete_run(tx, &id)? == 0 {
            tx.run("UPDATE runs SET managed = 0, reopened = 0 WHERE id = ?", [id])?;
        }
    }
    Ok(())
}
