//! A run as a backend reads and writes it.

use jiff::Timestamp;

use super::lease::Owner;
use super::summary::{StoredStatus, brief_error, expiry_of, title};
use crate::error::{Error, ErrorCode, Result};
use crate::model::{ToolResult, Usage};
use crate::policy::Spend;
use crate::run::{Entry, Record, RunLog};

/// A run's number in its store. A later run has a higher one, and none is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct RunKey(pub(super) i64);

/// The part of a run's row that decides who may do what with the run.
#[derive(Clone, Debug)]
pub(crate) struct RunRow {
    pub(crate) key: RunKey,
    pub(crate) id: String,
    pub(crate) agent: String,
    pub(crate) conversation: Option<String>,
    /// The name of the job that it is a fire of.
    pub(crate) job: Option<String>,
    /// The name of the batch that it is a row of.
    pub(crate) batch: Option<String>,
    /// For a sub-agent's run, the nearest run in this store that it works for.
    pub(crate) outer_run: Option<RunKey>,
    pub(crate) updated_at: Timestamp,
    /// When its wait for a person ends.
    pub(crate) expires_at: Option<Timestamp>,
    pub(crate) status: StoredStatus,
    /// Who claimed it last, and has not released it. That process may have died since.
    pub(crate) owner: Option<Owner>,
    /// A job, a batch or an outer run continues it after a restart, so recovery leaves it alone.
    pub(crate) managed: bool,
    /// Its job still needs it, so it is not pruned.
    pub(crate) pinned: bool,
    /// It is a job's run that failed. Someone else has resumed it, and the job has yet to record that.
    pub(crate) reopened: bool,
    /// Someone has cancelled it by its id. If it has an owner, that owner has yet to stop.
    pub(crate) cancel_requested: bool,
    /// How often its process has died since it last made progress.
    pub(crate) crashes: u32,
    /// Recovery found it free, and does not have its agent.
    pub(crate) agent_missing: bool,
}

/// A run at its first claim. A job's run starts out [pinned](RunRow::pinned).
pub(crate) struct NewRun<'a> {
    pub(crate) id: &'a str,
    pub(crate) agent: &'a str,
    pub(crate) conversation: Option<&'a str>,
    pub(crate) job: Option<&'a str>,
    pub(crate) batch: Option<&'a str>,
    /// It is a sub-agent's run, so its usage is part of another run's. That run need not be in this store.
    pub(crate) nested: bool,
    pub(crate) outer_run: Option<RunKey>,
    pub(crate) managed: bool,
    pub(crate) owner: Owner,
}

/// A run's commits, each a JSON array of records. They stay text, to be parsed after the transaction has ended.
#[derive(Default)]
pub(crate) struct JournalText(pub(super) Vec<String>);

impl JournalText {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn records(&self) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for commit in &self.0 {
            records.extend(serde_json::from_str::<Vec<Record>>(commit).map_err(unfit_value)?);
        }
        Ok(records)
    }

    /// The run's log, without the earlier turns of its conversation.
    pub(crate) fn log(&self) -> Result<RunLog> {
        Ok(RunLog::replay(Vec::new(), self.records()?))
    }
}

/// The new records of a log, and what they change in the run's row.
pub(crate) struct Commit {
    /// The number of the first new record.
    pub(super) first: usize,
    /// A JSON array, unless there are no new records.
    pub(super) records: Option<String>,
    /// Set by the run's first commit.
    pub(super) title: Option<String>,
    pub(super) steps: u32,
    pub(super) usage: Usage,
    pub(super) spend: Spend,
    pub(super) unknown_outcomes: Vec<ToolResult>,
    /// The run got further, so its count of crashes starts again from zero.
    pub(crate) is_progress: bool,
    /// Set if the commit leaves the run with no owner.
    pub(crate) release: Option<Released>,
}

/// The state in which a run is left with no owner.
pub(crate) struct Released {
    pub(crate) status: StoredStatus,
    pub(super) expires_at: Option<Timestamp>,
    pub(super) error: Option<Error>,
}

impl Commit {
    /// The records of `log` from number `from` on. The owner keeps the run if it has more to do.
    pub(crate) fn step(log: &RunLog, from: usize) -> Result<Self> {
        Self::new(log, from, StoredStatus::of(log) != StoredStatus::Running)
    }

    /// The same records, after which the run has no owner in any case.
    pub(crate) fn releasing(log: &RunLog, from: usize) -> Result<Self> {
        Self::new(log, from, true)
    }

    fn new(log: &RunLog, from: usize, releases: bool) -> Result<Self> {
        let records = log.records().get(from..).unwrap_or_default();
        let is_progress =
            |record: &Record| matches!(record.entry, Entry::Replied(_) | Entry::ToolFinished(..) | Entry::Suspended(_));
        Ok(Self {
            first: from,
            records: (!records.is_empty()).then(|| readable_json(records)).transpose()?,
            title: (from == 0).then(|| title(log)),
            steps: log.machine().steps(),
            usage: log.usage(),
            spend: log.spend(),
            unknown_outcomes: log.unknown_outcomes(),
            is_progress: records.iter().any(is_progress),
            release: releases.then(|| Released {
                status: StoredStatus::of(log),
                expires_at: expiry_of(log),
                error: brief_error(log),
            }),
        })
    }
}

/// Serde writes JSON of any depth but reads only 128 levels, and a journal that cannot be read is a lost run.
fn readable_json(records: &[Record]) -> Result<String> {
    const SURELY_READABLE: usize = 120;
    let text = serde_json::to_string(records).map_err(unfit_value)?;
    if memchr::memchr2_iter(b'{', b'[', text.as_bytes()).nth(SURELY_READABLE).is_some() {
        serde_json::from_str::<Vec<Record>>(&text).map_err(unfit_value)?;
    }
    Ok(text)
}

pub(super) fn unfit_value(cause: serde_json::Error) -> Error {
    Error::new(ErrorCode::Storage, "a value does not fit the store's format").with_source(cause)
}
