//! Bringing one job up to date: decide its due slots, and claim the fires that can run.

use std::sync::Arc;

use jiff::Timestamp;
use rusqlite::Connection;

use super::fires::{OpenFire, record_skip, replace_all};
use super::job::{JobId, JobRow};
use super::resumes::catch_up;
use crate::schedule::plan::{FireStatus, Lifecycle, RunRecord, Schedule, SlotDecision};
use crate::store::{Lease, Outcome, Roster, Sql, Tx, is_run_driven};

/// What the scheduler is to do once a tick is committed.
#[derive(Default)]
pub(in crate::schedule) struct Tick {
    /// Fires that start now.
    pub(in crate::schedule) started: Vec<OpenFire>,
    /// Fires that another owner left unfinished.
    pub(in crate::schedule) adopted: Vec<OpenFire>,
    /// Fires that were skipped, or cancelled before they started.
    pub(in crate::schedule) settled: Vec<RunRecord>,
    /// The numbers of the fires that are asked to stop.
    pub(in crate::schedule) to_cancel: Vec<i64>,
    /// The ids of those that have no worker, because whoever resumed their run is driving it.
    pub(in crate::schedule) to_discard: Vec<String>,
    pub(in crate::schedule) due: Option<Timestamp>,
    pub(in crate::schedule) paused: bool,
    /// The schedule has no slot left.
    pub(in crate::schedule) over: bool,
    /// Some fire, here or elsewhere, has no outcome yet.
    pub(in crate::schedule) busy: bool,
}

/// Returns `None` if the job has been removed. `running_here` are fires that this scheduler still works on, perhaps
/// under a lease that it has lost.
pub(in crate::schedule) fn tick(
    tx: &Tx<'_>,
    lease: &Lease,
    id: JobId,
    known: (i64, &Arc<Schedule>),
    running_here: &[i64],
) -> Outcome<Option<Tick>> {
    lease.check(tx)?;
    let Some(mut job) = JobRow::load(tx, id, Some(known))? else { return Ok(None) };
    catch_up(tx, &mut job)?;
    let (mut fires, mut tick, stored) = (OpenFire::of(tx, &job)?, Tick::default(), job.records);
    let decisions = match job.paused {
        true => Vec::new(),
        false => job.schedule.advance(&mut job.cursor, tx.now, OpenFire::unfinished(&fires, tx.now)),
    };
    let has_advanced = !decisions.is_empty();
    for decision in decisions {
        let record = RunRecord::decided(&job.name, decision, tx.now);
        match decision {
            SlotDecision::Skip { .. } => tick.settled.push(record_skip(tx, &mut job, record)?),
            SlotDecision::Fire { replaces, .. } => {
                if replaces {
                    tick.settled.extend(replace_all(tx, &mut fires)?);
                }
                fires.push(OpenFire::new(&mut job, record));
            }
        }
    }
    (tick.due, tick.over, tick.paused) = (job.due(), job.is_over(), job.paused);
    tick.busy = fires.iter().any(|fire| !fire.record.status.is_finished());

    let in_progress =
        fires.iter().filter(|fire| matches!(fire.record.status, FireStatus::Running | FireStatus::Waiting));
    let mut turns = (job.schedule.overlap.concurrency() as usize).saturating_sub(in_progress.count());
    for mut fire in fires {
        if fire.record.status != FireStatus::Pending {
            tick.to_cancel.extend(fire.cancel.then_some(fire.number));
            if running_here.contains(&fire.number) || lease.is_held(tx, fire.owner)? {
                continue;
            }
            if job.retention.has_runs && is_run_driven(tx, lease, &fire.record.fire_id)? {
                tick.to_discard.extend(fire.cancel.then_some(fire.record.fire_id));
            } else {
                fire.owner = Some(lease.owner());
                fire.put(tx)?;
                tick.adopted.push(fire);
            }
        } else if turns > 0 {
            turns -= 1;
            job.fired += 1;
            (fire.owner, fire.retry_until) = (Some(lease.owner()), tick.due);
            (fire.record.status, fire.record.attempt, fire.record.fired_at) = (FireStatus::Running, 1, Some(tx.now));
            fire.put(tx)?;
            tick.started.push(fire);
        } else if fire.number > stored {
            fire.put(tx)?;
        }
    }
    if has_advanced || job.fired > 0 {
        job.save(tx)?;
    }
    Ok(Some(tick))
}

/// How much of the store's changes a scheduler has seen.
#[derive(Clone, Copy, Default)]
pub(in crate::schedule) struct Watermark {
    revision: i64,
    /// The connection's own count of changed rows. In memory there is no other connection.
    changes: u64,
}

/// A job, with its revision if that is what changed.
type Flagged = (JobId, Option<i64>);

/// The jobs that another process has changed, and those with a fire that is queued, ownerless, resumed or asked to stop.
pub(in crate::schedule) fn needing_attention(
    connection: &Connection,
    seen: Watermark,
    roster: &Roster,
    in_memory: bool,
) -> Outcome<(Vec<Flagged>, Watermark)> {
    let changes = connection.total_changes();
    if in_memory && changes == seen.changes {
        return Ok((Vec::new(), seen));
    }
    let sql = "SELECT id, revision FROM jobs WHERE revision > ?1
               UNION ALL SELECT job, NULL FROM reopened_fires
               UNION ALL SELECT DISTINCT job, NULL FROM open_fires
               WHERE cancel OR owner IS NULL OR owner NOT IN (SELECT value FROM json_each(?2))";
    let living = serde_json::to_string(&roster.living(connection)?)?;
    let jobs: Vec<Flagged> = connection.all(sql, (seen.revision, living), |row| Ok(row.try_into()?))?;
    let revision = jobs.iter().filter_map(|&(_, revision)| revision).max().unwrap_or(seen.revision);
    Ok((jobs, Watermark { revision, changes }))
}
