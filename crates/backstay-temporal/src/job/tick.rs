//! Brings a job's ledger up to date. It does no I/O, and the library's schedule functions make every decision.

use std::time::Duration;

use backstay::schedule::driver::{Admission, Lifecycle, count};
use backstay::schedule::{FireStatus, RunRecord, SkipReason, SlotDecision};
use backstay::store::StoredStatus;
use backstay::{Error, ErrorCode, Retry};
use jiff::Timestamp;

use super::ledger::{Fire, Ledger};
use super::protocol::{Command, Order};
use crate::objects::Key;
use crate::run::Report;

/// A run tells its job of every change, unless it was terminated. This is how soon that is noticed.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

/// How a fire's run stands.
pub(super) struct Sighting {
    pub(super) report: Report,
    pub(super) key: Option<Key>,
    /// Whether the next fire will still cut a retry off.
    pub(super) is_bounded: bool,
}

pub(super) struct Ticker<'a> {
    ledger: &'a mut Ledger,
    retry: &'a Retry,
    now: Timestamp,
    pub(super) orders: Vec<Order>,
    /// Each fire that has started, begun to wait or got its outcome.
    pub(super) news: Vec<Fire>,
}

impl<'a> Ticker<'a> {
    pub(super) fn new(ledger: &'a mut Ledger, retry: &'a Retry, now: Timestamp) -> Self {
        Self { ledger, retry, now, orders: Vec::new(), news: Vec::new() }
    }

    /// Takes a sighting for each open fire, in order; `None` for one that has no run.
    pub(super) fn follow(&mut self, sightings: Vec<Option<Sighting>>) {
        for (mut fire, sighting) in std::mem::take(&mut self.ledger.open).into_iter().zip(sightings) {
            match self.progress(&mut fire, sighting) {
                Some(outcome) => self.settle(fire, outcome),
                None => self.ledger.open.push(fire),
            }
        }
    }

    pub(super) fn obey(&mut self, command: Command) -> Option<RunRecord> {
        let (ledger, now) = (&mut *self.ledger, self.now);
        let decision = match command {
            Command::Define(schedule) => {
                let old = std::mem::replace(&mut ledger.schedule, *schedule);
                ledger.schedule.take_over(&old, &mut ledger.cursor, now)
            }
            Command::Pause => {
                ledger.paused = true;
                None
            }
            Command::Resume if std::mem::take(&mut ledger.paused) => {
                ledger.schedule.skip_due(&mut ledger.cursor, now, SkipReason::Paused)
            }
            Command::Resume | Command::Follow(..) => None,
            Command::Trigger => {
                let admission = Admission::of(self.ledger.schedule.overlap, self.unfinished());
                self.ledger.triggers += 1;
                let (name, number) = (&self.ledger.name, self.ledger.triggers);
                let record = RunRecord::manual(name, number, now, admission != Admission::Skip);
                return Some(self.add(record, admission == Admission::Replace));
            }
        };
        decision.map(|decision| self.decided(decision))
    }

    /// Decides the slots that are due, and starts the fires whose turn it is.
    pub(super) fn advance(&mut self) {
        if !self.ledger.paused {
            let unfinished = self.unfinished();
            for decision in self.ledger.schedule.advance(&mut self.ledger.cursor, self.now, unfinished) {
                self.decided(decision);
            }
        }
        let (due, turns) = (self.ledger.due(), self.ledger.schedule.overlap.concurrency() as usize);
        // Those in progress are the first.
        for fire in self.ledger.open.iter_mut().take(turns).filter(|fire| fire.record.status == FireStatus::Pending) {
            (fire.record.status, fire.record.attempt, fire.record.fired_at) = (FireStatus::Running, 1, Some(self.now));
            fire.retry_until = due;
            self.ledger.counters.fired += 1;
            self.orders.push(Order::Launch(fire.record.fire_id.clone()));
            self.news.push(fire.clone());
        }
    }

    /// When the job next needs a tick, if nothing asks for one.
    pub(super) fn wake(&self) -> Option<Timestamp> {
        let look = self.ledger.open.first().and_then(|_| self.now.checked_add(LONGEST_SILENCE).ok());
        self.ledger.open.iter().filter_map(|fire| fire.record.retry_at).chain(self.ledger.due()).chain(look).min()
    }

    /// Gives the fire's outcome, if it has one now.
    fn progress(&mut self, fire: &mut Fire, sighting: Option<Sighting>) -> Option<Result<(), Error>> {
        if fire.record.status == FireStatus::Pending {
            return None;
        }
        if let Some(retry_at) = fire.record.retry_at {
            return if retry_at <= self.now { self.retry(fire).err().map(Err) } else { None };
        }
        let Some(Sighting { report, key, is_bounded }) = sighting else {
            return Some(Err(Error::new(ErrorCode::Storage, "Temporal no longer has the fire's run")));
        };
        let (status, was_waiting) = (report.summary.status, fire.record.status == FireStatus::Waiting);
        if status != StoredStatus::Waiting && (was_waiting || (fire.record.attempt > 1 && !is_bounded)) {
            // After a wait for a person, nothing cuts this attempt off, and the next fire from now ends the retries.
            (fire.record.status, fire.retry_until) =
                (FireStatus::Running, self.ledger.due().filter(|&at| at > self.now));
        }
        if status != StoredStatus::Running {
            fire.record.usage = Some(report.summary.usage);
        }
        match (status, report.error) {
            (StoredStatus::Waiting, _) if !was_waiting => {
                fire.record.status = FireStatus::Waiting;
                self.news.push(fire.clone());
                None
            }
            (StoredStatus::Running | StoredStatus::Waiting, _) => None,
            (_, None) => {
                fire.report = key;
                Some(Ok(()))
            }
            (_, Some(error)) if fire.is_replaced => Some(Err(error)),
            (_, Some(error)) => fire.record.plan_retry(self.retry, error, fire.retry_until, self.now).err().map(Err),
        }
    }

    fn retry(&mut self, fire: &mut Fire) -> Result<(), Error> {
        fire.record.begin_retry(fire.retry_until, self.now)?;
        let (fire_id, attempt) = (fire.record.fire_id.clone(), fire.record.attempt);
        self.orders.push(Order::Retry { fire_id, attempt, until: fire.retry_until });
        Ok(())
    }

    fn unfinished(&self) -> u32 {
        let in_the_way = self.ledger.open.iter().filter(|fire| fire.record.is_in_the_way(fire.retry_until, self.now));
        u32::try_from(in_the_way.count()).unwrap_or(u32::MAX)
    }

    fn decided(&mut self, decision: SlotDecision) -> RunRecord {
        let replaces = matches!(decision, SlotDecision::Fire { replaces: true, .. });
        self.add(RunRecord::decided(&self.ledger.name, decision, self.now), replaces)
    }

    fn add(&mut self, record: RunRecord, replaces: bool) -> RunRecord {
        if replaces {
            self.replace_all();
        }
        let latest = self.ledger.past.last_mut().filter(|latest| latest.number == self.ledger.records);
        if let Some(latest) = latest
            && let Some(joined) = latest.record.clone().joined_with(&record)
        {
            // The callbacks and the counters get the addition by itself.
            self.news.push(Fire { record: record.clone(), ..latest.clone() });
            latest.record = joined;
            count(&mut self.ledger.counters, &record);
            return record;
        }
        let fire = self.ledger.number(record.clone());
        if record.status.is_finished() {
            self.close(fire)
        } else {
            self.ledger.open.push(fire)
        }
        record
    }

    /// A fire with no attempt in progress ends here. The others are asked to stop.
    fn replace_all(&mut self) {
        for mut fire in std::mem::take(&mut self.ledger.open) {
            if fire.record.status == FireStatus::Pending || fire.record.retry_at.is_some() {
                self.settle(fire, Err(Error::new(ErrorCode::Cancelled, "a later fire replaced it")));
            } else {
                fire.is_replaced = true;
                self.orders.push(Order::Cancel(fire.record.fire_id.clone()));
                self.ledger.open.push(fire);
            }
        }
    }

    fn settle(&mut self, mut fire: Fire, outcome: Result<(), Error>) {
        fire.record.finish(outcome.map(|()| None), self.now);
        self.close(fire);
    }

    fn close(&mut self, fire: Fire) {
        count(&mut self.ledger.counters, &fire.record);
        self.news.push(fire.clone());
        self.ledger.past.push(fire);
    }
}
