//! What a database must offer to keep a store: typed reads, and typed writes inside a transaction.
//!
//! A backend holds no rule. Who may claim a run, and what follows a crash, is written once in `durable`.
//!
//! A rule is a plain function, which the backend calls on a thread of its own. So a rule cannot wait for anything else
//! while it holds locks, and a dropped future never cuts a transaction short.
//!
//! Rules may assume only what holds on a database server too:
//! - Transactions run side by side. A rule locks what it changes, in this order: owner, job, conversation, outer run,
//!   inner run.
//! - Writes commit in any order. A write that depends on another starts after the other has been awaited.
//! - A write that reports a failure may have committed, so it must be harmless to send again.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use jiff::Timestamp;

use super::hints::Topic;
#[cfg(feature = "jobs")]
use super::jobs::{JobReads, JobWrites};
use super::lease::Owner;
use super::rows::{Commit, JournalText, NewRun, RunKey, RunRow};
use super::summary::{Activity, RunFilter, RunSummary, StoredStatus};
use crate::error::Result;
use crate::policy::Spend;
use crate::run::Record;

pub(crate) type Write = Box<dyn FnOnce(&dyn Tx) -> Result<()> + Send>;
pub(crate) type Read = Box<dyn FnOnce(&dyn Reads) -> Result<()> + Send>;

/// Shows other processes that an owner's process is alive, until it is dropped.
pub(crate) type SignOfLife = Box<dyn Send>;

/// A database. Dropping it must not block, and must let the writes that have started finish.
pub(crate) trait Backend: Send + Sync {
    /// Runs `write` in a transaction, and resolves once that is durable. If `write` fails, nothing of it is kept.
    /// The transaction starts with this call, and goes on even if the future is dropped.
    fn write(&self, write: Write) -> BoxFuture<'static, Result<()>>;

    /// As `write`, but ahead of the writes that are waiting, where those could take longer than a lease.
    fn write_first(&self, write: Write) -> BoxFuture<'static, Result<()>> {
        self.write(write)
    }

    /// Runs `read` on a snapshot of what is committed.
    fn read(&self, read: Read) -> BoxFuture<'_, Result<()>>;

    /// Adds to the journal of an owned run, in a transaction of its own. This is the write of every step. It is plain
    /// data, so that a server can be sent many at once.
    fn append(&self, append: Arc<Append>) -> BoxFuture<'static, Result<Appended>>;

    /// Whether the store outlives this process, and other processes can use it.
    fn is_shared(&self) -> bool;

    /// The database's file, if it has one.
    fn path(&self) -> Option<&Path>;

    /// Resolves once the backend has been dropped, and has finished its writes and closed its connections.
    fn closed(&self) -> BoxFuture<'static, ()>;
}

/// A commit by a run's owner.
pub(crate) struct Append {
    pub(crate) run: RunKey,
    pub(crate) owner: Owner,
    pub(crate) commit: Commit,
    /// Sets [`RunRow::reopened`].
    pub(crate) reopens: bool,
}

/// What became of an [`Append`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Appended {
    /// The journal has the records, from this append or from an earlier try of it.
    Written { cancel_requested: bool },
    /// Nothing was written, because the owner's row is gone.
    LeaseLost,
    /// Nothing was written, because the run has another owner or other records in that place.
    NotOwner,
}

/// What can be read, from a snapshot or inside a transaction.
pub(crate) trait Reads {
    #[cfg(feature = "jobs")]
    fn jobs(&self) -> &dyn JobReads;

    /// The owners whose process is alive and has renewed its lease in time.
    fn living_owners(&self) -> Result<HashSet<Owner>>;

    fn run(&self, id: &str) -> Result<Option<RunRow>>;

    /// The run's commits, from the one that begins with record number `from`.
    fn journal(&self, run: RunKey, from: usize) -> Result<JournalText>;

    fn has_records(&self, run: RunKey) -> Result<bool>;

    fn summary(&self, id: &str) -> Result<Option<RunSummary>>;

    /// Up to `limit` runs with the filter's agent and status that are older than `before`, newest first.
    fn summaries(&self, filter: &RunFilter, before: Option<RunKey>, limit: u32) -> Result<Vec<RunSummary>>;

    fn count_runs(&self, status: StoredStatus) -> Result<u64>;

    /// Totals by hour and status, of the runs that began since then and are no sub-agent's.
    fn activity(&self, since: Timestamp) -> Result<Vec<Activity>>;

    /// A conversation's runs, oldest first.
    fn turns(&self, agent: &str, conversation: &str) -> Result<Vec<RunRow>>;

    fn latest_turn(&self, agent: &str, conversation: &str) -> Result<Option<RunRow>>;

    /// The runs whose outer run this is.
    fn inner_runs(&self, outer: RunKey) -> Result<Vec<RunRow>>;

    /// The running runs that have no manager, whoever owns them.
    fn unmanaged_running_runs(&self) -> Result<Vec<RunRow>>;

    /// Up to `limit` waiting runs whose wait is over by `now`.
    fn overdue_runs(&self, now: Timestamp, limit: u32) -> Result<Vec<RunRow>>;

    /// The owned runs that someone has asked to cancel.
    fn runs_to_cancel(&self) -> Result<Vec<RunRow>>;

    /// The runs that are marked [`RunRow::reopened`].
    #[cfg_attr(not(feature = "jobs"), expect(dead_code))]
    fn reopened_runs(&self) -> Result<Vec<RunRow>>;

    /// A page of all runs, oldest first.
    fn runs_after(&self, after: Option<RunKey>, limit: u32) -> Result<Vec<RunRow>>;

    /// What the rows of this batch have spent against their budgets.
    #[cfg_attr(not(feature = "batch"), expect(dead_code))]
    fn batch_spend(&self, batch: &str) -> Result<Spend>;

    /// Whether every row that this batch has in the store has succeeded.
    #[cfg_attr(not(feature = "batch"), expect(dead_code))]
    fn has_batch_succeeded(&self, batch: &str) -> Result<bool>;

    /// When this batch finished, if it has.
    fn batch_finished_at(&self, batch: &str) -> Result<Option<Timestamp>>;
}

/// A transaction. Its reads see its own writes, and its locks last until it ends.
pub(crate) trait Tx: Reads {
    #[cfg(feature = "jobs")]
    fn job_writes(&self) -> &dyn JobWrites;

    /// The store's clock when the transaction began.
    fn now(&self) -> Timestamp;

    /// Publishes a hint, if the transaction commits.
    fn hint(&self, topic: Topic);

    /// Adds an owner that lapses unless it is renewed within each `lease`.
    fn add_owner(&self, lease: Duration) -> Result<(Owner, SignOfLife)>;

    /// Returns false if the owner's row is gone.
    fn renew_owner(&self, owner: Owner) -> Result<bool>;

    /// Keeps others from removing the owner during this transaction. Returns false if its row is gone already.
    fn hold_owner(&self, owner: Owner) -> Result<bool>;

    /// Locks and gives the owners that still have a row, though their process is dead or their lease has lapsed.
    fn lock_lapsed_owners(&self) -> Result<Vec<Owner>>;

    fn remove_owner(&self, owner: Owner) -> Result<()>;

    /// Keeps others from adding or claiming a turn of this conversation.
    fn lock_conversation(&self, agent: &str, conversation: &str) -> Result<()>;

    /// Locks this id, whether or not a run has it yet.
    fn lock_run(&self, id: &str) -> Result<Option<RunRow>>;

    /// Adds a running run with no records.
    fn insert_run(&self, run: &NewRun<'_>) -> Result<RunKey>;

    /// Writes the fields of `run` that rules change, which are those from `status` on.
    fn save_run(&self, run: &RunRow) -> Result<()>;

    /// Gives a run that was copied from another store the times that it had there.
    #[cfg_attr(not(feature = "sqlite"), expect(dead_code))]
    fn set_run_times(&self, run: RunKey, created: Timestamp, updated: Timestamp) -> Result<()>;

    /// Adds the commit's records to the journal, and brings the run's row up to date.
    fn write_commit(&self, run: RunKey, commit: &Commit) -> Result<()>;

    /// Puts `record` in place of the one with this number.
    fn replace_record(&self, run: RunKey, number: usize, record: &Record) -> Result<()>;

    /// As `replace_record`, and also erases the old text from the disk, as far as the database can.
    fn redact_record(&self, run: RunKey, number: usize, record: &Record) -> Result<()>;

    /// Deletes the run and its journal.
    fn delete_run(&self, run: RunKey) -> Result<()>;

    /// Marks a batch as finished at this time, or as unfinished.
    fn set_batch_finished(&self, batch: &str, at: Option<Timestamp>) -> Result<()>;

    /// Forgets the finished batches that have no runs left.
    fn delete_empty_batches(&self) -> Result<()>;

    /// Writes as much as a large step does, to find out whether the database takes it.
    fn write_probe(&self) -> Result<()>;
}
