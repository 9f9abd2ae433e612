//! The backend's reads and writes in SQL.
//!
//! A write runs at READ COMMITTED, so the statement that follows a lock sees what the lock's last holder committed.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;

use super::runs::{self, IS_LIVING};
use super::session::Session;
use super::values::{Columns, findable, integer, params, unfit, unique_id};
use crate::error::Result;
use crate::policy::Spend;
use crate::run::Record;
use crate::store::backend::{Reads, SignOfLife, Tx};
use crate::store::hints::Topic;
#[cfg(feature = "jobs")]
use crate::store::jobs::{JobReads, JobWrites};
use crate::store::lease::Owner;
use crate::store::rows::{Commit, JournalText, NewRun, RunKey, RunRow};
use crate::store::summary::{Activity, RunFilter, RunSummary, StoredStatus};

/// The first key of each kind of advisory lock, which keeps it apart from those of other users of the database.
const RUN_ID_LOCKS: i32 = i32::from_be_bytes(*b"BSTr");
const CONVERSATION_LOCKS: i32 = i32::from_be_bytes(*b"BSTc");

const TURNS: &str = "WHERE agent = $1 AND conversation = $2 ORDER BY key";

impl Reads for Session<'_> {
    #[cfg(feature = "jobs")]
    fn jobs(&self) -> &dyn JobReads {
        self
    }

    fn living_owners(&self) -> Result<HashSet<Owner>> {
        let sql = format!("SELECT id FROM backstay.owners WHERE {IS_LIVING}");
        self.query(&sql, &[])?.iter().map(|row| row.value("id").map(Owner)).collect()
    }

    fn run(&self, id: &str) -> Result<Option<RunRow>> {
        Ok(runs::rows(self, "WHERE id = $1", params![findable(id)])?.pop())
    }

    fn journal(&self, run: RunKey, from: usize) -> Result<JournalText> {
        let sql = "SELECT records FROM backstay.run_records WHERE run = $1 AND first >= $2 ORDER BY first";
        self.all(sql, params![run.0, integer(from)], |row| row.value("records")).map(JournalText)
    }

    fn has_records(&self, run: RunKey) -> Result<bool> {
        self.any("SELECT FROM backstay.run_records WHERE run = $1 LIMIT 1", params![run.0])
    }

    fn summary(&self, id: &str) -> Result<Option<RunSummary>> {
        Ok(runs::summaries(self, "WHERE id = $1", params![findable(id)])?.pop())
    }

    fn summaries(&self, filter: &RunFilter, before: Option<RunKey>, limit: u32) -> Result<Vec<RunSummary>> {
        // An unnamed statement is planned with its values, so each combination of filters gets its index.
        let clauses = "WHERE (NOT $1 OR agent = $2) AND ($3 IS NULL OR status = $3) AND key < $4
                       ORDER BY key DESC LIMIT $5";
        let agent = filter.agent.as_deref().and_then(findable);
        let status = filter.status.map(StoredStatus::name);
        let before = before.map_or(i64::MAX, |key| key.0);
        runs::summaries(self, clauses, params![filter.agent.is_some(), agent, status, before, integer(limit)])
    }

    fn count_runs(&self, status: StoredStatus) -> Result<u64> {
        let sql = "SELECT count(*) FROM backstay.runs WHERE status = $1";
        Ok(self.one(sql, params![status.name()], |row| row.count("count"))?.unwrap_or(0))
    }

    fn activity(&self, since: Timestamp) -> Result<Vec<Activity>> {
        runs::activity(self, since.as_microsecond())
    }

    fn turns(&self, agent: &str, conversation: &str) -> Result<Vec<RunRow>> {
        runs::rows(self, TURNS, params![agent, findable(conversation)])
    }

    fn latest_turn(&self, agent: &str, conversation: &str) -> Result<Option<RunRow>> {
        Ok(runs::rows(self, &format!("{TURNS} DESC LIMIT 1"), params![agent, findable(conversation)])?.pop())
    }

    fn inner_runs(&self, outer: RunKey) -> Result<Vec<RunRow>> {
        runs::rows(self, "WHERE outer_run = $1 ORDER BY key", params![outer.0])
    }

    fn unmanaged_running_runs(&self) -> Result<Vec<RunRow>> {
        runs::rows(self, "WHERE status = 'running' AND NOT managed ORDER BY key", &[])
    }

    fn overdue_runs(&self, now: Timestamp, limit: u32) -> Result<Vec<RunRow>> {
        runs::rows(
            self,
            "WHERE expires_at <= $1 ORDER BY expires_at LIMIT $2",
            params![now.as_microsecond(), integer(limit)],
        )
    }

    fn runs_to_cancel(&self) -> Result<Vec<RunRow>> {
        runs::rows(self, "WHERE cancel_requested AND owner IS NOT NULL", &[])
    }

    fn reopened_runs(&self) -> Result<Vec<RunRow>> {
        runs::rows(self, "WHERE reopened ORDER BY key", &[])
    }

    fn runs_after(&self, after: Option<RunKey>, limit: u32) -> Result<Vec<RunRow>> {
        runs::rows(self, "WHERE key > $1 ORDER BY key LIMIT $2", params![after.map_or(0, |key| key.0), integer(limit)])
    }

    fn batch_spend(&self, batch: &str) -> Result<Spend> {
        let sql =
            "SELECT least(coalesce(sum(spent_tokens), 0), 9e18)::bigint AS tokens, coalesce(sum(spent_usd), 0) AS usd
                   FROM backstay.runs WHERE batch = $1";
        let spend =
            self.one(sql, params![batch], |row| Ok(Spend { tokens: row.count("tokens")?, usd: row.value("usd")? }));
        Ok(spend?.unwrap_or_default())
    }

    fn has_batch_succeeded(&self, batch: &str) -> Result<bool> {
        Ok(!self.any("SELECT FROM backstay.runs WHERE batch = $1 AND status != 'succeeded' LIMIT 1", params![batch])?)
    }

    fn batch_finished_at(&self, batch: &str) -> Result<Option<Timestamp>> {
        let sql = "SELECT finished_at FROM backstay.finished_batches WHERE name = $1";
        self.one(sql, params![batch], |row| row.time("finished_at"))
    }
}

impl Tx for Session<'_> {
    #[cfg(feature = "jobs")]
    fn job_writes(&self) -> &dyn JobWrites {
        self
    }

    fn now(&self) -> Timestamp {
        self.began_at
    }

    fn hint(&self, topic: Topic) {
        self.hints.borrow_mut().push(topic);
    }

    /// A server cannot tell a dead host from a cut connection, so there is no sign of life besides the renewals.
    fn add_owner(&self, lease: Duration) -> Result<(Owner, SignOfLife)> {
        let owner = Owner(unique_id());
        let sql = "INSERT INTO backstay.owners VALUES ($1, make_interval(secs => $2), clock_timestamp())";
        self.execute(sql, params![owner.0, lease.as_secs_f64()])?;
        Ok((owner, Box::new(())))
    }

    fn renew_owner(&self, owner: Owner) -> Result<bool> {
        self.any(
            "UPDATE backstay.owners SET renewed_at = clock_timestamp() WHERE id = $1 RETURNING id",
            params![owner.0],
        )
    }

    /// This lock keeps the row from being deleted, and lets the owner's renewals and other writes pass.
    fn hold_owner(&self, owner: Owner) -> Result<bool> {
        self.any("SELECT FROM backstay.owners WHERE id = $1 FOR KEY SHARE", params![owner.0])
    }

    /// The caller may hold a run that a lapsed owner's transaction waits for, so it must not wait for that owner.
    fn lock_lapsed_owners(&self) -> Result<Vec<Owner>> {
        let sql = format!("SELECT id FROM backstay.owners WHERE NOT {IS_LIVING} FOR UPDATE SKIP LOCKED");
        self.all(&sql, &[], |row| row.value("id").map(Owner))
    }

    fn remove_owner(&self, owner: Owner) -> Result<()> {
        self.execute("DELETE FROM backstay.owners WHERE id = $1", params![owner.0])
    }

    fn lock_conversation(&self, agent: &str, conversation: &str) -> Result<()> {
        self.lock_name(CONVERSATION_LOCKS, &format!("{agent}/{conversation}"))
    }

    /// An id with no row is locked by name. Rows are tried first, as the server has room for only so many such locks.
    fn lock_run(&self, id: &str) -> Result<Option<RunRow>> {
        let lock_row = || Ok(runs::rows(self, "WHERE id = $1 FOR NO KEY UPDATE", params![findable(id)])?.pop());
        match lock_row()? {
            Some(run) => Ok(Some(run)),
            None => self.lock_name(RUN_ID_LOCKS, id).and_then(|()| lock_row()),
        }
    }

    fn insert_run(&self, run: &NewRun<'_>) -> Result<RunKey> {
        let NewRun { id, agent, conversation, job, batch, nested, outer_run, managed, owner } = *run;
        let sql = "INSERT INTO backstay.runs (id, agent, conversation, job, batch, nested, outer_run, managed, owner,
                       status, pinned, created_at, updated_at)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'running', $4 IS NOT NULL, $10, $10) RETURNING key";
        let outer_run = outer_run.map(|key| key.0);
        let now = self.began_at.as_microsecond();
        let key = self.one(
            sql,
            params![id, agent, conversation, job, batch, nested, outer_run, managed, owner.0, now],
            |row| row.value("key"),
        )?;
        key.map(RunKey).ok_or_else(|| unfit("key", "the new run has none"))
    }

    fn save_run(&self, run: &RunRow) -> Result<()> {
        self.execute(
            "UPDATE backstay.runs SET status = $2, owner = $3, managed = $4, pinned = $5, reopened = $6,
             cancel_requested = $7, crashes = $8, agent_missing = $9 WHERE key = $1",
            params![
                run.key.0,
                run.status.name(),
                run.owner.map(|owner| owner.0),
                run.managed,
                run.pinned,
                run.reopened,
                run.cancel_requested,
                integer(run.crashes),
                run.agent_missing,
            ],
        )
    }

    fn set_run_times(&self, run: RunKey, created: Timestamp, updated: Timestamp) -> Result<()> {
        let sql = "UPDATE backstay.runs SET created_at = $2, updated_at = $3 WHERE key = $1";
        self.execute(sql, params![run.0, created.as_microsecond(), updated.as_microsecond()])
    }

    fn write_commit(&self, run: RunKey, commit: &Commit) -> Result<()> {
        runs::write_commit(self, run, commit)
    }

    fn replace_record(&self, run: RunKey, number: usize, record: &Record) -> Result<()> {
        runs::replace_record(self, run, number, record)
    }

    /// PostgreSQL has no way to erase the old text, which stays in its log and, until a vacuum, in its table.
    fn redact_record(&self, run: RunKey, number: usize, record: &Record) -> Result<()> {
        self.replace_record(run, number, record)
    }

    fn delete_run(&self, run: RunKey) -> Result<()> {
        let sql = "WITH journal AS (DELETE FROM backstay.run_records WHERE run = $1)
                   DELETE FROM backstay.runs WHERE key = $1";
        self.execute(sql, params![run.0])
    }

    fn set_batch_finished(&self, batch: &str, at: Option<Timestamp>) -> Result<()> {
        let Some(at) = at else {
            return self.execute("DELETE FROM backstay.finished_batches WHERE name = $1", params![batch]);
        };
        let sql = "INSERT INTO backstay.finished_batches VALUES ($1, $2)
                   ON CONFLICT (name) DO UPDATE SET finished_at = excluded.finished_at";
        self.execute(sql, params![batch, at.as_microsecond()])
    }

    fn delete_empty_batches(&self) -> Result<()> {
        let sql =
            "DELETE FROM backstay.finished_batches WHERE NOT EXISTS (SELECT FROM backstay.runs WHERE batch = name)";
        self.execute(sql, &[])
    }

    /// Each check has a row of its own, so that one host's check never waits for another's.
    fn write_probe(&self) -> Result<()> {
        self.execute("INSERT INTO backstay.probe VALUES (txid_current())", &[])?;
        self.execute("DELETE FROM backstay.probe WHERE id = txid_current()", &[])
    }
}

impl Session<'_> {
    /// Locks a name until the transaction ends. Two names with the same hash only wait for each other.
    fn lock_name(&self, kind: i32, name: &str) -> Result<()> {
        let hash = xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as i32;
        self.execute("SELECT FROM pg_advisory_xact_lock($1, $2)", params![kind, hash])
    }
}
