//! A fire's run can be resumed by any process, with no scheduler. Whoever next looks at the job brings its records
//! up to date, and leaves such a fire open for a scheduler to call its callbacks.

use std::collections::HashSet;

use super::fires::{OpenFire, count};
use super::job::{JobId, JobRow, json};
use crate::agent::Outcome as RunOutcome;
use crate::schedule::plan::{FireStatus, Lifecycle, RunRecord, output_of};
use crate::store::{Outcome, Sql, Store, StoredStatus, Tx, find_run};

const BEHIND: &str = "SELECT job FROM (SELECT job FROM reopened_fires UNION ALL SELECT job FROM overtaken_fires)";

impl Store {
    /// Comes before a read of this job, or of all. It writes only if there is news.
    pub(super) async fn catch_up_jobs(&self, name: Option<&str>) {
        let name = name.map(str::to_owned);
        let behind = self.read(move |db| {
            let Some(name) = name else { return db.all(BEHIND, [], |row| Ok(row.get(0)?)) };
            db.all(&format!("{BEHIND} WHERE job = ?"), [JobRow::id_of(db, &name)?], |row| Ok(row.get(0)?))
        });
        let behind: Vec<JobId> = behind.await.unwrap_or_default();
        for id in behind {
            let write = move |tx: &Tx<'_>| JobRow::load(tx, id, None)?.map_or(Ok(()), |mut job| catch_up(tx, &mut job));
            // A store that is full can still be read.
            if let Err(error) = self.write(write).await {
                return tracing::warn!(%error, "a job's history does not yet show the runs that were resumed");
            }
        }
    }
}

pub(super) fn catch_up(tx: &Tx<'_>, job: &mut JobRow) -> Outcome<()> {
    if !job.retention.has_runs {
        return Ok(());
    }
    let reopened: Vec<String> =
        tx.all("SELECT fire_id FROM reopened_fires WHERE job = ?", [job.id], |row| Ok(row.get(0)?))?;
    reopened.iter().try_for_each(|fire_id| reopen(tx, job, fire_id))?;
    let overtaken: Vec<i64> =
        tx.all("SELECT number FROM overtaken_fires WHERE job = ?", [job.id], |row| Ok(row.get(0)?))?;
    if overtaken.is_empty() {
        return Ok(());
    }
    let mut fires = OpenFire::of(tx, job)?.into_iter().filter(|fire| overtaken.contains(&fire.number));
    fires.try_for_each(|fire| follow_run(tx, fire))
}

/// The fire becomes the job's latest. So followers get it as news, and a worker that still has it can write nothing.
fn reopen(tx: &Tx<'_>, job: &mut JobRow, fire_id: &str) -> Outcome<()> {
    tx.run("UPDATE runs SET reopened = 0 WHERE id = ?", [fire_id])?;
    for table in ["open_fires", "past_fires"] {
        let sql = format!("DELETE FROM {table} WHERE job = ? AND record ->> 'fire_id' = ? RETURNING record");
        if let Some(mut record) = tx.one(&sql, (job.id, fire_id), |row| json::<RunRecord>(row, 0))? {
            if record.status.is_finished() {
                count(tx, job.id, &record, -1)?;
            }
            record.reopen();
            OpenFire::new(job, record).put(tx)?;
            return job.save(tx);
        }
    }
    Ok(())
}

fn follow_run(tx: &Tx<'_>, mut fire: OpenFire) -> Outcome<()> {
    let Some(run) = find_run(tx, &fire.record.fire_id, &HashSet::new())? else { return Ok(()) };
    (fire.owner, fire.record.usage) = (None, Some(run.summary.usage));
    match run.outcome().filter(|_| run.summary.status.is_finished()) {
        Some(outcome) => {
            let output = outcome.and_then(RunOutcome::finished).map(|answer| Some(output_of(answer)));
            fire.record.finish(output.map_err(|error| error.with_partial_run(None)), run.summary.updated_at);
            fire.count(tx)?;
        }
        None if run.summary.status == StoredStatus::Waiting => fire.record.status = FireStatus::Waiting,
        None => fire.record.status = FireStatus::Running,
    }
    fire.put(tx)
}
