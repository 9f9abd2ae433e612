use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Verdict;
use crate::error::{Error, ErrorCode};
use crate::model::{Usage, seconds};

/// The one record of a fire, with all its attempts, or of slots in a row that were skipped.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunRecord {
    /// The job's name.
    pub job: String,
    /// The job's name and the slot, such as `report@2027-06-01T07:00:00Z`. It is also the id of an agent's run.
    pub fire_id: String,
    /// The slot, without jitter; for a manual fire, when it was asked for.
    pub scheduled_at: Timestamp,
    /// When the first attempt started.
    pub fired_at: Option<Timestamp>,
    /// When the outcome was known.
    pub finished_at: Option<Timestamp>,
    /// How long jitter delayed the fire. It serialises as seconds.
    #[serde(with = "seconds")]
    pub jitter_offset: Duration,
    /// The latest attempt, counted from 1. It is 0 until the fire starts.
    pub attempt: u32,
    /// Where the fire stands.
    pub status: FireStatus,
    /// An agent's answer as a string, or what a closure returned.
    pub output: Option<Value>,
    /// What an agent spent, over all attempts.
    pub usage: Option<Usage>,
    /// Why the fire failed or was cancelled; while it is retried, why the last attempt failed.
    pub error: Option<Error>,
    /// When the next attempt starts, during a back-off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Timestamp>,
    /// Why the fire was skipped, and how many slots with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped: Option<Skipped>,
    /// Someone triggered it, outside the schedule.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub manual: bool,
}

/// Where a fire stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FireStatus {
    /// Due, and waiting for its turn or for a scheduler.
    Pending,
    /// In an attempt, or between two.
    Running,
    /// Its run waits for a person.
    Waiting,
    /// An attempt succeeded.
    Succeeded,
    /// The last attempt failed.
    Failed,
    /// Stopped or replaced.
    Cancelled,
    /// Its time passed while the job was down or paused.
    SkippedMisfire,
    /// Another fire was unfinished.
    SkippedOverlap,
}

/// Slots in a row that did not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skipped {
    /// Why.
    pub reason: SkipReason,
    /// How many.
    pub count: u64,
    /// There were more than `count`: cron slots are counted only up to 10,000.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub more: bool,
    /// The last of them.
    pub through: Timestamp,
}

/// Why a slot did not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkipReason {
    /// It was missed, and the misfire policy drops it.
    Misfire,
    /// It was missed, and a later fire stands for it.
    Coalesced,
    /// Another fire was unfinished.
    Overlap,
    /// The job was paused.
    Paused,
    /// It was missed, and the job now has other slots.
    Redefined,
}

impl RunRecord {
    /// The record of a decision made at `now`: pending, or skipped.
    pub fn new(job: &str, decision: Verdict, now: Timestamp) -> Self {
        let (scheduled_at, jitter_offset, skipped) = match decision {
            Verdict::Fire { scheduled_at, jitter_offset, .. } => (scheduled_at, jitter_offset, None),
            Verdict::Skip { scheduled_at, skipped } => (scheduled_at, Duration::ZERO, Some(skipped)),
        };
        Self {
            job: job.to_owned(),
            fire_id: format!("{job}@{scheduled_at}"),
            scheduled_at,
            fired_at: None,
            finished_at: skipped.map(|_| now),
            jitter_offset,
            attempt: 0,
            status: match skipped.map(|skipped| skipped.reason) {
                None => FireStatus::Pending,
                Some(SkipReason::Overlap) => FireStatus::SkippedOverlap,
                Some(_) => FireStatus::SkippedMisfire,
            },
            output: None,
            usage: None,
            error: None,
            retry_at: None,
            skipped,
            manual: false,
        }
    }

    /// The record of a fire that someone asked for at `now`: pending if `admitted`, else skipped as an overlap.
    /// `number` tells it from the job's other manual fires.
    pub fn manual(job: &str, number: u64, now: Timestamp, admitted: bool) -> Self {
        let skipped = Skipped { reason: SkipReason::Overlap, count: 1, more: false, through: now };
        let decision = match admitted {
            true => Verdict::Fire { scheduled_at: now, jitter_offset: Duration::ZERO, replaces: false },
            false => Verdict::Skip { scheduled_at: now, skipped },
        };
        Self { fire_id: format!("{job}@{now:.0}.manual-{number}"), manual: true, ..Self::new(job, decision, now) }
    }

    /// Enters the fire's outcome: succeeded, cancelled if the error says so, or else failed.
    pub fn finish(&mut self, outcome: Result<Option<Value>, Error>, now: Timestamp) {
        (self.status, self.output, self.error) = match outcome {
            Ok(output) => (FireStatus::Succeeded, output, None),
            Err(error) if error.code == ErrorCode::Cancelled => (FireStatus::Cancelled, None, Some(error)),
            Err(error) => (FireStatus::Failed, None, Some(error)),
        };
        (self.finished_at, self.retry_at) = (Some(now), None);
    }

    /// The slots that it skips, if any. Such a record grows while it is the job's latest.
    pub(crate) fn skipped_slots(&self) -> Option<Skipped> {
        self.skipped.filter(|_| !self.manual)
    }

    /// One record for this and the `next`, if both are of slots that were skipped for the same reason.
    pub(in crate::schedule) fn joined_with(self, next: &Self) -> Option<Self> {
        let (own, added) = (self.skipped_slots()?, next.skipped_slots()?);
        let skipped = Skipped { count: own.count.saturating_add(added.count), more: own.more || added.more, ..added };
        (own.reason == added.reason).then_some(Self { skipped: Some(skipped), finished_at: next.finished_at, ..self })
    }

    /// The output, if it is text.
    pub fn output_text(&self) -> Option<&str> {
        self.output.as_ref()?.as_str()
    }
}

impl FireStatus {
    /// Whether this is the fire's outcome.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running | Self::Waiting)
    }
}

/// The serialised name, such as `skipped_overlap`.
impl fmt::Display for FireStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The serialised name, such as `coalesced`.
impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
