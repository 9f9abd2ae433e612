//! A schedule's slots.

use std::fmt;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::cron::Cron;
use super::time::{NANOSECOND, between, earlier, later};

/// Cron slots are counted one by one, so a long outage is counted only this far.
const MOST_COUNTED: u64 = 10_000;

/// The instants at which a job is scheduled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Trigger {
    /// Whenever the expression matches.
    Cron(Cron),
    /// At a fixed interval from the first slot, however long the runs take.
    Every(Duration),
    /// Once.
    At(Timestamp),
}

impl Trigger {
    /// The slot that follows `slot`.
    pub(super) fn after(&self, slot: Timestamp) -> Option<Timestamp> {
        let next = match self {
            Self::Cron(cron) => cron.next_after(slot),
            Self::Every(gap) => slot.checked_add(*gap).ok(),
            Self::At(at) => Some(*at),
        };
        next.filter(|&next| next > slot)
    }

    /// Of the slots from `first` on, the last that is not after `limit`.
    pub(super) fn last_by(&self, first: Timestamp, limit: Timestamp) -> Option<Timestamp> {
        if first > limit {
            return None;
        }
        if let Self::Every(gap) = self {
            let past_slot = between(first, limit).as_nanos().checked_rem(gap.as_nanos())?;
            return Some(earlier(limit, Duration::from_nanos_u128(past_slot)));
        }
        // Bisects with forward searches alone, so that the daylight-saving rules are those of the fires themselves.
        let mut found = first;
        let mut limit = limit;
        while self.after(found).is_some_and(|next| next <= limit) {
            let middle = later(found, between(found, limit) / 2);
            match self.after(middle).filter(|&next| next <= limit) {
                Some(next) => found = next,
                None => limit = middle,
            }
        }
        Some(found)
    }

    /// Of the slots from `first` on, the one before `slot`.
    pub(super) fn before(&self, first: Timestamp, slot: Timestamp) -> Option<Timestamp> {
        self.last_by(first, slot.checked_sub(NANOSECOND).ok()?)
    }

    /// The number of slots from `first` to `last`, and whether there are more than were counted.
    pub(super) fn count(&self, first: Timestamp, last: Timestamp) -> (u64, bool) {
        if let Self::Every(gap) = self {
            let gaps = between(first, last).as_nanos().checked_div(gap.as_nanos()).unwrap_or_default();
            return (u64::try_from(gaps + 1).unwrap_or(u64::MAX), false);
        }
        let mut slots = std::iter::successors(Some(first), |&slot| self.after(slot)).take_while(|&slot| slot <= last);
        let count = (1..=MOST_COUNTED).zip(&mut slots).last().map_or(0, |(count, _)| count);
        (count, slots.next().is_some())
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cron(cron) => cron.fmt(f),
            Self::Every(gap) => write!(f, "every {:#}", SignedDuration::try_from(*gap).unwrap_or(SignedDuration::MAX)),
            Self::At(at) => write!(f, "at {at}"),
        }
    }
}
