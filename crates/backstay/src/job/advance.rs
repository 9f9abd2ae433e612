//! Moving through a schedule: which slots are due, and what becomes of each.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::policies::{Admission, Misfire};
use super::record::{SkipReason, Skipped};
use super::schedule::Schedule;
use super::time::{NANOSECOND, earlier, later};
use super::trigger::Trigger;

/// One call of `advance` takes at most this many slots that are on time, and leaves the rest due.
const MOST_ON_TIME: usize = 1000;

/// How far a job has got in its [`Schedule`]. It only moves forward, so no slot is decided twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// The first slot that is undecided, whatever `end_at` and `max_runs` say.
    next: Option<Timestamp>,
    /// The last slot that was decided.
    last: Option<Timestamp>,
    runs: u64,
    seed: u32,
}

/// What is to become of a slot, or of several in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SlotDecision {
    /// The slot runs, after those before it, as [`Overlap::concurrency`](super::Overlap::concurrency) allows.
    Fire {
        /// The slot.
        scheduled_at: Timestamp,
        /// How long jitter delayed it.
        jitter_offset: Duration,
        /// Every unfinished fire is to be cancelled first.
        replaces: bool,
    },
    /// The slots do not run.
    Skip {
        /// The first of them.
        scheduled_at: Timestamp,
        /// How many they are, and why.
        skipped: Skipped,
    },
}

impl Schedule {
    /// The cursor of a job that is first registered at `now`. `seed` is for jitter that has none.
    ///
    /// An interval's first slot is one interval away, unless `start_at` fixes it. An `at` in the past is a late fire.
    pub fn start(&self, now: Timestamp, seed: u32) -> Cursor {
        let next = match (&self.trigger, self.start_at) {
            (Trigger::At(at), _) => Some(*at),
            (Trigger::Every(_), Some(start)) if start >= now => Some(start),
            (Trigger::Every(_), Some(start)) => self.trigger.last_by(start, now).and_then(|it| self.trigger.after(it)),
            (Trigger::Every(_), None) => {
                self.trigger.after(Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now))
            }
            (_, Some(start)) if start >= now => self.trigger.after(earlier(start, NANOSECOND)),
            _ => self.trigger.after(now),
        };
        Cursor { next, last: None, runs: 0, seed }
    }

    /// When the next fire is due, jitter included, or `None` if the schedule is over.
    pub fn next_due(&self, cursor: &Cursor) -> Option<Timestamp> {
        self.slot(cursor).map(|slot| self.due(cursor, slot))
    }

    /// When each coming fire is due, if none is skipped.
    pub fn upcoming(&self, cursor: &Cursor) -> impl Iterator<Item = Timestamp> + use<'_> {
        let mut cursor = *cursor;
        std::iter::from_fn(move || {
            let slot = self.slot(&cursor)?;
            self.fire(&mut cursor, slot, false);
            Some(self.due(&cursor, slot))
        })
    }

    /// Decides the slots that are due at `now`, while `unfinished` fires are pending, running or waiting, and moves
    /// the cursor past them. The work is bounded however long the job was down.
    pub fn advance(&self, cursor: &mut Cursor, now: Timestamp, mut unfinished: u32) -> Vec<SlotDecision> {
        let mut decisions = Vec::new();
        // Under `Misfire::FireNow`, the slots up to this one bypass the overlap policy.
        let mut replay_through = None;
        if let Some((first, last)) = self.due_by(cursor, earlier(earlier(now, self.misfire_grace), NANOSECOND)) {
            let latest = self.due_by(cursor, now).map_or(last, |(_, latest)| latest);
            let (kept, reason) = match self.misfire {
                // If a later slot is on time, it stands for the missed ones. Otherwise the last missed slot does.
                Misfire::Coalesce => (u32::from(latest == last), SkipReason::Coalesced),
                Misfire::Skip => (0, SkipReason::Misfire),
                Misfire::FireNow(limit) => (limit.saturating_sub(unfinished.saturating_sub(1)), SkipReason::Misfire),
            };
            if matches!(self.misfire, Misfire::FireNow(_)) && kept > 0 {
                replay_through = self.trigger.after(last).filter(|&on_time| on_time <= latest).or(Some(last));
            }
            let last_skipped = (0..kept).try_fold(last, |slot, _| self.trigger.before(first, slot));
            decisions.extend(last_skipped.map(|last| self.skip(cursor, first, last, reason)));
        }
        let mut on_time = 0;
        while let Some(slot) = self.slot(cursor).filter(|&slot| self.due(cursor, slot) <= now && on_time < MOST_ON_TIME)
        {
            let replayed = replay_through.is_some_and(|through| slot <= through);
            on_time += usize::from(!replayed);
            let admission = if replayed { Admission::Admit } else { Admission::of(self.overlap, unfinished) };
            decisions.push(match admission {
                Admission::Admit => {
                    unfinished = unfinished.saturating_add(1);
                    self.fire(cursor, slot, false)
                }
                Admission::Replace => {
                    unfinished = 1;
                    self.fire(cursor, slot, true)
                }
                // Nothing finishes during this call, so every other slot that is due would be skipped too.
                Admission::Skip => {
                    let last = self.due_by(cursor, now).map_or(slot, |(_, last)| last);
                    self.skip(cursor, slot, last, SkipReason::Overlap)
                }
            });
        }
        decisions
    }

    /// Skips the slots that are due at `now`, as when a paused job is resumed.
    pub fn skip_due(&self, cursor: &mut Cursor, now: Timestamp, reason: SkipReason) -> Option<SlotDecision> {
        let (first, last) = self.due_by(cursor, now)?;
        Some(self.skip(cursor, first, last, reason))
    }

    /// Moves a cursor from the `old` schedule to this one. It keeps its place if the slots are the same. Otherwise this
    /// schedule applies from `now`, and what the old one had left undecided is skipped.
    pub fn take_over(&self, old: &Self, cursor: &mut Cursor, now: Timestamp) -> Option<SlotDecision> {
        let same_slots = self.trigger == old.trigger && self.start_at == old.start_at;
        let reopened = old.slot(cursor).is_none() && self.slot(cursor).is_some();
        if same_slots && !reopened {
            return None;
        }
        let skipped = old.skip_due(cursor, now, SkipReason::Redefined);
        // The clock may have stepped back behind a slot that has fired.
        let from = cursor.last.map_or(now, |last| later(last, NANOSECOND).max(now));
        cursor.next = self.start(from, cursor.seed).next.filter(|&next| Some(next) != cursor.last);
        skipped
    }

    fn slot(&self, cursor: &Cursor) -> Option<Timestamp> {
        let runs_left = self.max_runs.is_none_or(|most| cursor.runs < most);
        cursor.next.filter(|&slot| runs_left && self.end_at.is_none_or(|end| slot <= end))
    }

    fn jitter_offset(&self, cursor: &Cursor, slot: Timestamp) -> Duration {
        self.jitter.map_or(Duration::ZERO, |jitter| jitter.offset(cursor.seed.into(), slot, self.trigger.after(slot)))
    }

    fn due(&self, cursor: &Cursor, slot: Timestamp) -> Timestamp {
        later(slot, self.jitter_offset(cursor, slot))
    }

    /// The first and last undecided slots that are due by `limit`.
    fn due_by(&self, cursor: &Cursor, limit: Timestamp) -> Option<(Timestamp, Timestamp)> {
        let first = self.slot(cursor)?;
        let last = self.trigger.last_by(first, self.end_at.map_or(limit, |end| end.min(limit)))?;
        // Jitter ends before the next slot, so only the last one can still be delayed.
        let last = if self.due(cursor, last) <= limit { last } else { self.trigger.before(first, last)? };
        Some((first, last))
    }

    fn pass(&self, cursor: &mut Cursor, slot: Timestamp) {
        cursor.next = self.trigger.after(slot);
        cursor.last = cursor.last.max(Some(slot));
    }

    fn fire(&self, cursor: &mut Cursor, slot: Timestamp, replaces: bool) -> SlotDecision {
        self.pass(cursor, slot);
        cursor.runs = cursor.runs.saturating_add(1);
        SlotDecision::Fire { scheduled_at: slot, jitter_offset: self.jitter_offset(cursor, slot), replaces }
    }

    fn skip(&self, cursor: &mut Cursor, first: Timestamp, through: Timestamp, reason: SkipReason) -> SlotDecision {
        self.pass(cursor, through);
        let (count, more) = self.trigger.count(first, through);
        SlotDecision::Skip { scheduled_at: first, skipped: Skipped { reason, count, more, through } }
    }
}
