use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use backstay::CancellationToken;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use crate::fault::storage;

/// A cancellation reaches an activity in the answer to its heartbeat.
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(500);

/// Ties one activity's work to the server and to its worker.
pub(crate) struct Heartbeat<'a> {
    ctx: &'a ActivityContext,
    abort: &'a CancellationToken,
    /// Fires when the activity is cancelled, or has been given up for lost.
    pub(crate) token: CancellationToken,
    tries: AtomicU32,
}

impl<'a> Heartbeat<'a> {
    pub(crate) fn new(ctx: &'a ActivityContext, abort: &'a CancellationToken) -> Self {
        let tries = ctx.heartbeat_details().deserialize::<u32>().ok().flatten().unwrap_or_default();
        Self { ctx, abort, token: CancellationToken::new(), tries: tries.into() }
    }

    /// Does `work` with heartbeats. A worker that is aborted drops it as a crash would: that is no reason to cancel the run.
    pub(crate) async fn during<T>(&self, work: impl Future<Output = T>) -> Result<T, ActivityError> {
        let Self { ctx, token, tries, .. } = self;
        let _end_with_activity = token.clone().drop_guard();
        let beat = async {
            loop {
                tokio::select! {
                    () = ctx.cancelled(), if !token.is_cancelled() => token.cancel(),
                    () = tokio::time::sleep(HEARTBEAT) => drop(ctx.record_heartbeat(tries.load(Ordering::Relaxed)).await),
                }
            }
        };
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = self.abort.cancelled() => Err(storage("the worker has shut down").into()),
            never = beat => never,
        }
    }

    /// Counts a try at something that may take the worker down, and gives its number. Heartbeats carry the count from
    /// one attempt of the activity to the next.
    pub(crate) fn count_try(&self) -> u32 {
        self.tries.fetch_add(1, Ordering::Relaxed).saturating_add(1)
    }
}
