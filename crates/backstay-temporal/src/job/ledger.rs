//! All that is known of a job, as one object that each tick replaces.

use backstay::Result;
use backstay::schedule::driver::job_info;
use backstay::schedule::{Cursor, JobCounters, JobInfo, RunRecord, Schedule};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::objects::{Key, Shelf};

/// Finished fires leave the ledger in pages of this many, so that its size does not grow with the history.
const PAGE: usize = 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Ledger {
    pub(super) name: String,
    pub(super) agent: String,
    pub(super) schedule: Schedule,
    pub(super) cursor: Cursor,
    pub(super) paused: bool,
    pub(super) counters: JobCounters,
    pub(super) history_limit: u32,
    /// The number of the latest record.
    pub(super) records: u64,
    /// The fires that have no outcome yet, oldest first.
    pub(super) open: Vec<Fire>,
    /// Those that have, in the order that they got it.
    pub(super) past: Vec<Fire>,
    pages: Vec<Key>,
    /// What this ledger makes needless. The next tick deletes it, as by then the workflow has accepted this one.
    pub(super) litter: Vec<Key>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Fire {
    pub(super) number: u64,
    /// Without its output, which is in `report`, among its run's objects.
    pub(super) record: RunRecord,
    pub(super) report: Option<Key>,
    /// The job's next fire, which ends the retries.
    pub(super) retry_until: Option<Timestamp>,
    pub(super) is_replaced: bool,
}

impl Ledger {
    pub(super) fn new(name: &str, schedule: Schedule, now: Timestamp, seed: u32) -> Self {
        Self {
            name: name.to_owned(),
            agent: String::new(),
            cursor: schedule.start(now, seed),
            schedule,
            paused: false,
            counters: JobCounters::default(),
            history_limit: u32::MAX,
            records: 0,
            open: Vec::new(),
            past: Vec::new(),
            pages: Vec::new(),
            litter: Vec::new(),
        }
    }

    /// When the next scheduled fire is due.
    pub(super) fn due(&self) -> Option<Timestamp> {
        self.schedule.next_due(&self.cursor).filter(|_| !self.paused)
    }

    pub(super) async fn save(&mut self, shelf: &Shelf) -> Result<Key> {
        while self.past.len() >= 2 * PAGE {
            let page: Vec<_> = self.past.drain(..PAGE).collect();
            self.pages.push(shelf.put(&page).await?);
        }
        let surplus = self.pages.len().saturating_sub((self.history_limit as usize).div_ceil(PAGE));
        self.litter.extend(self.pages.drain(..surplus));
        shelf.put(self).await
    }

    /// The latest fires, newest first.
    pub(super) async fn history(&self, shelf: &Shelf, limit: usize) -> Result<Vec<Fire>> {
        let limit = limit.min(self.history_limit as usize);
        let mut fires = self.past.clone();
        for &page in self.pages.iter().rev().take(limit.saturating_sub(fires.len()).div_ceil(PAGE)) {
            fires.extend(shelf.get::<Vec<Fire>>(page).await?);
        }
        fires.extend_from_slice(&self.open);
        fires.sort_by_key(|fire| std::cmp::Reverse(fire.number));
        fires.truncate(limit);
        Ok(fires)
    }

    pub(super) async fn info(&self, shelf: &Shelf) -> Result<JobInfo> {
        let mut info = job_info(&self.name, &self.schedule, self.cursor, self.paused, Timestamp::now());
        (info.agent, info.counters) = (Some(self.agent.clone()), self.counters);
        info.recent = self.history(shelf, PAGE).await?.into_iter().map(|fire| fire.record).collect();
        Ok(info)
    }
}
