use std::sync::Arc;

use jiff::Timestamp;
use rusqlite::{Connection, Row};
use serde::de::DeserializeOwned;

use crate::error::Error;
use crate::schedule::plan::{Cursor, Schedule};
use crate::store::{Outcome, Sql, Tx};

/// A job's row. Ids are never used again.
pub(in crate::schedule) type JobId = i64;

/// A job as the store has it, which is what every process follows.
pub(in crate::schedule) struct JobRow {
    pub(in crate::schedule) id: JobId,
    pub(super) name: String,
    pub(super) schedule: Arc<Schedule>,
    pub(super) cursor: Cursor,
    pub(super) paused: bool,
    pub(super) retention: Retention,
    /// The number of the latest record.
    pub(super) records: i64,
    /// The fires started since the row was read.
    pub(super) fired: i64,
}

/// What a job keeps of its past.
#[derive(Clone, Copy, Debug)]
pub(super) struct Retention {
    /// How many records.
    pub(super) keep: i64,
    /// Each fire is a durable run, which goes with its record.
    pub(super) has_runs: bool,
}

impl JobRow {
    /// `known` spares parsing the schedule, if the row is still at that revision.
    pub(in crate::schedule) fn load(
        connection: &Connection,
        id: JobId,
        known: Option<(i64, &Arc<Schedule>)>,
    ) -> Outcome<Option<Self>> {
        let sql =
            "SELECT name, revision, schedule, cursor, paused, keep, records, agent IS NOT NULL FROM jobs WHERE id = ?";
        connection.one(sql, [id], |row| {
            let schedule = match known {
                Some((revision, schedule)) if revision == row.get::<_, i64>(1)? => schedule.clone(),
                _ => json(row, 2)?,
            };
            let (name, paused, records) = (row.get(0)?, row.get(4)?, row.get(6)?);
            let retention = Retention { keep: row.get(5)?, has_runs: row.get(7)? };
            Ok(Self { id, name, schedule, cursor: json(row, 3)?, paused, retention, records, fired: 0 })
        })
    }

    pub(super) fn id_of(connection: &Connection, name: &str) -> Outcome<Option<JobId>> {
        connection.one("SELECT id FROM jobs WHERE name = ?", [name], |row| Ok(row.get(0)?))
    }

    pub(super) fn find(connection: &Connection, name: &str) -> Outcome<Option<Self>> {
        Self::id_of(connection, name)?.map_or(Ok(None), |id| Self::load(connection, id, None))
    }

    pub(super) fn named(connection: &Connection, name: &str) -> Outcome<Self> {
        Self::find(connection, name)?.ok_or_else(|| Error::invalid_request(format!("no job is named {name:?}")).into())
    }

    /// When the next scheduled fire is due.
    pub(in crate::schedule) fn due(&self) -> Option<Timestamp> {
        self.schedule.next_due(&self.cursor).filter(|_| !self.paused)
    }

    pub(super) fn is_over(&self) -> bool {
        self.schedule.next_due(&self.cursor).is_none()
    }

    pub(super) fn save(&self, tx: &Tx<'_>) -> Outcome<()> {
        let sql = "UPDATE jobs SET cursor = ?, over = ?, records = ?, fired = fired + ? WHERE id = ?";
        tx.run(sql, (serde_json::to_string(&self.cursor)?, self.is_over(), self.records, self.fired, self.id)).map(drop)
    }
}

pub(super) fn json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Outcome<T> {
    Ok(serde_json::from_str(row.get_ref(column)?.as_str().map_err(rusqlite::Error::from)?)?)
}
