//! All that is known of one job.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::advance::Cursor;
use super::fire::FireState;
use super::info::{JobCounters, JobInfo};
use super::record::{RunRecord, SkipReason};
use super::schedule::Schedule;
use crate::error::{Error, Result};

/// How many records a [`JobInfo`] shows.
pub const RECENT_RECORDS: usize = 20;

const LONGEST_NAME: usize = 200;
const NEXT_RUNS_SHOWN: usize = 5;
const MOST_NEXT_RUNS: usize = 100_000;

/// A job's state, which a [`Ticker`](super::Ticker) changes. It holds only the end of the history, so that a tick costs
/// the same however long that is. The driver keeps the rest.
///
/// Temporal's object store has these fields by name, so a new field needs a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobState<D> {
    /// The job's name.
    pub name: String,
    /// The name of the agent that each fire runs. A closure's job has none.
    pub agent: Option<String>,
    /// When it fires.
    pub schedule: Schedule,
    /// How far it has got in its schedule.
    pub cursor: Cursor,
    /// Whether its scheduled fires are held back.
    pub paused: bool,
    /// Its totals.
    pub counters: JobCounters,
    /// How many closed fires the history keeps.
    pub history_limit: u32,
    /// How many closed fires the history has, in `past` and with the driver.
    #[serde(default)]
    pub history_len: u64,
    /// The number of the latest record.
    pub records: u64,
    /// How many manual fires it has been asked for.
    pub triggers: u64,
    /// The fires that still need something: a turn, an outcome or a callback.
    pub open: Vec<FireState<D>>,
    /// The end of the history, in the order that its fires were closed. A skip can join only a record that is here.
    pub past: Vec<FireState<D>>,
}

impl<D> JobState<D> {
    /// A job that is first registered at `now`. `seed` is for jitter that has none.
    pub fn new(name: String, schedule: Schedule, now: Timestamp, seed: u32) -> Self {
        Self {
            name,
            agent: None,
            cursor: schedule.start(now, seed),
            schedule,
            paused: false,
            counters: JobCounters::default(),
            history_limit: u32::MAX,
            history_len: 0,
            records: 0,
            triggers: 0,
            open: Vec::new(),
            past: Vec::new(),
        }
    }

    /// When the next scheduled fire is due. A paused job has none.
    pub fn next_due(&self) -> Option<Timestamp> {
        self.schedule.next_due(&self.cursor).filter(|_| !self.paused)
    }

    /// Whether the schedule has no slot left.
    pub fn is_over(&self) -> bool {
        self.schedule.next_due(&self.cursor).is_none()
    }

    /// The open fire of this number.
    pub fn open_fire(&self, number: u64) -> Option<&FireState<D>> {
        self.open.iter().find(|fire| fire.number == number)
    }

    /// The fire of this id, if it is open or in `past`.
    pub fn loaded_fire(&self, fire_id: &str) -> Option<&FireState<D>> {
        self.open.iter().chain(&self.past).find(|fire| fire.record.fire_id == fire_id)
    }

    /// Shortens the history to its limit, and gives the number of records that the driver must now delete with their
    /// runs. They are those that were closed first, so a long fire stays as long as a short one.
    #[must_use]
    pub fn trim_history(&mut self) -> u64 {
        let excess = self.history_len.saturating_sub(self.history_limit.into());
        self.history_len -= excess;
        excess
    }

    /// When the next `count` fires are due, up to 100,000 of them. For a paused job, as if it were resumed at `now`.
    pub fn next_runs(&self, now: Timestamp, count: usize) -> Vec<Timestamp> {
        let mut cursor = self.cursor;
        if self.paused {
            self.schedule.skip_due(&mut cursor, now, SkipReason::Paused);
        }
        self.schedule.upcoming(&cursor).take(count.min(MOST_NEXT_RUNS)).collect()
    }

    /// The job at a glance. `recent` is its latest [`RECENT_RECORDS`], newest first.
    pub fn info(&self, now: Timestamp, recent: impl IntoIterator<Item = RunRecord>) -> JobInfo {
        JobInfo {
            name: self.name.clone(),
            agent: self.agent.clone(),
            schedule: self.schedule.clone(),
            paused: self.paused,
            next_runs: self.next_runs(now, NEXT_RUNS_SHOWN),
            counters: self.counters,
            recent: recent.into_iter().map(|record| RunRecord { output: None, ..record }).collect(),
        }
    }
}

/// A name that no job can have is a `Configuration` error.
pub fn check_name(name: &str) -> Result<()> {
    if name.trim().is_empty() || name.len() > LONGEST_NAME || name.contains(char::is_control) {
        let message = format!("the name {name:?} is not 1 to {LONGEST_NAME} bytes of printable text");
        return Err(Error::configuration(message));
    }
    Ok(())
}
