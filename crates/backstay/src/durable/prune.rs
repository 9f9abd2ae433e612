//! Deleting old runs, and what keeps a run from being deleted. The id of a deleted run is free again, so whatever still
//! needs the run would repeat its work.

use std::time::Duration;

use jiff::Timestamp;

use super::lease::remove_lapsed_owners;
use crate::error::Result;
use crate::store::{RunRow, Store, Tx};

/// Each transaction looks at no more runs than this, so that running work keeps committing.
const PAGE: u32 = 500;

impl Store {
    /// Deletes the runs that ended more than `age` ago, and gives their number. The id of a deleted run is free again,
    /// so running it again repeats its work.
    ///
    /// A run that something else still needs is spared. A conversation's turns go only when all of them are that old. A
    /// sub-agent's run goes with its outer run. A fire's run goes once its job is done with it. A batch's rows go when
    /// the batch has been [finished](Self::finish_batch) for that long.
    pub async fn prune_runs(&self, age: Duration) -> Result<usize> {
        let before = self.clock().now().checked_sub(age).unwrap_or(Timestamp::MIN);
        let mut after = None;
        let mut deleted = 0;
        loop {
            let page = self.write(move |tx| {
                remove_lapsed_owners(tx, None)?;
                let runs = tx.runs_after(after, PAGE)?;
                let count: usize = runs.iter().map(|run| prune(tx, run, before)).sum::<Result<_>>()?;
                if runs.is_empty() {
                    tx.delete_empty_batches()?;
                }
                Ok(runs.last().map(|last| (last.key, count)))
            });
            let Some((last, count)) = page.await? else { return Ok(deleted) };
            after = Some(last);
            deleted += count;
        }
    }

    /// Says that the batch of this name will not be run again, so that [`prune_runs`](Self::prune_runs) may delete its
    /// rows. A batch does this itself when it has come to the end of its inputs and all its rows have succeeded. Running
    /// the batch again makes it unfinished.
    pub async fn finish_batch(&self, name: &str) -> Result<()> {
        let name = name.to_owned();
        self.write(move |tx| tx.set_batch_finished(&name, Some(tx.now()))).await
    }
}

/// Deletes the run if it ended before this time and nothing needs it. Gives the number of runs deleted.
fn prune(tx: &dyn Tx, seen: &RunRow, before: Timestamp) -> Result<usize> {
    let is_old = |run: &RunRow| run.status.is_finished() && run.updated_at < before;
    // A run that a job still needs is not even locked, as the job may hold it and be waiting for an older one.
    if !is_old(seen) || seen.outer_run.is_some() || seen.pinned || seen.reopened {
        return Ok(0);
    }
    if let Some(conversation) = &seen.conversation {
        tx.lock_conversation(&seen.agent, conversation)?;
        // The latest turn speaks for all, since no earlier one can change.
        if !tx.latest_turn(&seen.agent, conversation)?.is_some_and(|turn| is_old(&turn)) {
            return Ok(0);
        }
    }
    if let Some(batch) = &seen.batch
        && tx.batch_finished_at(batch)?.is_none_or(|finished| finished >= before)
    {
        return Ok(0);
    }
    match tx.lock_run(&seen.id)? {
        Some(run) if is_old(&run) && !run.pinned && !run.reopened => delete_with_inner_runs(tx, &run),
        _ => Ok(0),
    }
}

/// Deletes a run and the runs of its sub-agents, and gives their number. It deletes none while any has a living owner.
fn delete_with_inner_runs(tx: &dyn Tx, run: &RunRow) -> Result<usize> {
    let mut keys = vec![run.key];
    let mut next = 0;
    while let Some(&outer) = keys.get(next) {
        for inner in tx.inner_runs(outer)? {
            if inner.owner.map(|owner| tx.hold_owner(owner)).transpose()? == Some(true) {
                return Ok(0);
            }
            keys.push(inner.key);
        }
        next += 1;
    }
    keys.iter().try_for_each(|&key| tx.delete_run(key))?;
    Ok(keys.len())
}

/// Sets whether a job still needs the run of this id.
#[cfg(feature = "jobs")]
pub(crate) fn pin_run(tx: &dyn Tx, id: &str, pinned: bool) -> Result<()> {
    let run = tx.lock_run(id)?.filter(|run| run.pinned != pinned);
    run.map_or(Ok(()), |run| tx.save_run(&RunRow { pinned, ..run }))
}

/// Notes that a job has heard that someone resumed its run, and so needs that run again.
#[cfg(feature = "jobs")]
pub(crate) fn acknowledge_reopening(tx: &dyn Tx, id: &str) -> Result<()> {
    tx.lock_run(id)?.map_or(Ok(()), |run| tx.save_run(&RunRow { reopened: false, pinned: true, ..run }))
}

/// Parts a run from its job, which is forgetting the fire. A finished run is deleted, and any other is left to recovery.
#[cfg(feature = "jobs")]
pub(crate) fn disown_run(tx: &dyn Tx, id: &str) -> Result<()> {
    let Some(run) = tx.lock_run(id)? else { return Ok(()) };
    if run.status.is_finished() && delete_with_inner_runs(tx, &run)? > 0 {
        return Ok(());
    }
    tx.save_run(&RunRow { managed: false, pinned: false, reopened: false, ..run })
}
