//! A run's rows: reading its records, and adding to them.

use jiff::Timestamp;
use rusqlite::Connection;

use super::StoredStatus;
use crate::error::{Error, ErrorCode};
use crate::model::{Message, Role};
use crate::policy::Spend;
use crate::run::{Record, RunLog};
use crate::store::{Micros, Outcome, Owner, Sql, Tx};

/// The part of a run's row that decides who may do what with it.
pub(super) struct Head {
    pub(super) key: i64,
    pub(super) id: String,
    pub(super) agent: String,
    pub(super) conversation: Option<String>,
    pub(super) status: StoredStatus,
    pub(super) owner: Option<Owner>,
    pub(super) cancel_asked: bool,
    pub(super) expires_at: Option<Timestamp>,
}

impl Head {
    pub(super) fn find(connection: &Connection, id: &str) -> Outcome<Option<Self>> {
        let sql = "SELECT key, agent, conversation, status, owner, cancel_asked, expires_at FROM runs WHERE id = ?";
        connection.one(sql, [id], |row| {
            let (key, agent, conversation, status, owner, cancel_asked, expires_at) = row.try_into()?;
            let expires_at = Option::<Micros>::map(expires_at, |at| at.0);
            Ok(Self { key, id: id.to_owned(), agent, conversation, status, owner, cancel_asked, expires_at })
        })
    }

    pub(super) fn get(connection: &Connection, id: &str) -> Outcome<Self> {
        Self::find(connection, id)?.ok_or_else(|| no_such_run(id).into())
    }

    pub(super) fn log(&self, connection: &Connection) -> Outcome<RunLog> {
        Ok(RunLog::replay(Vec::new(), Journaled::read(connection, self.key, 0)?.records()?))
    }

    /// Adds records to a run that nobody drives, and leaves it without an owner.
    pub(super) fn amend(&self, tx: &Tx<'_>, more: impl FnOnce(&RunLog) -> Result<Vec<Record>, Error>) -> Outcome<()> {
        let mut log = self.log(tx)?;
        let from = log.records().len();
        if from == 0 {
            return delete(tx, self.key);
        }
        more(&log)?.into_iter().for_each(|record| log.push(record));
        Commit::of(&log, from)?.write(tx, self.key, true)
    }

    pub(super) fn cancel(&self, tx: &Tx<'_>, why: &str) -> Outcome<()> {
        self.amend(tx, |log| Ok(log.failure_records(Error::new(ErrorCode::Cancelled, why), tx.now)))
    }

    /// Fails the run if nobody decided in time, and says whether it did.
    pub(super) fn expire(&self, tx: &Tx<'_>) -> Outcome<bool> {
        let is_over = self.expires_at.is_some_and(|at| at <= tx.now);
        if is_over {
            self.amend(tx, |log| Ok(log.expiry(tx.now).into_iter().collect()))?;
        }
        Ok(is_over)
    }
}

pub(super) fn no_such_run(id: &str) -> Error {
    Error::invalid_request(format!("the store has no run `{id}`"))
}

/// A run's records as text, so that they can be parsed after the write lock is given up.
#[derive(Default)]
pub(super) struct Journaled(Vec<String>);

impl Journaled {
    /// The commits from the one that begins with record number `from`.
    pub(super) fn read(connection: &Connection, key: i64, from: usize) -> Outcome<Self> {
        let sql = "SELECT records FROM run_records WHERE run = ? AND first >= ? ORDER BY first";
        connection.all(sql, (key, u32::try_from(from).unwrap_or(u32::MAX)), |row| Ok(row.get(0)?)).map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn records(&self) -> Outcome<Vec<Record>> {
        let commits = self.0.iter().map(|text| serde_json::from_str::<Vec<Record>>(text));
        Ok(commits.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }
}

/// The new records of a log and what they change in the run's row, ready to write.
pub(super) struct Commit {
    first: u32,
    records: Option<String>,
    title: Option<String>,
    steps: u32,
    usage: String,
    spend: Spend,
    pub(super) status: StoredStatus,
    expires_at: Option<Timestamp>,
    error: Option<String>,
}

impl Commit {
    pub(super) fn of(log: &RunLog, from: usize) -> Outcome<Self> {
        let status = StoredStatus::of(log);
        let records = log.records().get(from..).unwrap_or_default();
        let error = status.is_finished().then(|| log.error()).flatten().map(in_brief);
        Ok(Self {
            first: u32::try_from(from).unwrap_or(u32::MAX),
            records: (!records.is_empty()).then(|| readable(records)).transpose()?,
            title: records.first().filter(|_| from == 0).map(|started| title(&started.body.messages)),
            steps: log.machine().steps(),
            usage: serde_json::to_string(&log.usage())?,
            spend: log.spend(),
            status,
            expires_at: log.machine().suspended_until().filter(|_| status == StoredStatus::Waiting),
            error: error.as_ref().map(serde_json::to_string).transpose()?,
        })
    }

    /// Setting a column rewrites its indexes, so the status is written only with the `release` of the run.
    pub(super) fn write(&self, tx: &Tx<'_>, key: i64, release: bool) -> Outcome<()> {
        if let Some(records) = &self.records {
            tx.run("INSERT INTO run_records (run, first, records) VALUES (?, ?, ?)", (key, self.first, records))?;
        }
        let progress = "UPDATE runs SET updated_at = ?, steps = ?, usage = ?, spent_tokens = ?, spent_usd = ?, \
                        title = coalesce(?, title) WHERE key = ?";
        let tokens = i64::try_from(self.spend.tokens).unwrap_or(i64::MAX);
        tx.run(progress, (Micros(tx.now), self.steps, &self.usage, tokens, self.spend.usd, &self.title, key))?;
        if release {
            let sql = "UPDATE runs SET status = ?, expires_at = ?, error = ?, owner = NULL, \
                       cancel_asked = cancel_asked AND ? WHERE key = ?";
            let keep_request = !self.status.is_finished();
            tx.run(sql, (self.status, self.expires_at.map(Micros), &self.error, keep_request, key))?;
        }
        Ok(())
    }
}

/// Serde writes JSON of any depth but reads only 128 levels, and a journal that cannot be read is a lost run.
fn readable(records: &[Record]) -> Outcome<String> {
    const SURELY_READABLE: usize = 120;
    let text = serde_json::to_string(records)?;
    if memchr::memchr2_iter(b'{', b'[', text.as_bytes()).nth(SURELY_READABLE).is_some() {
        serde_json::from_str::<Vec<Record>>(&text)?;
    }
    Ok(text)
}

pub(super) fn title(input: &[Message]) -> String {
    let prompt = input.iter().rfind(|message| message.role() == Role::User).map(Message::text);
    prompt.unwrap_or_default().chars().take(160).collect()
}

pub(super) fn in_brief(error: &Error) -> Error {
    let mut brief = Error::new(error.code, error.message.chars().take(400).collect::<String>());
    (brief.retryable, brief.status, brief.provider) = (error.retryable, error.status, error.provider.clone());
    (brief.context.bound, brief.context.step) = (error.context.bound, error.context.step);
    brief.context.tool.clone_from(&error.context.tool);
    brief
}

fn delete(tx: &Tx<'_>, key: i64) -> Outcome<()> {
    tx.run("DELETE FROM run_records WHERE run = ?", [key])?;
    tx.run("DELETE FROM runs WHERE key = ?", [key]).map(drop)
}

/// Deletes the run of this id with the runs of its sub-agents, and gives their number. It deletes none if the run is
/// unfinished, or while one of the others has an owner that is not fenced.
pub(crate) fn delete_run(tx: &Tx<'_>, id: &str) -> Outcome<usize> {
    let Some(head) = Head::find(tx, id)?.filter(|head| head.status.is_finished()) else { return Ok(0) };
    let inner = "SELECT key, EXISTS (SELECT 1 FROM owners WHERE id = owner) FROM runs WHERE outer_run = ?";
    let (mut keys, mut next) = (vec![head.key], 0);
    while let Some(&outer) = keys.get(next) {
        for (key, is_driven) in tx.all(inner, [outer], |row| Ok(<(i64, bool)>::try_from(row)?))? {
            if is_driven {
                return Ok(0);
            }
            keys.push(key);
        }
        next += 1;
    }
    keys.iter().try_for_each(|&key| delete(tx, key))?;
    Ok(keys.len())
}
