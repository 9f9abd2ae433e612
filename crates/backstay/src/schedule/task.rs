use futures_util::future::{BoxFuture, FutureExt, ready};
use jiff::Timestamp;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::model::{EffectiveBound, Usage};
use crate::policy::Deadline;

/// What a job's closure is told of the fire that it runs for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fire {
    /// The same for every attempt and in every process, so it serves as an idempotency key.
    pub id: String,
    /// The slot, without jitter.
    pub scheduled_at: Timestamp,
    /// The attempt, counted from 1.
    pub attempt: u32,
    /// When the attempt is cut off.
    pub deadline: Deadline,
    /// Fires when the attempt is cancelled or cut off, just before its future is dropped.
    pub token: CancellationToken,
}

/// The work of a job: an agent or a closure.
pub(super) trait Task: Send + Sync {
    /// Makes or continues an attempt. It ends promptly at the fire's deadline or token. If either has come already,
    /// it starts no work, but gives the outcome that an earlier entry reached, or else ends what that left.
    fn attempt(&self, attempt: Attempt) -> BoxFuture<'_, Attempted>;

    /// The bound on one attempt.
    fn total(&self) -> EffectiveBound;

    /// Whether an attempt that was interrupted at an unknown point may be entered again.
    fn is_resumable(&self) -> bool;

    /// Resolves when a fire that was waiting for a person may go on.
    fn decided<'a>(&'a self, _fire_id: &'a str) -> BoxFuture<'a, ()> {
        ready(()).boxed()
    }

    /// Ends what is left of a fire that is cancelled while no attempt is in progress here.
    fn discard<'a>(&'a self, _fire_id: &'a str) -> BoxFuture<'a, ()> {
        ready(()).boxed()
    }
}

/// One entry into a task.
pub(super) struct Attempt {
    pub(super) fire: Fire,
    /// The fire has been worked on before, here or elsewhere.
    pub(super) continues: bool,
    /// The attempt follows one that failed, and may still do better.
    pub(super) retries: bool,
    /// Asks it to stop where it can be continued.
    pub(super) release: CancellationToken,
    /// Fires before its future is dropped unfinished: what follows is not a cancellation to record.
    pub(super) halt: CancellationToken,
}

/// How an attempt came to rest.
pub(super) struct Attempted {
    pub(super) end: End,
    /// What the fire has spent over all its attempts.
    pub(super) usage: Option<Usage>,
}

pub(super) enum End {
    Finished(Result<Option<Value>>),
    Waiting,
    /// It stopped for a reason that is not the job's own, such as a failing store, and can be continued.
    Interrupted(Error),
}
