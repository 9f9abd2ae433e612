//! Changes to a job that any process may make.

use std::sync::Arc;

use jiff::Timestamp;

use super::fires::{OpenFire, delete_with_runs, record_skip, replace_all};
use super::job::{JobId, JobRow};
use super::resumes::catch_up;
use crate::error::Result;
use crate::schedule::plan::{Admission, FireStatus, Lifecycle, RunRecord, Schedule, SkipReason};
use crate::store::{Outcome, Sql, Store, Tx};

/// A job as it stands once registered.
pub(in crate::schedule) struct Registration {
    pub(in crate::schedule) id: JobId,
    pub(in crate::schedule) revision: i64,
    /// When it first needs a tick.
    pub(in crate::schedule) wake: Timestamp,
    pub(in crate::schedule) paused: bool,
    pub(in crate::schedule) skipped: Option<RunRecord>,
}

/// Adds a job, or gives the job of that name this definition. It keeps its place, its history and its pause.
pub(in crate::schedule) fn register(
    tx: &Tx<'_>,
    name: &str,
    agent: Option<&str>,
    schedule: Arc<Schedule>,
    keep: u32,
) -> Outcome<Registration> {
    let (revision, definition) = (next_revision(tx)?, serde_json::to_string(&schedule)?);
    let Some(mut job) = JobRow::find(tx, name)? else {
        let cursor = schedule.start(tx.now, fastrand::u32(..));
        let due = schedule.next_due(&cursor);
        let sql = "INSERT INTO jobs (name, agent, schedule, keep, revision, cursor, over) VALUES (?, ?, ?, ?, ?, ?, ?)";
        tx.run(sql, (name, agent, definition, keep, revision, serde_json::to_string(&cursor)?, due.is_none()))?;
        return Ok(Registration {
            id: tx.last_insert_rowid(),
            revision,
            wake: due.unwrap_or(tx.now),
            paused: false,
            skipped: None,
        });
    };
    let sql = "UPDATE jobs SET agent = ?, schedule = ?, keep = ?, revision = ? WHERE id = ?";
    tx.run(sql, (agent, definition, keep, revision, job.id))?;
    let decision = schedule.take_over(&job.schedule, &mut job.cursor, tx.now);
    (job.schedule, job.retention.keep) = (schedule, keep.into());
    let skipped = decision.map(|it| record_skip(tx, &mut job, RunRecord::decided(name, it, tx.now))).transpose()?;
    job.save(tx)?;
    let idle = OpenFire::of(tx, &job)?.is_empty();
    let wake = job.schedule.next_due(&job.cursor).filter(|_| idle).unwrap_or(tx.now);
    Ok(Registration { id: job.id, revision, wake, paused: job.paused, skipped })
}

/// Deletes a job with its history.
pub(in crate::schedule) fn remove(tx: &Tx<'_>, id: JobId) -> Outcome<()> {
    delete_with_runs(tx, "DELETE FROM past_fires WHERE job = ?", [id])?;
    delete_with_runs(tx, "DELETE FROM open_fires WHERE job = ?", [id])?;
    tx.run("DELETE FROM jobs WHERE id = ?", [id]).map(drop)
}

/// Cancels the fires that have not started, when no scheduler will ever start them.
pub(in crate::schedule) fn cancel_pending(tx: &Tx<'_>, id: JobId) -> Outcome<Vec<RunRecord>> {
    let Some(job) = JobRow::load(tx, id, None)? else { return Ok(Vec::new()) };
    let pending = OpenFire::of(tx, &job)?.into_iter().filter(|fire| fire.record.status == FireStatus::Pending);
    pending.map(|fire| fire.withdraw(tx, "the job was stopped")).collect()
}

fn next_revision(tx: &Tx<'_>) -> Outcome<i64> {
    tx.run("UPDATE job_revision SET latest = latest + 1", [])?;
    Ok(tx.one("SELECT latest FROM job_revision", [], |row| Ok(row.get(0)?))?.unwrap_or_default())
}

fn set_paused(tx: &Tx<'_>, job: &JobRow, paused: bool) -> Outcome<()> {
    tx.run("UPDATE jobs SET paused = ?, revision = ? WHERE id = ?", (paused, next_revision(tx)?, job.id)).map(drop)
}

/// Controls for a job by name, from any process. A running scheduler notices within a second. A name that no job has
/// is an `InvalidRequest` error.
impl Store {
    /// Holds back a job's scheduled fires, also across restarts. Fires that are already due, and manual ones, run.
    pub async fn pause_job(&self, name: &str) -> Result<()> {
        self.change_job(name, |tx, job| set_paused(tx, job, true)).await
    }

    /// Continues a paused job from now. The slots that passed meanwhile are skipped, and their record is returned.
    pub async fn resume_job(&self, name: &str) -> Result<Option<RunRecord>> {
        self.change_job(name, |tx, job| {
            if !job.paused {
                return Ok(None);
            }
            set_paused(tx, job, false)?;
            let decision = job.schedule.skip_due(&mut job.cursor, tx.now, SkipReason::Paused);
            let record = decision.map(|decision| RunRecord::decided(&job.name, decision, tx.now));
            record.map(|record| record_skip(tx, job, record)).transpose()
        })
        .await
    }

    /// Queues a fire outside the schedule, and returns its record: pending, or skipped by the overlap policy.
    pub async fn trigger_job(&self, name: &str) -> Result<RunRecord> {
        self.change_job(name, |tx, job| {
            catch_up(tx, job)?;
            let mut fires = OpenFire::of(tx, job)?;
            let admission = Admission::of(job.schedule.overlap, OpenFire::unfinished(&fires, tx.now));
            let sql = "UPDATE jobs SET triggers = triggers + 1 WHERE id = ? RETURNING triggers";
            let number = tx.one(sql, [job.id], |row| Ok(row.get(0)?))?.map_or(0, i64::unsigned_abs);
            let record = RunRecord::manual(&job.name, number, tx.now, admission != Admission::Skip);
            match admission {
                Admission::Skip => return record_skip(tx, job, record),
                Admission::Replace => drop(replace_all(tx, &mut fires)?),
                Admission::Admit => {}
            }
            let fire = OpenFire::new(job, record);
            fire.put(tx)?;
            Ok(fire.record)
        })
        .await
    }

    /// Deletes a job with its history. A scheduler that has the job stops it when it is next due. A fire in
    /// progress has no record from then on, and an agent's goes on as a run that [`recover`](Self::recover) continues.
    pub async fn remove_job(&self, name: &str) -> Result<()> {
        self.change_job(name, |tx, job| remove(tx, job.id)).await
    }

    async fn change_job<T: Send + 'static>(
        &self,
        name: &str,
        change: impl FnOnce(&Tx<'_>, &mut JobRow) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let name = name.to_owned();
        self.write(move |tx| {
            let mut job = JobRow::named(tx, &name)?;
            let value = change(tx, &mut job)?;
            job.save(tx)?;
            Ok(value)
        })
        .await
    }
}
