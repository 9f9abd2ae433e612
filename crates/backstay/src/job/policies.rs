//! What becomes of fires that are late or overlap, and their random delay.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::time::between;

/// What becomes of fires that were missed: by a stopped process, a suspended machine or a step of the clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Misfire {
    /// One run stands for all of them.
    #[default]
    Coalesce,
    /// None of them runs.
    Skip,
    /// The latest ones, up to this many, run in order.
    FireNow(u32),
}

/// What becomes of a fire that is due while another is pending, running or waiting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Overlap {
    /// It is skipped.
    #[default]
    Skip,
    /// It waits its turn, unless this many are waiting already.
    Queue(u32),
    /// The other is cancelled, and it starts once that has stopped.
    Replace,
    /// It runs alongside, unless this many are running already.
    Allow(u32),
}

/// An [`Overlap`] policy's verdict on a new fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Admission {
    /// It joins the job's fires, which start in order as [`Overlap::concurrency`] allows.
    Admit,
    /// Likewise, after every unfinished fire is cancelled.
    Replace,
    /// It does not run.
    Skip,
}

impl Admission {
    /// The verdict on a fire that is due while `unfinished` others are pending, running or waiting.
    pub(super) fn of(policy: Overlap, unfinished: u32) -> Self {
        match policy {
            _ if unfinished == 0 => Self::Admit,
            Overlap::Queue(most) if unfinished <= most => Self::Admit,
            Overlap::Allow(most) if unfinished < most => Self::Admit,
            Overlap::Replace => Self::Replace,
            _ => Self::Skip,
        }
    }
}

impl Overlap {
    /// The most fires that run, or wait for a person, at once.
    pub fn concurrency(self) -> u32 {
        if let Self::Allow(most) = self { most } else { 1 }
    }
}

/// A random delay for each fire, which spreads jobs that share a schedule. It never reaches the next slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Jitter {
    /// The shortest delay.
    pub min: Duration,
    /// The longest delay.
    pub max: Duration,
    /// Fixes each slot's delay. Without it each job has a random seed of its own.
    pub seed: Option<u64>,
}

impl Jitter {
    /// A delay from `min` to `max`.
    pub fn new(min: Duration, max: Duration) -> Self {
        Self { min, max, seed: None }
    }

    /// Gives a slot the same delay in every run of the program.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// A hash of the slot, so that every process and every replay finds the same delay without storing it.
    pub(super) fn offset(self, job_seed: u64, slot: Timestamp, next: Option<Timestamp>) -> Duration {
        let room = next.map_or(Duration::MAX, |next| between(slot, next).saturating_sub(Duration::from_millis(1)));
        let (min, max) = (self.min.min(room), self.max.min(room));
        let hash = xxh3_64_with_seed(&slot.as_microsecond().to_le_bytes(), self.seed.unwrap_or(job_seed));
        let millis = u128::from(hash) % (max.saturating_sub(min).as_millis() + 1);
        min.saturating_add(Duration::from_millis(u64::try_from(millis).unwrap_or_default()))
    }
}
