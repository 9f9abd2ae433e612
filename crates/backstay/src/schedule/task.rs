//! What a worker asks of a job's work, whether that is an agent or a closure.

use futures_util::future::{BoxFuture, FutureExt, ready};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::agent::journal::ReleaseSignals;
use crate::error::Error;
use crate::job::AttemptReport;
use crate::model::EffectiveBound;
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
    /// Makes or continues an attempt, and ends promptly at the fire's deadline or token. If either has come already, it
    /// starts no work: it reports the outcome that the attempt had reached before, or else ends the attempt.
    fn attempt(&self, attempt: Attempt) -> BoxFuture<'_, Result<AttemptReport, Interrupted>>;

    /// The bound on one attempt.
    fn total(&self) -> EffectiveBound;

    /// What becomes of an attempt that another process left at an unknown point.
    fn takeover(&self) -> Takeover;

    /// Resolves when a fire that was waiting for a person may go on.
    fn decided<'a>(&'a self, _fire_id: &'a str) -> BoxFuture<'a, ()> {
        ready(()).boxed()
    }

    /// Cancels the fire's run, if it has one, while no attempt is in progress here.
    fn cancel_run<'a>(&'a self, _fire_id: &'a str) -> BoxFuture<'a, ()> {
        ready(()).boxed()
    }
}

/// One call of a task.
pub(super) struct Attempt {
    pub(super) job: String,
    pub(super) fire: Fire,
    /// The fire has been worked on before, here or in another process.
    pub(super) continues: bool,
    /// The last attempt failed, and this one is to give its run another try.
    pub(super) retries: bool,
    /// Tells the work to stop and stay unfinished, for another process to continue. That is no cancellation.
    pub(super) release: ReleaseSignals,
}

/// An attempt stopped for a reason that is not the job's own, such as a failing store. It can be continued.
pub(super) struct Interrupted(pub(super) Error);

/// What becomes of an attempt that another process left at an unknown point.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Takeover {
    /// It goes on from its run's journal.
    Resume,
    /// It starts again, as it is idempotent.
    Repeat,
    /// Its fire fails, with an unknown outcome.
    Fail,
}
