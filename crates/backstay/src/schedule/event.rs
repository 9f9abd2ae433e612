//! What a scheduler tells its listeners.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use serde::Serialize;
use tokio::sync::broadcast::{Receiver, error::RecvError};

use crate::error::Error;
use crate::job::{FireStatus, RunRecord};

/// Something that happened to a job in this process. An event about a fire follows the commit of its record.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobEvent {
    /// A fire's first attempt starts.
    Fired(Arc<RunRecord>),
    /// A fire that a process released or died with goes on here.
    TakenOver(Arc<RunRecord>),
    /// An attempt failed, and the next starts at the record's `retry_at`.
    Retrying(Arc<RunRecord>),
    /// A fire waits for a person.
    Waiting(Arc<RunRecord>),
    /// A fire succeeded.
    Succeeded(Arc<RunRecord>),
    /// A fire's last attempt failed.
    Failed(Arc<RunRecord>),
    /// A fire was stopped or replaced.
    Cancelled(Arc<RunRecord>),
    /// Slots were skipped.
    Skipped(Arc<RunRecord>),
    /// The job was paused, from any process.
    Paused {
        /// Its name.
        job: String,
    },
    /// The job was resumed, from any process.
    Resumed {
        /// Its name.
        job: String,
    },
    /// The job was stopped, or its schedule is over.
    Ended {
        /// Its name.
        job: String,
    },
    /// The store could not be written. The job is held up, and the write is tried again.
    StoreFailed {
        /// Its name.
        job: String,
        /// Why.
        error: Error,
    },
    /// The reader fell behind. The history has what it missed.
    Lagged {
        /// How many events were dropped.
        missed: u64,
    },
}

impl JobEvent {
    /// The event for a record that has just reached its state.
    pub(super) fn of(record: Arc<RunRecord>) -> Self {
        match record.status {
            FireStatus::Running if record.retry_at.is_some() => Self::Retrying(record),
            FireStatus::Pending | FireStatus::Running => Self::Fired(record),
            FireStatus::Waiting => Self::Waiting(record),
            FireStatus::Succeeded => Self::Succeeded(record),
            FireStatus::Failed => Self::Failed(record),
            FireStatus::Cancelled => Self::Cancelled(record),
            FireStatus::SkippedMisfire | FireStatus::SkippedOverlap => Self::Skipped(record),
        }
    }

    /// The record, if the event is about a fire.
    pub fn record(&self) -> Option<&RunRecord> {
        use JobEvent::*;
        match self {
            Fired(it) | TakenOver(it) | Retrying(it) | Waiting(it) | Succeeded(it) | Failed(it) | Cancelled(it)
            | Skipped(it) => Some(it),
            _ => None,
        }
    }

    /// The job's name. `Lagged` has none.
    pub fn job(&self) -> Option<&str> {
        match self {
            Self::Paused { job } | Self::Resumed { job } | Self::Ended { job } | Self::StoreFailed { job, .. } => {
                Some(job)
            }
            _ => self.record().map(|record| record.job.as_str()),
        }
    }
}

/// A stream of [`JobEvent`]s. A slow reader holds no job up: it gets `Lagged`.
pub struct JobEvents(BoxStream<'static, JobEvent>);

impl JobEvents {
    /// With no receiver the stream is empty.
    pub(super) fn new(receiver: Option<Receiver<JobEvent>>, ends_with_job: bool) -> Self {
        let events = stream::unfold(receiver, move |receiver| async move {
            let mut receiver = receiver?;
            let event = match receiver.recv().await {
                Ok(event) => event,
                Err(RecvError::Lagged(missed)) => JobEvent::Lagged { missed },
                Err(RecvError::Closed) => return None,
            };
            let goes_on = !(ends_with_job && matches!(event, JobEvent::Ended { .. }));
            Some((event, goes_on.then_some(receiver)))
        });
        Self(events.fuse().boxed())
    }
}

impl Stream for JobEvents {
    type Item = JobEvent;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<JobEvent>> {
        self.0.poll_next_unpin(context)
    }
}

impl fmt::Debug for JobEvents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobEvents").finish_non_exhaustive()
    }
}
