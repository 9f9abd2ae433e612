//! All that is known of a job, as one object that each tick replaces.

use backstay::Result;
use backstay::schedule::driver::{Lifecycle, job_info, uncount};
use backstay::schedule::{Cursor, FireStatus, JobCounters, JobInfo, RunRecord, Schedule};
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
    pub(super) triggers: u64,
    /// The fires that have no outcome yet: those in progress, then the others in order.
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
    /// The latest resume of its run that it has heard of.
    pub(super) resume: Option<Key>,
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
            triggers: 0,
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

    /// Gives a record its place as the job's latest.
    pub(super) fn number(&mut self, record: RunRecord) -> Fire {
        self.records += 1;
        Fire { number: self.records, record, report: None, retry_until: None, is_replaced: false, resume: None }
    }

    /// Has a fire follow its run, which someone has resumed. It becomes the job's latest, as in a store.
    pub(super) async fn reopen(&mut self, shelf: &Shelf, fire_id: &str, resume: Key) -> Result<()> {
        let is_meant = |fire: &Fire| {
            fire.record.fire_id == fire_id && fire.resume != Some(resume) && fire.record.status != FireStatus::Succeeded
        };
        let take = |fires: &mut Vec<Fire>| fires.iter().position(is_meant).map(|at| fires.remove(at));
        let mut found = take(&mut self.open).or_else(|| take(&mut self.past));
        let is_told_already = self.open.iter().chain(&self.past).any(|fire| fire.record.fire_id == fire_id);
        for key in self.pages.iter_mut().rev() {
            if found.is_some() || is_told_already {
                break;
            }
            let mut page = shelf.get(*key).await?;
            found = take(&mut page);
            if found.is_some() {
                self.litter.push(std::mem::replace(key, shelf.put(&page).await?));
            }
        }
        let Some(Fire { mut record, .. }) = found else { return Ok(()) };
        if record.status.is_finished() {
            uncount(&mut self.counters, &record);
        }
        record.reopen();
        let fire = Fire { resume: Some(resume), ..self.number(record) };
        self.open.insert(0, fire);
        Ok(())
    }

    /// Moves old records into pages, and drops the pages that are past the limit. Gives the ids of those fires' runs.
    pub(super) async fn trim(&mut self, shelf: &Shelf) -> Result<Vec<String>> {
        while self.past.len() >= 2 * PAGE {
            let page: Vec<_> = self.past.drain(..PAGE).collect();
            self.pages.push(shelf.put(&page).await?);
        }
        self.drop_pages(shelf, (self.history_limit as usize).div_ceil(PAGE)).await
    }

    /// Drops every record that has its outcome. Gives the ids of their runs.
    pub(super) async fn empty(&mut self, shelf: &Shelf) -> Result<Vec<String>> {
        Ok(self.drop_pages(shelf, 0).await?.into_iter().chain(run_ids(std::mem::take(&mut self.past))).collect())
    }

    async fn drop_pages(&mut self, shelf: &Shelf, keep: usize) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        for page in self.pages.drain(..self.pages.len().saturating_sub(keep)) {
            ids.extend(run_ids(shelf.get(page).await?));
            self.litter.push(page);
        }
        Ok(ids)
    }

    /// The latest fires, newest first, of the unfinished ones and those that ended last.
    pub(super) async fn history(&self, shelf: &Shelf, limit: usize) -> Result<Vec<Fire>> {
        let (kept, mut pages) = (self.history_limit as usize, self.pages.iter().rev());
        let mut fires: Vec<_> = self.past.iter().rev().cloned().collect();
        while let Some(&page) = pages.next().filter(|_| fires.len() < limit.min(kept)) {
            fires.extend(shelf.get::<Vec<Fire>>(page).await?.into_iter().rev());
        }
        fires.truncate(kept);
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

fn run_ids(fires: Vec<Fire>) -> impl Iterator<Item = String> {
    fires.into_iter().filter(|fire| fire.record.fired_at.is_some()).map(|fire| fire.record.fire_id)
}
