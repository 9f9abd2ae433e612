//! Reading stored runs.

use std::collections::HashSet;

use jiff::Timestamp;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Connection, Row, ToSql};
use serde::{Deserialize, Serialize};

use super::StoredRun;
use super::rows::Head;
use crate::error::{Error, ErrorCode, Result};
use crate::model::Usage;
use crate::run::{RunLog, RunStatus};
use crate::store::{Micros, Outcome, Owner, Sql, Store};

/// Where a stored run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StoredStatus {
    /// It has more to do. [`RunSummary::attended`] says whether a process is doing it.
    Running,
    /// It waits for a person.
    Waiting,
    /// It has its answer.
    Succeeded,
    /// It failed.
    Failed,
    /// It was cancelled.
    Cancelled,
}

impl StoredStatus {
    /// Every status.
    pub const ALL: [Self; 5] = [Self::Running, Self::Waiting, Self::Succeeded, Self::Failed, Self::Cancelled];

    /// The status that a log stands for.
    pub(crate) fn of(log: &RunLog) -> Self {
        match log.machine().status() {
            RunStatus::Waiting if log.machine().undecided().next().is_some() => Self::Waiting,
            RunStatus::Running | RunStatus::Waiting => Self::Running,
            RunStatus::Succeeded => Self::Succeeded,
            RunStatus::Failed if log.error().is_some_and(|error| error.code == ErrorCode::Cancelled) => Self::Cancelled,
            RunStatus::Failed => Self::Failed,
        }
    }

    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    /// Whether the run is over, short of a resume.
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting)
    }
}

impl ToSql for StoredStatus {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(self.name().into())
    }
}

impl FromSql for StoredStatus {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let name = value.as_str()?;
        Self::ALL.into_iter().find(|status| status.name() == name).ok_or(FromSqlError::InvalidType)
    }
}

/// One line of a list of runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunSummary {
    /// The run's id.
    pub run_id: String,
    /// Its agent's name.
    pub agent: String,
    /// The conversation that it is a turn of.
    pub conversation: Option<String>,
    /// Where it stands.
    pub status: StoredStatus,
    /// A live process is driving it. A running run that is not attended waits to be recovered.
    pub attended: bool,
    /// The start of its prompt.
    pub title: String,
    /// When it began.
    pub created_at: Timestamp,
    /// When it last committed anything.
    pub updated_at: Timestamp,
    /// Until when it waits for a person.
    pub expires_at: Option<Timestamp>,
    /// The model calls that it has completed.
    pub steps: u32,
    /// What it has used.
    pub usage: Usage,
    /// Why it failed, in brief. [`StoredRun::error`] has the whole.
    pub error: Option<Error>,
}

/// Which runs to list. The default is the newest 50.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunFilter {
    /// Only this agent's.
    pub agent: Option<String>,
    /// Only those with this status.
    pub status: Option<StoredStatus>,
    /// Only those older than the run of this id, which is how to ask for the next page.
    pub before: Option<String>,
    /// At most this many.
    pub limit: Option<u32>,
}

const SUMMARY: &str = "SELECT id, agent, conversation, status, owner, title, created_at, updated_at, expires_at, steps, \
                       usage, error FROM runs";

impl Store {
    /// Lists runs, newest first.
    pub async fn runs(&self, filter: RunFilter) -> Result<Vec<RunSummary>> {
        let roster = self.roster();
        self.read(move |db| {
            let living = roster.living(db)?;
            let before = filter.before.map(|id| Head::get(db, &id)).transpose()?.map_or(i64::MAX, |head| head.key);
            // A statement for each combination, so that each gets its index.
            let agent = if filter.agent.is_some() { "agent = ?1" } else { "?1 IS NULL" };
            let status = if filter.status.is_some() { "status = ?2" } else { "?2 IS NULL" };
            let sql = format!("{SUMMARY} WHERE {agent} AND {status} AND key < ?3 ORDER BY key DESC LIMIT ?4");
            db.all(&sql, (filter.agent, filter.status, before, filter.limit.unwrap_or(50)), |row| summary(row, &living))
        })
        .await
    }

    /// How many runs have this status.
    pub async fn count_runs(&self, status: StoredStatus) -> Result<u64> {
        let count = move |db: &Connection| {
            db.one("SELECT count(*) FROM runs WHERE status = ?", [status], |row| Ok(row.get(0)?))
        };
        Ok(self.read(count).await?.map_or(0, i64::unsigned_abs))
    }

    /// The summary of the run of this id.
    pub async fn run_summary(&self, run_id: &str) -> Result<Option<RunSummary>> {
        let (id, roster) = (run_id.to_owned(), self.roster());
        self.read(move |db| find_summary(db, &id, &roster.living(db)?)).await
    }

    /// The run of this id.
    pub async fn run(&self, run_id: &str) -> Result<Option<StoredRun>> {
        let (id, roster) = (run_id.to_owned(), self.roster());
        self.read(move |db| find_run(db, &id, &roster.living(db)?)).await
    }
}

/// It is attended if its owner is among the `living`.
pub(crate) fn find_run(db: &Connection, id: &str, living: &HashSet<Owner>) -> Outcome<Option<StoredRun>> {
    let Some(summary) = find_summary(db, id, living)? else { return Ok(None) };
    Ok(Some(StoredRun { summary, log: Head::get(db, id)?.log(db)? }))
}

fn find_summary(db: &Connection, id: &str, living: &HashSet<Owner>) -> Outcome<Option<RunSummary>> {
    db.one(&format!("{SUMMARY} WHERE id = ?"), [id], |row| summary(row, living))
}

fn summary(row: &Row<'_>, living: &HashSet<Owner>) -> Outcome<RunSummary> {
    let owner: Option<Owner> = row.get("owner")?;
    Ok(RunSummary {
        run_id: row.get("id")?,
        agent: row.get("agent")?,
        conversation: row.get("conversation")?,
        status: row.get("status")?,
        attended: owner.is_some_and(|owner| living.contains(&owner)),
        title: row.get("title")?,
        created_at: row.get::<_, Micros>("created_at")?.0,
        updated_at: row.get::<_, Micros>("updated_at")?.0,
        expires_at: row.get::<_, Option<Micros>>("expires_at")?.map(|at| at.0),
        steps: row.get("steps")?,
        usage: serde_json::from_str(&row.get::<_, String>("usage")?)?,
        error: row.get::<_, Option<String>>("error")?.as_deref().map(serde_json::from_str).transpose()?,
    })
}
