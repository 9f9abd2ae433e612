//! The backend's reads and writes in SQL. A transaction holds the one write lock of the whole file, so the `lock_`
//! operations have nothing more to lock.

use std::collections::HashSet;
use std::time::Duration;
use std::{fs, io};

use jiff::Timestamp;

use super::session::Session;
use super::sql::{Json, Micros, Sql, attempt, integer};
use super::{file, liveness, runs};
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

const TURNS: &str = "INDEXED BY runs_by_conversation WHERE agent = ? AND conversation = ? ORDER BY key";

impl Reads for Session<'_> {
    #[cfg(feature = "jobs")]
    fn jobs(&self) -> &dyn JobReads {
        self
    }

    fn living_owners(&self) -> Result<HashSet<Owner>> {
        let owners = self.context.liveness.owners(self)?;
        Ok(owners.into_iter().filter_map(|(owner, is_alive)| is_alive.then_some(owner)).collect())
    }

    fn run(&self, id: &str) -> Result<Option<RunRow>> {
        Ok(runs::rows(self, "WHERE id = ?", [id])?.pop())
    }

    fn journal(&self, run: RunKey, from: usize) -> Result<JournalText> {
        runs::journal(self, run, from)
    }

    fn has_records(&self, run: RunKey) -> Result<bool> {
        Ok(self.one("SELECT 1 FROM run_records WHERE run = ?", [run], |_| Ok(()))?.is_some())
    }

    fn summary(&self, id: &str) -> Result<Option<RunSummary>> {
        Ok(runs::summaries(self, &self.living_owners()?, "WHERE id = ?", [id])?.pop())
    }

    fn summaries(&self, filter: &RunFilter, before: Option<RunKey>, limit: u32) -> Result<Vec<RunSummary>> {
        // Each combination of filters is a statement of its own, so that each can use its index.
        let agent = if filter.agent.is_some() { "agent = ?1" } else { "?1 IS NULL" };
        let status = if filter.status.is_some() { "status = ?2" } else { "?2 IS NULL" };
        let clauses = format!("WHERE {agent} AND {status} AND key < ?3 ORDER BY key DESC LIMIT ?4");
        let before = before.unwrap_or(RunKey(i64::MAX));
        runs::summaries(self, &self.living_owners()?, &clauses, (&filter.agent, filter.status, before, limit))
    }

    fn count_runs(&self, status: StoredStatus) -> Result<u64> {
        let count = self.one("SELECT count(*) FROM runs WHERE status = ?", [status], |row| Ok(row.get(0)?))?;
        Ok(count.map_or(0, i64::unsigned_abs))
    }

    fn activity(&self, since: Timestamp) -> Result<Vec<Activity>> {
        self.all(runs::ACTIVITY, [Micros(since)], |row| {
            let (Micros(hour), status, runs, tokens, cost_usd, unpriced) = row.try_into()?;
            Ok(Activity { hour, status, runs, tokens: i64::unsigned_abs(tokens), cost_usd, unpriced })
        })
    }

    fn turns(&self, agent: &str, conversation: &str) -> Result<Vec<RunRow>> {
        runs::rows(self, TURNS, [agent, conversation])
    }

    fn latest_turn(&self, agent: &str, conversation: &str) -> Result<Option<RunRow>> {
        Ok(runs::rows(self, &format!("{TURNS} DESC LIMIT 1"), [agent, conversation])?.pop())
    }

    fn inner_runs(&self, outer: RunKey) -> Result<Vec<RunRow>> {
        runs::rows(self, "WHERE outer_run = ?", [outer])
    }

    fn unmanaged_running_runs(&self) -> Result<Vec<RunRow>> {
        runs::rows(self, "WHERE status = 'running' AND NOT managed", [])
    }

    fn overdue_runs(&self, now: Timestamp, limit: u32) -> Result<Vec<RunRow>> {
        runs::rows(self, "WHERE expires_at <= ? LIMIT ?", (Micros(now), limit))
    }

    fn runs_to_cancel(&self) -> Result<Vec<RunRow>> {
        runs::rows(self, "INDEXED BY runs_to_cancel WHERE cancel_requested AND owner IS NOT NULL", [])
    }

    fn reopened_runs(&self) -> Result<Vec<RunRow>> {
        runs::rows(self, "INDEXED BY runs_reopened WHERE reopened", [])
    }

    fn runs_after(&self, after: Option<RunKey>, limit: u32) -> Result<Vec<RunRow>> {
        runs::rows(self, "WHERE key > ? ORDER BY key LIMIT ?", (after.unwrap_or(RunKey(0)), limit))
    }

    fn batch_spend(&self, batch: &str) -> Result<Spend> {
        let sql = "SELECT total(spent_tokens), total(spent_usd) FROM runs WHERE batch = ?";
        let (tokens, usd): (f64, f64) = self.one(sql, [batch], |row| Ok(row.try_into()?))?.unwrap_or_default();
        Ok(Spend { tokens: tokens as u64, usd })
    }

    fn has_batch_succeeded(&self, batch: &str) -> Result<bool> {
        Ok(self.one("SELECT 1 FROM runs WHERE batch = ? AND status != 'succeeded'", [batch], |_| Ok(()))?.is_none())
    }

    fn batch_finished_at(&self, batch: &str) -> Result<Option<Timestamp>> {
        self.one("SELECT finished_at FROM finished_batches WHERE name = ?", [batch], |row| {
            Ok(row.get::<_, Micros>(0)?.0)
        })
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

    fn add_owner(&self, lease: Duration) -> Result<(Owner, SignOfLife)> {
        self.execute_cached("INSERT INTO owners (id, lease) VALUES (random(), ?)", [integer(lease.as_micros())])?;
        let owner = Owner(self.last_insert_rowid());
        let Some(path) = self.context.liveness.lock_path(owner) else { return Ok((owner, Box::new(()))) };
        self.remove_lock_file_with_row(owner);
        let lock_file = attempt(|| {
            let file = file::create_new(&path)?;
            file.try_lock().map_err(io::Error::from)?;
            Ok(file)
        })?;
        Ok((owner, Box::new(lock_file)))
    }

    fn renew_owner(&self, owner: Owner) -> Result<bool> {
        Ok(self.execute_cached("UPDATE owners SET renewals = renewals + 1 WHERE id = ?", [owner])? == 1)
    }

    fn hold_owner(&self, owner: Owner) -> Result<bool> {
        liveness::has_row(self, owner)
    }

    fn lock_lapsed_owners(&self) -> Result<Vec<Owner>> {
        let owners = self.context.liveness.owners(self)?;
        Ok(owners.into_iter().filter_map(|(owner, is_alive)| (!is_alive).then_some(owner)).collect())
    }

    fn remove_owner(&self, owner: Owner) -> Result<()> {
        self.remove_lock_file_with_row(owner);
        self.execute_cached("DELETE FROM owners WHERE id = ?", [owner]).map(drop)
    }

    fn lock_conversation(&self, _agent: &str, _conversation: &str) -> Result<()> {
        Ok(())
    }

    fn lock_run(&self, id: &str) -> Result<Option<RunRow>> {
        self.run(id)
    }

    fn insert_run(&self, run: &NewRun<'_>) -> Result<RunKey> {
        let NewRun { id, agent, conversation, job, batch, nested, outer_run, managed, owner } = run;
        self.execute_cached(
            "INSERT INTO runs (id, agent, conversation, job, batch, nested, outer_run, managed, owner, status, pinned, \
             created_at, updated_at) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, 'running', ?4 IS NOT NULL, ?10, ?10)",
            (id, agent, conversation, job, batch, nested, outer_run, managed, owner, Micros(self.began_at)),
        )?;
        Ok(RunKey(self.last_insert_rowid()))
    }

    fn save_run(&self, run: &RunRow) -> Result<()> {
        let RunRow { key, status, owner, managed, pinned, reopened, cancel_requested, crashes, agent_missing, .. } =
            run;
        let sql = "UPDATE runs SET status = ?, owner = ?, managed = ?, pinned = ?, reopened = ?, cancel_requested = ?, \
                   crashes = ?, agent_missing = ? WHERE key = ?";
        let values = (status, owner, managed, pinned, reopened, cancel_requested, crashes, agent_missing, key);
        self.execute_cached(sql, values).map(drop)
    }

    fn set_run_times(&self, run: RunKey, created: Timestamp, updated: Timestamp) -> Result<()> {
        let sql = "UPDATE runs SET created_at = ?, updated_at = ? WHERE key = ?";
        self.execute_cached(sql, (Micros(created), Micros(updated), run)).map(drop)
    }

    fn write_commit(&self, run: RunKey, commit: &Commit) -> Result<()> {
        runs::write_commit(self, run, commit)
    }

    fn replace_record(&self, run: RunKey, number: usize, record: &Record) -> Result<()> {
        self.execute_cached(runs::REPLACE_RECORD, (run, integer(number), Json(record))).map(drop)
    }

    fn redact_record(&self, run: RunKey, number: usize, record: &Record) -> Result<()> {
        // Otherwise the old text stays in the file's free space.
        self.script("PRAGMA secure_delete = ON")?;
        let replaced = self.replace_record(run, number, record);
        self.script("PRAGMA secure_delete = OFF")?;
        self.afterwards(runs::empty_the_log);
        replaced
    }

    fn delete_run(&self, run: RunKey) -> Result<()> {
        self.execute_cached("DELETE FROM run_records WHERE run = ?", [run])?;
        self.execute_cached("DELETE FROM runs WHERE key = ?", [run]).map(drop)
    }

    fn set_batch_finished(&self, batch: &str, at: Option<Timestamp>) -> Result<()> {
        match at {
            Some(at) => self.execute_cached("REPLACE INTO finished_batches VALUES (?, ?)", (batch, Micros(at))),
            None => self.execute_cached("DELETE FROM finished_batches WHERE name = ?", [batch]),
        }
        .map(drop)
    }

    fn delete_empty_batches(&self) -> Result<()> {
        let sql =
            "DELETE FROM finished_batches WHERE NOT EXISTS (SELECT 1 FROM runs WHERE batch = finished_batches.name)";
        self.execute_cached(sql, []).map(drop)
    }

    fn write_probe(&self) -> Result<()> {
        // The new row goes in before the old one goes out, so that it needs free space.
        self.execute_cached("INSERT INTO probe VALUES (randomblob(32768))", [])?;
        self.execute_cached("DELETE FROM probe WHERE rowid < ?", [self.last_insert_rowid()]).map(drop)
    }
}

impl Session<'_> {
    /// Removes the owner's lock file after the transaction, if the owner has no row then. Removing the file any sooner
    /// could leave, after a rollback, an owner that nothing proves dead.
    fn remove_lock_file_with_row(&self, owner: Owner) {
        let Some(path) = self.context.liveness.lock_path(owner) else { return };
        self.afterwards(move |connection| {
            if matches!(liveness::has_row(connection, owner), Ok(false)) {
                drop(fs::remove_file(path));
            }
        });
    }
}
