//! The statements on runs that take more than a line.

use jiff::Timestamp;
use serde_json::Value;
use tokio_postgres::Row;

use super::fault::storage;
use super::session::{Param, Session};
use super::values::{self, Columns, integer, json, params, unfit};
use crate::error::Result;
use crate::model::JsonObject;
use crate::run::Record;
use crate::store::lease::Owner;
use crate::store::rows::{Commit, JournalText, RunKey, RunRow};
use crate::store::summary::{Activity, RunSummary, StoredStatus};

/// Whether a row of `owners` has been renewed in time, by the database's clock alone. Nobody can renew while the server
/// is down, so its start counts as a renewal.
pub(super) const IS_LIVING: &str = "greatest(renewed_at, pg_postmaster_start_time()) + lease > clock_timestamp()";

/// The rows that `clauses` selects, which is all that follows `FROM runs`.
pub(super) fn rows(session: &Session<'_>, clauses: &str, params: &[Param<'_>]) -> Result<Vec<RunRow>> {
    let sql = format!(
        "SELECT key, id, agent, conversation, job, batch, outer_run, updated_at, expires_at, status, owner, managed,
         pinned, reopened, cancel_requested, crashes, agent_missing FROM backstay.runs {clauses}"
    );
    session.all(&sql, params, |row| {
        Ok(RunRow {
            key: RunKey(row.value("key")?),
            id: row.value("id")?,
            agent: row.value("agent")?,
            conversation: row.value("conversation")?,
            job: row.value("job")?,
            batch: row.value("batch")?,
            outer_run: row.value::<Option<i64>>("outer_run")?.map(RunKey),
            updated_at: row.time("updated_at")?,
            expires_at: row.time_if_any("expires_at")?,
            status: status(row)?,
            owner: row.value::<Option<i64>>("owner")?.map(Owner),
            managed: row.value("managed")?,
            pinned: row.value("pinned")?,
            reopened: row.value("reopened")?,
            cancel_requested: row.value("cancel_requested")?,
            crashes: row.count("crashes")?,
            agent_missing: row.value("agent_missing")?,
        })
    })
}

/// The summaries that `clauses` selects.
pub(super) fn summaries(session: &Session<'_>, clauses: &str, params: &[Param<'_>]) -> Result<Vec<RunSummary>> {
    let sql = format!(
        "SELECT *, (SELECT id FROM backstay.runs WHERE key = run.outer_run) AS outer_id,
         EXISTS (SELECT FROM backstay.owners WHERE id = run.owner AND {IS_LIVING}) AS attended
         FROM backstay.runs AS run {clauses}"
    );
    session.all(&sql, params, |row| {
        let summary = RunSummary {
            run_id: row.value("id")?,
            agent: row.value("agent")?,
            conversation: row.value("conversation")?,
            job: row.value("job")?,
            batch: row.value("batch")?,
            outer_run: row.value("outer_id")?,
            status: status(row)?,
            attended: row.value("attended")?,
            agent_missing: row.value("agent_missing")?,
            title: row.value("title")?,
            created_at: row.time("created_at")?,
            updated_at: row.time("updated_at")?,
            expires_at: row.time_if_any("expires_at")?,
            steps: row.count("steps")?,
            usage: row.json("usage")?,
            unknown_outcomes: row.json("unknown_outcomes")?,
            error: row.json("error")?,
        };
        Ok(summary.fitted_to_status(row.value("cancel_requested")?))
    })
}

/// A sub-agent's run is left out, because its outer run's usage includes it.
pub(super) fn activity(session: &Session<'_>, since: i64) -> Result<Vec<Activity>> {
    let sql = "
        SELECT created_at / 3600000000 * 3600000000 AS hour, status, count(*) AS runs,
            least(sum(coalesce(input_tokens, 0) + coalesce(output_tokens, 0)), 9e18)::bigint AS tokens,
            sum(cost_usd) AS cost_usd, count(*) FILTER (WHERE incomplete OR steps > 0 AND cost_usd IS NULL) AS unpriced
        FROM backstay.runs, json_to_record(usage::json)
            AS used (input_tokens numeric, output_tokens numeric, cost_usd double precision, incomplete boolean)
        WHERE created_at >= $1 AND NOT nested
        GROUP BY 1, 2 ORDER BY 1, 2";
    session.all(sql, params![since], |row| {
        Ok(Activity {
            hour: row.time("hour")?,
            status: status(row)?,
            runs: row.count("runs")?,
            tokens: row.count("tokens")?,
            cost_usd: row.value("cost_usd")?,
            unpriced: row.count("unpriced")?,
        })
    })
}

fn status(row: &Row) -> Result<StoredStatus> {
    let name: &str = row.value("status")?;
    StoredStatus::ALL.into_iter().find(|status| status.name() == name).ok_or_else(|| unfit("status", name))
}

/// A commit by a rule that has locked the run.
pub(super) fn write_commit(session: &Session<'_>, run: RunKey, commit: &Commit) -> Result<()> {
    let fields = json(&commit_fields(run, commit, session.began_at)?)?;
    let is_written =
        session.any("SELECT WHERE backstay.write_commit($1::json, $2)", params![fields, commit.records])?;
    is_written.then_some(()).ok_or_else(|| storage("the run's journal already has records in that place"))
}

/// All of a commit but its records, as `backstay.write_commit` takes it. JSON columns go as strings, so that the server
/// does not parse them.
pub(super) fn commit_fields(run: RunKey, commit: &Commit, now: Timestamp) -> Result<JsonObject> {
    let release = commit.release.as_ref();
    let fields: [(&str, Value); 13] = [
        ("run", run.0.into()),
        ("first", integer(commit.first).into()),
        ("updated_at", now.as_microsecond().into()),
        ("steps", commit.steps.into()),
        ("usage", json(&commit.usage)?.into()),
        ("spent_tokens", integer(commit.spend.tokens).into()),
        ("spent_usd", commit.spend.usd.into()),
        ("title", commit.title.as_deref().map(values::title).into()),
        ("unknown_outcomes", json(&commit.unknown_outcomes)?.into()),
        ("is_progress", commit.is_progress.into()),
        ("released_as", release.map(|released| released.status.name()).into()),
        ("expires_at", release.and_then(|released| released.expires_at).map(|at| at.as_microsecond()).into()),
        ("error", release.and_then(|released| released.error.as_ref()).map(json).transpose()?.into()),
    ];
    Ok(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

/// The commit is edited here and not in SQL, whose JSON functions refuse some of what a record may hold.
pub(super) fn replace_record(session: &Session<'_>, run: RunKey, number: usize, record: &Record) -> Result<()> {
    let sql = "SELECT first, records FROM backstay.run_records WHERE run = $1 AND first <= $2
               ORDER BY first DESC LIMIT 1 FOR UPDATE";
    let found = session.one(sql, params![run.0, integer(number)], |row| {
        Ok((row.count::<usize>("first")?, JournalText(vec![row.value("records")?]).records()?))
    })?;
    let Some((first, mut records)) = found else { return Ok(()) };
    let Some(old) = records.get_mut(number - first) else { return Ok(()) };
    old.clone_from(record);
    let sql = "UPDATE backstay.run_records SET records = $3 WHERE run = $1 AND first = $2";
    session.execute(sql, params![run.0, integer(first), json(&records)?])
}
