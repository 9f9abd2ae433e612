//! When a job fires.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::policies::{Jitter, Misfire, Overlap};
use super::trigger::Trigger;
use crate::error::{Error, Result};
use crate::model::seconds;

/// When a job fires, and what becomes of fires that are late or overlap.
///
/// A driver keeps a [`Cursor`](super::Cursor), sleeps until [`next_due`](Self::next_due), and acts on what
/// [`advance`](Self::advance) says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schedule {
    /// The slots: the instants at which fires are scheduled.
    pub trigger: Trigger,
    /// No slot is earlier. An interval counts from it.
    pub start_at: Option<Timestamp>,
    /// No slot is later.
    pub end_at: Option<Timestamp>,
    /// The most scheduled fires that run. Skipped and manual fires do not count.
    pub max_runs: Option<u64>,
    /// A random delay for each fire.
    pub jitter: Option<Jitter>,
    /// What becomes of fires that are more than `misfire_grace` late.
    pub misfire: Misfire,
    /// How late a fire may be and still count as on time.
    #[serde(rename = "misfire_grace_secs", with = "seconds")]
    pub misfire_grace: Duration,
    /// What becomes of a fire that is due while another is unfinished.
    pub overlap: Overlap,
}

impl Schedule {
    /// A schedule with no limits or jitter, `Coalesce` after 30 s, and overlaps skipped.
    pub fn new(trigger: Trigger) -> Self {
        Self {
            trigger,
            start_at: None,
            end_at: None,
            max_runs: None,
            jitter: None,
            misfire: Misfire::default(),
            misfire_grace: Duration::from_secs(30),
            overlap: Overlap::default(),
        }
    }

    /// A setting that could not work is a `Configuration` error.
    pub fn validate(&self) -> Result<()> {
        const CENTURY: Duration = Duration::from_secs(36_525 * 24 * 3600);
        let within = |at| self.start_at.is_none_or(|start| start <= at) && self.end_at.is_none_or(|end| at <= end);
        let fault = match *self {
            Self { trigger: Trigger::Every(gap), .. } if !(Duration::from_millis(1)..=CENTURY).contains(&gap) => {
                "`every` takes an interval from 1 ms to 100 years"
            }
            Self { start_at: Some(start), end_at: Some(end), .. } if end < start => "end_at is before start_at",
            Self { trigger: Trigger::At(at), .. } if !within(at) => "`at` is outside start_at and end_at",
            Self { max_runs: Some(0), .. } => "max_runs is at least 1",
            Self { jitter: Some(Jitter { min, max, .. }), .. } if min > max => "jitter's min is above its max",
            Self { jitter: Some(Jitter { max, .. }), .. } if max > CENTURY => "jitter is at most 100 years",
            Self { misfire_grace, .. } if misfire_grace.is_zero() || misfire_grace > CENTURY => {
                "misfire_grace is above zero, since every fire is a little late, and at most 100 years"
            }
            Self { misfire: Misfire::FireNow(0 | 1001..), .. } => "the limit of FireNow is from 1 to 1,000",
            Self { overlap: Overlap::Queue(0 | 1001..) | Overlap::Allow(0 | 1001..), .. } => {
                "the limit of Queue or Allow is from 1 to 1,000"
            }
            _ => return Ok(()),
        };
        Err(Error::configuration(format!("schedule: {fault}")))
    }
}
