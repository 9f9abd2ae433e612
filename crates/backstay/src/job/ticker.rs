//! Every change to a job's state. A tick is [`Ticker::decide_due_slots`] and then [`Ticker::start_pending`].

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::advance::SlotDecision;
use super::fire::FireState;
use super::policies::Admission;
use super::record::{FireStatus, RunRecord, SkipReason, Skipped};
use super::schedule::Schedule;
use super::state::JobState;
use crate::error::{Error, ErrorCode};

/// Changes one job at one instant, and notes what its driver must do about that.
#[derive(Debug)]
pub struct Ticker<D> {
    job: JobState<D>,
    now: Timestamp,
    changes: Changes<D>,
}

/// What a [`Ticker`] did. The driver acts on it only once the new state is saved.
#[derive(Debug)]
pub struct Changes<D> {
    /// In order, each fire that started, began to wait or got its outcome. Of a skip that joined the latest record, it
    /// has the addition alone.
    pub news: Vec<FireState<D>>,
    /// The ids of the fires in progress that were replaced, and are to be cancelled.
    pub replaced: Vec<String>,
    /// The number of each record that was added, changed or removed.
    pub touched: BTreeSet<u64>,
}

impl<D: Clone + Default> Ticker<D> {
    /// Starts to change `job` at `now`.
    pub fn new(job: JobState<D>, now: Timestamp) -> Self {
        Self { job, now, changes: Changes { news: Vec::new(), replaced: Vec::new(), touched: BTreeSet::new() } }
    }

    /// The job as it is so far.
    pub fn job(&self) -> &JobState<D> {
        &self.job
    }

    /// The new state, and what led to it.
    pub fn finish(self) -> (JobState<D>, Changes<D>) {
        (self.job, self.changes)
    }

    /// Takes the agent's name and the history's limit from the job's latest definition.
    pub fn configure(&mut self, agent: Option<String>, history_limit: u32) {
        self.job.agent = agent;
        self.job.history_limit = history_limit;
    }

    /// Gives the job a new schedule. Returns the record of the slots that the old one had left undecided.
    pub fn reschedule(&mut self, schedule: Schedule) -> Option<RunRecord> {
        let old = std::mem::replace(&mut self.job.schedule, schedule);
        let skip = self.job.schedule.take_over(&old, &mut self.job.cursor, self.now)?;
        Some(self.enter(skip))
    }

    /// Holds back the scheduled fires.
    pub fn pause(&mut self) {
        self.job.paused = true;
    }

    /// Continues a paused job from now. Returns the record of the slots that passed in the pause.
    pub fn resume(&mut self) -> Option<RunRecord> {
        if !std::mem::take(&mut self.job.paused) {
            return None;
        }
        let skip = self.job.schedule.skip_due(&mut self.job.cursor, self.now, SkipReason::Paused)?;
        Some(self.enter(skip))
    }

    /// Adds a fire outside the schedule. Returns its record: pending, or skipped by the overlap policy.
    pub fn trigger(&mut self) -> RunRecord {
        let scheduled_at = self.now;
        let decision = match Admission::of(self.job.schedule.overlap, self.overlapped()) {
            Admission::Skip => {
                let skipped = Skipped { reason: SkipReason::Overlap, count: 1, more: false, through: scheduled_at };
                SlotDecision::Skip { scheduled_at, skipped }
            }
            admission => {
                let replaces = admission == Admission::Replace;
                SlotDecision::Fire { scheduled_at, jitter_offset: Duration::ZERO, replaces }
            }
        };
        self.job.triggers += 1;
        let mut record = self.record_of(decision);
        record.fire_id = format!("{}@{scheduled_at:.0}.manual-{}", self.job.name, self.job.triggers);
        record.manual = true;
        self.add(decision, record)
    }

    /// Queues or skips each slot that is due.
    pub fn decide_due_slots(&mut self) {
        if self.job.paused {
            return;
        }
        let overlapped = self.overlapped();
        for decision in self.job.schedule.advance(&mut self.job.cursor, self.now, overlapped) {
            self.enter(decision);
        }
    }

    /// Starts the pending fires whose turn it is, oldest first, and gives their numbers.
    pub fn start_pending(&mut self) -> Vec<u64> {
        let in_progress = self.job.open.iter().filter(|fire| fire.is_in_progress()).count();
        let turns = (self.job.schedule.overlap.concurrency() as usize).saturating_sub(in_progress);
        let mut starting = self.pending();
        starting.truncate(turns);
        let next_fire = self.job.next_due();
        let now = self.now;
        for &number in &starting {
            self.job.counters.fired += 1;
            self.update(number, |fire| {
                fire.record.status = FireStatus::Running;
                fire.record.attempt = 1;
                fire.record.fired_at = Some(now);
                fire.retry_until = next_fire;
            });
        }
        starting
    }

    /// Cancels the fires that have not started, when no driver will ever start them.
    pub fn cancel_pending(&mut self) {
        let now = self.now;
        for number in self.pending() {
            self.update(number, |fire| fire.finish(Err(Error::new(ErrorCode::Cancelled, "the job was stopped")), now));
            self.close(number);
        }
    }

    /// Changes an open fire, and counts its outcome if it now has one. The fire stays open until [`close`](Self::close).
    pub fn update(&mut self, number: u64, change: impl FnOnce(&mut FireState<D>)) {
        let Some(fire) = self.job.open.iter_mut().find(|fire| fire.number == number) else { return };
        let before = fire.record.status;
        change(fire);
        let after = fire.record.status;
        self.changes.touched.insert(number);
        if after.is_finished() && !before.is_finished() {
            self.job.counters.add(&fire.record);
        }
        let has_ended_wait = before == FireStatus::Waiting && after == FireStatus::Running;
        if after != before && !has_ended_wait {
            self.changes.news.push(fire.clone());
        }
    }

    /// Moves an open fire into the history, if it has its outcome.
    pub fn close(&mut self, number: u64) {
        let is_meant = |fire: &FireState<D>| fire.number == number && fire.record.status.is_finished();
        if let Some(fire) = take(&mut self.job.open, is_meant) {
            self.push_past(fire);
        }
    }

    /// Hands the ticker an older fire of the history, so that [`reopen`](Self::reopen) can find it.
    pub fn load_past(&mut self, fire: FireState<D>) {
        self.job.past.insert(0, fire);
    }

    /// Has a fire follow its run, which someone has resumed, and gives the fire's new number. The fire becomes the
    /// job's latest record, so followers get it as news, and a worker that has the old number can write nothing.
    pub fn reopen(&mut self, fire_id: &str) -> Option<u64> {
        let is_meant = |fire: &FireState<D>| fire.record.fire_id == fire_id && fire.record.can_reopen();
        let FireState { number, mut record, .. } = take(&mut self.job.open, is_meant).or_else(|| {
            let closed = take(&mut self.job.past, is_meant)?;
            self.job.history_len = self.job.history_len.saturating_sub(1);
            Some(closed)
        })?;
        self.changes.touched.insert(number);
        if record.status.is_finished() {
            self.job.counters.subtract(&record);
        }
        record.reopen();
        let fire = self.numbered(record);
        self.job.open.push(fire);
        Some(self.job.records)
    }

    /// How many fires a new one would overlap.
    fn overlapped(&self) -> u32 {
        let count = self.job.open.iter().filter(|fire| fire.is_overlapped_at(self.now)).count();
        u32::try_from(count).unwrap_or(u32::MAX)
    }

    fn pending(&self) -> Vec<u64> {
        let pending = self.job.open.iter().filter(|fire| fire.record.status == FireStatus::Pending);
        pending.map(|fire| fire.number).collect()
    }

    fn record_of(&self, decision: SlotDecision) -> RunRecord {
        match decision {
            SlotDecision::Fire { scheduled_at, jitter_offset, .. } => {
                RunRecord::pending(&self.job.name, scheduled_at, jitter_offset)
            }
            SlotDecision::Skip { scheduled_at, skipped } => {
                RunRecord::of_skip(&self.job.name, scheduled_at, skipped, self.now)
            }
        }
    }

    /// Carries out a decision of the schedule, and gives its record.
    fn enter(&mut self, decision: SlotDecision) -> RunRecord {
        self.add(decision, self.record_of(decision))
    }

    fn add(&mut self, decision: SlotDecision, record: RunRecord) -> RunRecord {
        match decision {
            SlotDecision::Skip { .. } => self.add_skip(record.clone()),
            SlotDecision::Fire { replaces, .. } => {
                if replaces {
                    self.replace_all();
                }
                let fire = self.numbered(record.clone());
                self.job.open.push(fire);
            }
        }
        record
    }

    /// A skip joins the latest record if that was skipped for the same reason. Otherwise the skips behind one long
    /// fire would fill the history.
    fn add_skip(&mut self, record: RunRecord) {
        self.job.counters.add(&record);
        if let Some(latest) = self.job.past.iter_mut().rfind(|fire| fire.number == self.job.records)
            && latest.record.join(&record)
        {
            self.changes.touched.insert(latest.number);
            self.changes.news.push(FireState { record, ..latest.clone() });
        } else {
            let fire = self.numbered(record);
            self.changes.news.push(fire.clone());
            self.push_past(fire);
        }
    }

    /// Makes way for a new fire: pending fires end here, and those in progress are left for the driver to cancel.
    fn replace_all(&mut self) {
        let now = self.now;
        for number in self.pending() {
            self.update(number, |fire| fire.end_as_replaced(now));
            self.close(number);
        }
        for fire in self.job.open.iter_mut().filter(|fire| fire.is_in_progress()) {
            fire.is_replaced = true;
            self.changes.touched.insert(fire.number);
            if !self.changes.replaced.contains(&fire.record.fire_id) {
                self.changes.replaced.push(fire.record.fire_id.clone());
            }
        }
    }

    /// Makes a record the job's latest.
    fn numbered(&mut self, record: RunRecord) -> FireState<D> {
        self.job.records += 1;
        self.changes.touched.insert(self.job.records);
        FireState { number: self.job.records, record, retry_until: None, is_replaced: false, driver: D::default() }
    }

    fn push_past(&mut self, fire: FireState<D>) {
        self.changes.touched.insert(fire.number);
        self.job.history_len += 1;
        self.job.past.push(fire);
    }
}

fn take<T>(items: &mut Vec<T>, is_meant: impl Fn(&T) -> bool) -> Option<T> {
    items.iter().position(is_meant).map(|index| items.remove(index))
}
