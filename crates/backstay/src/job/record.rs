//! What a job's history says of each fire.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Error;
use crate::model::{ToolResult, Usage, seconds};

/// The one record of a fire, with all its attempts, or of fires in a row that were skipped.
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
    /// The calls in an agent's run whose outcome is unknown: they may or may not have taken effect.
    #[serde(default)]
    pub unknown_outcomes: Vec<ToolResult>,
    /// When the next attempt starts, during a back-off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Timestamp>,
    /// Why the fire was skipped, and how many slots with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped: Option<Skipped>,
    /// Someone triggered it, outside the schedule.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub manual: bool,
    /// Someone resumed its run after that had failed or was cancelled. The fire has followed the run since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub resumed: bool,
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

/// Slots and manual fires in a row that did not run.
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
    /// The output, if it is text.
    pub fn output_text(&self) -> Option<&str> {
        self.output.as_ref()?.as_str()
    }

    pub(super) fn pending(job: &str, scheduled_at: Timestamp, jitter_offset: Duration) -> Self {
        Self {
            job: job.to_owned(),
            fire_id: format!("{job}@{scheduled_at}"),
            scheduled_at,
            fired_at: None,
            finished_at: None,
            jitter_offset,
            attempt: 0,
            status: FireStatus::Pending,
            output: None,
            usage: None,
            error: None,
            unknown_outcomes: Vec::new(),
            retry_at: None,
            skipped: None,
            manual: false,
            resumed: false,
        }
    }

    pub(super) fn of_skip(job: &str, first_slot: Timestamp, skipped: Skipped, now: Timestamp) -> Self {
        let status = match skipped.reason {
            SkipReason::Overlap => FireStatus::SkippedOverlap,
            _ => FireStatus::SkippedMisfire,
        };
        Self {
            status,
            skipped: Some(skipped),
            finished_at: Some(now),
            ..Self::pending(job, first_slot, Duration::ZERO)
        }
    }

    /// Adds the `next` record to this one if both were skipped for the same reason, and says whether it did.
    pub(super) fn join(&mut self, next: &Self) -> bool {
        let (Some(own), Some(added)) = (&mut self.skipped, next.skipped) else { return false };
        if own.reason != added.reason {
            return false;
        }
        own.count = own.count.saturating_add(added.count);
        own.more |= added.more;
        own.through = added.through;
        self.finished_at = next.finished_at;
        self.manual &= next.manual;
        true
    }

    /// Whether the fire has a run that a resume could give another outcome.
    pub(super) fn can_reopen(&self) -> bool {
        self.fired_at.is_some() && self.status != FireStatus::Succeeded
    }

    /// Someone has resumed the fire's run. The fire runs again, and ends as that run does, with no retry.
    pub(super) fn reopen(&mut self) {
        self.status = FireStatus::Running;
        self.resumed = true;
        self.finished_at = None;
        self.retry_at = None;
        self.error = None;
    }
}

impl FireStatus {
    /// Whether the fire is over, short of a resume.
    pub fn is_finished(self) -> bool {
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
