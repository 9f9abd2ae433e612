//! The statements on runs that take more than a line.

use std::collections::HashSet;
use std::time::Duration;

use rusqlite::{Connection, Params, Row};

use super::fault::{Fault, storage};
use super::liveness;
use super::session::Session;
use super::sql::{Json, Micros, Sql, integer};
use crate::error::{Error, Result};
use crate::store::backend::{Append, Appended};
use crate::store::lease::Owner;
use crate::store::rows::{Commit, JournalText, RunKey, RunRow};
use crate::store::summary::RunSummary;

/// Selects runs. `clauses` is the SQL after `FROM runs`.
pub(super) fn rows(connection: &Connection, clauses: &str, params: impl Params) -> Result<Vec<RunRow>> {
    let sql = format!(
        "SELECT key, id, agent, conversation, job, batch, outer_run, updated_at, expires_at, status, owner, managed, \
         pinned, reopened, cancel_requested, crashes, agent_missing FROM runs {clauses}"
    );
    connection.all(&sql, params, |row| {
        Ok(RunRow {
            key: row.get(0)?,
            id: row.get(1)?,
            agent: row.get(2)?,
            conversation: row.get(3)?,
            job: row.get(4)?,
            batch: row.get(5)?,
            outer_run: row.get(6)?,
            updated_at: row.get::<_, Micros>(7)?.0,
            expires_at: row.get::<_, Option<Micros>>(8)?.map(|at| at.0),
            status: row.get(9)?,
            owner: row.get(10)?,
            managed: row.get(11)?,
            pinned: row.get(12)?,
            reopened: row.get(13)?,
            cancel_requested: row.get(14)?,
            crashes: row.get(15)?,
            agent_missing: row.get(16)?,
        })
    })
}

/// The summaries that `clauses` selects. A run is attended if its owner is among the `living`.
pub(super) fn summaries(
    connection: &Connection,
    living: &HashSet<Owner>,
    clauses: &str,
    params: impl Params,
) -> Result<Vec<RunSummary>> {
    let sql = format!(
        "SELECT id, agent, conversation, job, batch, status, owner, agent_missing, cancel_requested, title, created_at, \
         updated_at, expires_at, steps, usage, unknown_outcomes, error, \
         (SELECT id FROM runs AS outer_row WHERE outer_row.key = runs.outer_run) AS outer_id FROM runs {clauses}"
    );
    connection.all(&sql, params, |row| summary(row, living))
}

fn summary(row: &Row<'_>, living: &HashSet<Owner>) -> Result<RunSummary, Fault> {
    let owner: Option<Owner> = row.get("owner")?;
    let summary = RunSummary {
        run_id: row.get("id")?,
        agent: row.get("agent")?,
        conversation: row.get("conversation")?,
        job: row.get("job")?,
        batch: row.get("batch")?,
        outer_run: row.get("outer_id")?,
        status: row.get("status")?,
        attended: owner.is_some_and(|owner| living.contains(&owner)),
        agent_missing: row.get("agent_missing")?,
        title: row.get("title")?,
        created_at: row.get::<_, Micros>("created_at")?.0,
        updated_at: row.get::<_, Micros>("updated_at")?.0,
        expires_at: row.get::<_, Option<Micros>>("expires_at")?.map(|at| at.0),
        steps: row.get("steps")?,
        usage: row.get::<_, Json<_>>("usage")?.0,
        unknown_outcomes: row.get::<_, Json<_>>("unknown_outcomes")?.0,
        error: row.get::<_, Option<Json<Error>>>("error")?.map(|it| it.0),
    };
    Ok(summary.fitted_to_status(row.get("cancel_requested")?))
}

/// Keys follow time, so the inner query finds where the period begins, and only the runs after that are read. A
/// sub-agent's run is left out, because its outer run's usage includes it.
pub(super) const ACTIVITY: &str = "
    SELECT created_at / 3600000000 * 3600000000 AS hour, status, count(*),
        CAST(total(usage ->> 'input_tokens') + total(usage ->> 'output_tokens') AS INTEGER), sum(usage ->> 'cost_usd'),
        count(*) FILTER (WHERE usage ->> 'incomplete' OR steps > 0 AND usage ->> 'cost_usd' IS NULL)
    FROM runs AS run NOT INDEXED
    WHERE key > coalesce((SELECT key FROM runs WHERE created_at < ? ORDER BY key DESC LIMIT 1), 0)
        AND NOT nested
    GROUP BY hour, status ORDER BY hour, status";

pub(super) fn journal(connection: &Connection, run: RunKey, from: usize) -> Result<JournalText> {
    let sql = "SELECT records FROM run_records WHERE run = ? AND first >= ? ORDER BY first";
    connection.all(sql, (run, integer(from)), |row| Ok(row.get(0)?)).map(JournalText)
}

pub(super) fn append(session: &Session<'_>, append: &Append) -> Result<Appended> {
    let Append { run, owner, commit, reopens } = append;
    let sql = "SELECT owner IS ?2, cancel_requested FROM runs, owners WHERE key = ?1 AND owners.id = ?2";
    let found: Option<(bool, bool)> = session.one(sql, (run, owner), |row| Ok(row.try_into()?))?;
    let Some((is_owner, cancel_requested)) = found else {
        return Ok(if liveness::has_row(session, *owner)? { Appended::NotOwner } else { Appended::LeaseLost });
    };
    if is_owner && insert_records(session, *run, commit)? {
        update_row(session, *run, commit)?;
        if *reopens {
            session.execute_cached("UPDATE runs SET reopened = 1 WHERE key = ?", [run])?;
        }
        return Ok(Appended::Written { cancel_requested });
    }
    // An earlier try may have committed, and even released the run, though it reported a failure.
    let sql = "SELECT 1 FROM run_records WHERE run = ? AND first = ? AND records = ?";
    let earlier_try = session.one(sql, (run, integer(commit.first), &commit.records), |_| Ok(()))?;
    Ok(earlier_try.map_or(Appended::NotOwner, |()| Appended::Written { cancel_requested }))
}

pub(super) fn write_commit(session: &Session<'_>, run: RunKey, commit: &Commit) -> Result<()> {
    if !insert_records(session, run, commit)? {
        return Err(storage("the run's journal already has records in that place"));
    }
    update_row(session, run, commit)
}

/// Returns false, having written nothing, if the journal already has a commit in that place.
fn insert_records(session: &Session<'_>, run: RunKey, commit: &Commit) -> Result<bool> {
    let Some(records) = &commit.records else { return Ok(true) };
    let sql = "INSERT INTO run_records (run, first, records) VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
    Ok(session.execute_cached(sql, (run, integer(commit.first), records))? == 1)
}

/// A commit that would only move `updated_at` by less than a second leaves the row alone, which saves a page's write.
/// Setting a column rewrites its indexes even if its value stays, so the indexed ones are set only at a release.
fn update_row(session: &Session<'_>, run: RunKey, commit: &Commit) -> Result<()> {
    session.execute_cached(
        "UPDATE runs SET updated_at = ?1, steps = ?2, usage = ?3, spent_tokens = ?4, spent_usd = ?5, \
         title = coalesce(?6, title), unknown_outcomes = ?7, crashes = iif(?8, 0, crashes) \
         WHERE key = ?9 AND (?10 OR ?6 NOT NULL OR steps != ?2 OR usage != ?3 OR spent_tokens != ?4 \
             OR unknown_outcomes != ?7 OR crashes > 0 OR abs(?1 - updated_at) >= 1000000)",
        (
            Micros(session.began_at),
            commit.steps,
            Json(commit.usage),
            integer(commit.spend.tokens),
            commit.spend.usd,
            &commit.title,
            Json(&commit.unknown_outcomes),
            commit.is_progress,
            run,
            commit.release.is_some(),
        ),
    )?;
    if let Some(released) = &commit.release {
        let sql = "UPDATE runs SET status = ?, expires_at = ?, error = ?, owner = NULL WHERE key = ?";
        let error = released.error.as_ref().map(Json);
        session.execute_cached(sql, (released.status, released.expires_at.map(Micros), error, run))?;
    }
    Ok(())
}

/// Sets record number `?2` of run `?1` to `?3`, in the commit that holds it.
pub(super) const REPLACE_RECORD: &str = "
    UPDATE run_records SET records = json_replace(records, format('$[%d]', ?2 - first), json(?3))
    WHERE run = ?1 AND first = (SELECT max(first) FROM run_records WHERE run = ?1 AND first <= ?2)";

/// The write-ahead log keeps old pages until it is emptied, which has to wait for readers. If readers outlast these
/// tries, the log is emptied when the last process closes the store.
pub(super) fn empty_the_log(connection: &Connection) {
    for _ in 0..50 {
        match connection.one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| Ok(row.get::<_, bool>("busy")?)) {
            Ok(Some(false)) => return,
            _ => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}
