//! A job between its load and its save, in one transaction.

use std::collections::BTreeSet;

use crate::durable::{disown_run, pin_run};
use crate::error::{Error, Result};
use crate::job::{Changes, JobState, Ticker};
use crate::store::jobs::{FireRow, JobId, JobRow, Ownership};
use crate::store::{Reads, Topic, Tx};

/// A job that this transaction has locked. What its ticker changes is written by [`save`](Self::save).
pub(super) struct LockedJob<'a> {
    pub(super) tx: &'a dyn Tx,
    pub(super) id: JobId,
    pub(super) ticker: Ticker<Ownership>,
    /// The numbers of the open fires that were read, whose rows go if they have left that list.
    loaded_open: BTreeSet<u64>,
    /// Likewise for the closed fires.
    loaded_past: BTreeSet<u64>,
}

impl<'a> LockedJob<'a> {
    /// The job with all that a tick needs, or `None` if it has been removed.
    pub(super) fn load(tx: &'a dyn Tx, id: JobId) -> Result<Option<Self>> {
        let Some(mut row) = tx.job_writes().lock_job(id)? else { return Ok(None) };
        row.state.open = tx.jobs().open_fires(id)?;
        row.state.past.extend(tx.jobs().past_skip(id, row.state.records)?);
        Ok(Some(Self::new(tx, row)))
    }

    /// As [`load`](Self::load), for a job that must exist.
    pub(super) fn named(tx: &'a dyn Tx, name: &str) -> Result<Self> {
        Self::load(tx, id_of(tx, name)?)?.ok_or_else(|| no_such_job(name))
    }

    /// The job with one open fire alone, for a change to that fire. `None` if either is gone.
    pub(super) fn with_fire(tx: &'a dyn Tx, id: JobId, number: u64) -> Result<Option<Self>> {
        let Some(mut row) = tx.job_writes().lock_job(id)? else { return Ok(None) };
        let Some(fire) = tx.jobs().open_fire(id, number)? else { return Ok(None) };
        row.state.open.push(fire);
        Ok(Some(Self::new(tx, row)))
    }

    fn new(tx: &'a dyn Tx, JobRow { id, state }: JobRow) -> Self {
        let numbers = |fires: &[FireRow]| fires.iter().map(|fire| fire.number).collect();
        let loaded_open = numbers(&state.open);
        let loaded_past = numbers(&state.past);
        Self { tx, id, ticker: Ticker::new(state, tx.now()), loaded_open, loaded_past }
    }

    pub(super) fn state(&self) -> &JobState<Ownership> {
        self.ticker.job()
    }

    /// Whether each fire is a durable run.
    pub(super) fn has_runs(&self) -> bool {
        self.state().agent.is_some()
    }

    /// Gives the ticker the closed fire of this id, if the history has one.
    pub(super) fn load_past_fire(&mut self, fire_id: &str) -> Result<()> {
        if let Some(fire) = self.tx.jobs().past_fire(self.id, fire_id)? {
            self.loaded_past.insert(fire.number);
            self.ticker.load_past(fire);
        }
        Ok(())
    }

    /// Writes the records that changed, and deletes those that have left the history.
    pub(super) fn save(self) -> Result<(JobState<Ownership>, Changes<Ownership>)> {
        let has_runs = self.has_runs();
        let Self { tx, id, ticker, mut loaded_open, mut loaded_past } = self;
        let (mut state, changes) = ticker.finish();
        if changes.touched.is_empty() {
            return Ok((state, changes));
        }
        let rows = tx.job_writes();
        for fire in &state.open {
            loaded_open.remove(&fire.number);
            if changes.touched.contains(&fire.number) {
                rows.save_open_fire(id, fire)?;
            }
        }
        for fire in &state.past {
            loaded_past.remove(&fire.number);
            if changes.touched.contains(&fire.number) {
                rows.save_past_fire(id, fire)?;
                if has_runs && fire.record.fired_at.is_some() {
                    pin_run(tx, &fire.record.fire_id, false)?;
                }
            }
        }
        loaded_open.into_iter().try_for_each(|number| rows.delete_open_fire(id, number))?;
        loaded_past.into_iter().try_for_each(|number| rows.delete_past_fire(id, number))?;
        // A resumed run may belong to the oldest record, which has to stay until a tick has reopened it.
        if state.history_len > state.history_limit.into() && (!has_runs || reopened_runs(tx, &state.name)?.is_empty()) {
            let fire_ids = rows.delete_oldest_fires(id, state.trim_history())?;
            if has_runs {
                disown_runs(tx, &fire_ids)?;
            }
        }
        rows.save_job(id, &state)?;
        tx.hint(Topic::Fires(state.name.clone()));
        Ok((state, changes))
    }
}

/// Parts these runs from their job. They are locked oldest first, as pruning locks them, so that the two cannot deadlock.
pub(super) fn disown_runs(tx: &dyn Tx, run_ids: &[String]) -> Result<()> {
    let mut runs = run_ids.iter().filter_map(|id| tx.run(id).transpose()).collect::<Result<Vec<_>>>()?;
    runs.sort_by_key(|run| run.key);
    runs.iter().try_for_each(|run| disown_run(tx, &run.id))
}

/// The ids of the job's runs that someone has resumed, and whose fires do not show that yet.
pub(super) fn reopened_runs(db: &dyn Reads, job: &str) -> Result<Vec<String>> {
    let own = db.reopened_runs()?.into_iter().filter(|run| run.job.as_deref() == Some(job));
    Ok(own.map(|run| run.id).collect())
}

pub(super) fn id_of(db: &dyn Reads, name: &str) -> Result<JobId> {
    db.jobs().job_id(name)?.ok_or_else(|| no_such_job(name))
}

pub(super) fn no_such_job(name: &str) -> Error {
    Error::not_found(format!("no job is named {name:?}"))
}
