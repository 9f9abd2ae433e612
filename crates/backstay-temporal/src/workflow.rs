//! What the workflows of runs and jobs share. Like them, it must do the same on every replay.

use std::task::Poll;
use std::time::Duration;

use futures_util::future::{LocalBoxFuture, poll_fn};
use jiff::Timestamp;
use serde::Serialize;
use temporalio_common::{MemoValues, RetryPolicy};
use temporalio_sdk::{ActivityCancellationType, ActivityOptions, CancellableFuture, ContinueAsNewOptions, MemoValue};
use temporalio_sdk::{TimerOptions, WaitConditionOptions, WorkflowCancellationToken, WorkflowContext, WorkflowResult};

/// The field of a workflow's memo in which clients find where it stands.
pub(crate) const MEMO: &str = "backstay";

/// A worker that takes a workflow over replays at most about this many events.
const LONGEST_HISTORY: u32 = 1000;

/// An activity enforces backstay's bounds itself, and one that is lost misses its heartbeats.
const UNBOUNDED: Duration = Duration::from_secs(365 * 24 * 3600);

/// For an activity that Temporal runs again whenever it is lost or cannot reach its objects. What goes wrong in a model
/// call or a tool is an activity's result and never its failure, so these retries add none to backstay's.
pub(crate) fn repeatable(takeover: Duration, summary: impl Into<String>) -> ActivityOptions {
    let retries = RetryPolicy::builder().initial_interval(Duration::from_millis(250)).maximum_interval(takeover);
    ActivityOptions::with_start_to_close_timeout(UNBOUNDED)
        .heartbeat_timeout(takeover)
        .retry_policy(retries.build())
        .cancellation_token(WorkflowCancellationToken::new())
        .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
        .summary(summary)
        .build()
}

pub(crate) fn now<W>(ctx: &WorkflowContext<W>) -> Timestamp {
    ctx.workflow_time().and_then(|time| time.try_into().ok()).unwrap_or_default()
}

pub(crate) fn has_long_history<W>(ctx: &WorkflowContext<W>) -> bool {
    ctx.history_length() > LONGEST_HISTORY || ctx.continue_as_new_suggested()
}

pub(crate) fn publish<W>(ctx: &WorkflowContext<W>, memo: impl Serialize + Send + Sync + 'static) -> WorkflowResult<()> {
    Ok(ctx.upsert_memo([(MEMO, Some(MemoValue::new(memo)))])?)
}

pub(crate) fn carrying(memo: impl Serialize + Send + Sync + 'static) -> ContinueAsNewOptions {
    let mut values = MemoValues::new();
    values.insert(MEMO, memo);
    ContinueAsNewOptions::builder().memo(values).build()
}

/// Resolves when `holds` does, even if the workflow has been cancelled.
pub(crate) async fn until<W>(ctx: &WorkflowContext<W>, holds: impl FnMut(&W) -> bool) {
    let detached = WaitConditionOptions::builder().cancellation_token(WorkflowCancellationToken::new()).build();
    drop(ctx.wait_condition_with_options(holds, detached).await);
}

/// `work`'s result, or `None` if `deadline` comes first.
pub(crate) async fn by<W, T>(
    ctx: &WorkflowContext<W>,
    deadline: Option<Timestamp>,
    work: impl Future<Output = T>,
) -> Option<T> {
    let Some(deadline) = deadline else { return Some(work.await) };
    let wait = Duration::try_from(now(ctx).duration_until(deadline)).unwrap_or_default().max(Duration::from_millis(1));
    let options = TimerOptions::builder(wait).cancellation_token(WorkflowCancellationToken::new()).build();
    let (mut timer, mut work) = (Box::pin(ctx.timer(options)), std::pin::pin!(work));
    poll_fn(|cx| match work.as_mut().poll(cx) {
        Poll::Ready(done) => {
            timer.cancel();
            Poll::Ready(Some(done))
        }
        Poll::Pending => timer.as_mut().poll(cx).map(|_| None),
    })
    .await
}

/// Takes out the first of `running` that is done. `FuturesUnordered` would go by wake-ups, whose order a replay changes.
pub(crate) async fn first_done<T>(running: &mut Vec<LocalBoxFuture<'_, T>>) -> T {
    poll_fn(|cx| {
        let done = running.iter_mut().enumerate().find_map(|(at, flight)| match flight.as_mut().poll(cx) {
            Poll::Ready(value) => Some((at, value)),
            Poll::Pending => None,
        });
        let Some((at, value)) = done else { return Poll::Pending };
        drop(running.remove(at));
        Poll::Ready(value)
    })
    .await
}
