//! Copies every run, job and batch from one backend into another, in one transaction.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc;

use jiff::Timestamp;
use serde::Serialize;

use super::backend::{Reads, Tx};
use super::handle::Store;
#[cfg(feature = "jobs")]
use super::jobs::{FireRow, JobRow};
use super::rows::{Commit, NewRun, RunKey, RunRow};
use crate::error::{Error, ErrorCode, Result};

/// How many rows are read from the source at once, and wait for the target at most.
const PAGE: u32 = 16;

/// What [`Store::import`] has copied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// All runs, those of sub-agents included.
    pub runs: u64,
    /// The runs that are running or waiting.
    pub unfinished_runs: u64,
    /// The jobs, each with its history.
    pub jobs: u64,
}

/// One piece of a store, on its way from the source's thread to the target's.
enum Item {
    Run(Box<RunCopy>),
    FinishedBatch(String, Timestamp),
    #[cfg(feature = "jobs")]
    Job(Box<JobRow>),
    /// The source has been read whole. Without this, the target commits nothing.
    End,
}

struct RunCopy {
    row: RunRow,
    created_at: Timestamp,
    /// The whole journal. `None` if the run had yet to commit its input.
    commit: Option<Commit>,
}

/// Why a copy failed.
pub(super) enum CopyError {
    /// The target has nothing of the source.
    NotCopied(Error),
    /// Only the commit failed, and it may have taken effect all the same.
    UnknownOutcome(Error),
}

/// Fails unless `target` has no run, no job and no process at work, so that no id can clash.
pub(super) fn require_empty(target: &dyn Reads) -> Result<()> {
    let is_empty = target.runs_after(None, 1)?.is_empty() && target.living_owners()?.is_empty();
    #[cfg(feature = "jobs")]
    let is_empty = is_empty && target.jobs().jobs_after("", 1)?.is_empty();
    if is_empty { Ok(()) } else { Err(Error::conflict("the store to copy into is not empty: it has runs or jobs")) }
}

/// `target` must run its transactions on a thread of its own, as this one waits for the source.
pub(super) async fn copy(source: &Store, target: &Store) -> Result<Imported, CopyError> {
    let (sender, items) = mpsc::sync_channel(PAGE as usize);
    let (before_commit, reached_commit) = mpsc::channel();
    let writing = target.write(move |tx| write_all(tx, items).inspect(|_| _ = before_commit.send(())));
    // If the target has stopped taking items, its own error says why.
    let reading = source.read(move |db| read_all(db, |item| sender.send(item).is_ok()));
    match tokio::join!(writing, reading) {
        (Ok(imported), _) => Ok(imported),
        (Err(error), _) if reached_commit.try_recv().is_ok() => Err(CopyError::UnknownOutcome(error)),
        (Err(_), Err(error)) | (Err(error), Ok(())) => Err(CopyError::NotCopied(error)),
    }
}

/// Gives each item to `send`, oldest run first, until `send` returns false.
fn read_all(source: &dyn Reads, send: impl Fn(Item) -> bool) -> Result<()> {
    let mut batches = HashSet::new();
    let mut page = source.runs_after(None, PAGE)?;
    while let Some(last) = page.last().map(|row| row.key) {
        for row in page {
            batches.extend(row.batch.clone());
            if !send(Item::Run(Box::new(read_run(source, row)?))) {
                return Ok(());
            }
        }
        page = source.runs_after(Some(last), PAGE)?;
    }
    for batch in batches {
        if let Some(at) = source.batch_finished_at(&batch)? {
            send(Item::FinishedBatch(batch, at));
        }
    }
    #[cfg(feature = "jobs")]
    for mut job in source.jobs().jobs_after("", u32::MAX as usize)? {
        job.state.open = source.jobs().open_fires(job.id)?;
        job.state.past = source.jobs().past_fires(job.id, 0, &[])?;
        // A history drops first the fires that closed first.
        job.state
            .past
            .sort_by_key(|fire: &FireRow| (fire.record.finished_at.unwrap_or(fire.record.scheduled_at), fire.number));
        send(Item::Job(Box::new(job)));
    }
    send(Item::End);
    Ok(())
}

fn read_run(source: &dyn Reads, row: RunRow) -> Result<RunCopy> {
    let journal = source.journal(row.key, 0)?;
    let commit = (!journal.is_empty()).then(|| Commit::releasing(&journal.log()?, 0)).transpose();
    let commit = commit.map_err(|mut error| {
        error.message = format!("cannot read the run `{}`: {}", row.id, error.message);
        error
    })?;
    let created_at = source.summary(&row.id)?.map_or(row.updated_at, |summary| summary.created_at);
    Ok(RunCopy { row, created_at, commit })
}

fn write_all(target: &dyn Tx, items: mpsc::Receiver<Item>) -> Result<Imported> {
    require_empty(target)?;
    let mut imported = Imported::default();
    let mut new_keys = HashMap::new();
    for item in items {
        match item {
            Item::Run(run) => {
                imported.runs += 1;
                imported.unfinished_runs += u64::from(!run.row.status.is_finished());
                let old_key = run.row.key;
                new_keys.insert(old_key, write_run(target, *run, &new_keys)?);
            }
            Item::FinishedBatch(batch, at) => target.set_batch_finished(&batch, Some(at))?,
            #[cfg(feature = "jobs")]
            Item::Job(job) => {
                imported.jobs += 1;
                write_job(target, &job)?;
            }
            Item::End => return Ok(imported),
        }
    }
    Err(Error::new(ErrorCode::Storage, "the store to copy was not read to its end"))
}

/// A run keeps its owner, which the target does not have. So it counts as cut off by a crash there, as it did here.
fn write_run(target: &dyn Tx, run: RunCopy, new_keys: &HashMap<RunKey, RunKey>) -> Result<RunKey> {
    let RunCopy { row, created_at, commit } = run;
    let outer_run = row.outer_run.and_then(|outer| new_keys.get(&outer).copied());
    let key = target.insert_run(&NewRun {
        id: &row.id,
        agent: &row.agent,
        conversation: row.conversation.as_deref(),
        job: row.job.as_deref(),
        batch: row.batch.as_deref(),
        // A run that is managed, but by no job and no batch, works for an outer run that has no store.
        nested: row.outer_run.is_some() || (row.managed && row.job.is_none() && row.batch.is_none()),
        outer_run,
        managed: row.managed,
        // `save_run` sets the real one.
        owner: super::lease::Owner(0),
    })?;
    if let Some(commit) = commit {
        target.write_commit(key, &commit)?;
    }
    let updated_at = row.updated_at;
    target.save_run(&RunRow { key, outer_run, ..row })?;
    target.set_run_times(key, created_at, updated_at)?;
    Ok(key)
}

#[cfg(feature = "jobs")]
fn write_job(target: &dyn Tx, JobRow { state, .. }: &JobRow) -> Result<()> {
    let jobs = target.job_writes();
    // The target was empty when the copy began. A scheduler that adds the job from here on waits for this transaction.
    if jobs.job_id(&state.name)?.is_some() {
        let problem = "was added to the target during the copy: stop every backstay that uses it, and empty it";
        return Err(Error::conflict(format!("the job `{}` {problem}", state.name)));
    }
    jobs.insert_job(state)?;
    let lost = || Error::new(ErrorCode::Storage, format!("the job `{}` was not added", state.name));
    let id = jobs.job_id(&state.name)?.ok_or_else(lost)?;
    jobs.revise_job(id, state)?;
    jobs.save_job(id, state)?;
    state.past.iter().try_for_each(|fire| jobs.save_past_fire(id, fire))?;
    state.open.iter().try_for_each(|fire| jobs.save_open_fire(id, fire))
}
