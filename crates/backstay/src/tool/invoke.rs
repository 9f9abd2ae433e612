use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::definition::Handler;
use super::handler::joined_reply;
use super::timer_waker::TimerWaker;
use super::{CallSite, LinkedTool, Reply, ToolContext, ToolError, panic_hook};
use crate::error::{Error, panic_text};

/// How long a stopped tool that watches its token may go on cleaning up.
const CLEAN_UP: Duration = Duration::from_secs(2);

/// A call that has not noticed its stop after this long is taken to be blocking its thread.
const TO_NOTICE: Duration = Duration::from_millis(500);

/// One call of a tool's code, ready to run.
pub(crate) struct Invocation(Handler);

impl Invocation {
    pub(crate) fn of(tool: &LinkedTool) -> Self {
        Self(Arc::clone(&tool.handler))
    }

    /// Runs it to its reply, its deadline or its cancellation. A panic is a reply too.
    pub(crate) async fn run(self, arguments: Value, context: &ToolContext) -> Reply {
        let call = self.run_in_this_task(arguments, context.clone());
        let runtime = Handle::current();
        if runtime.metrics().num_workers() == 1 {
            return call.await;
        }
        // Code that blocks holds up its task with that task's timer, so the call gets its own task and is timed from here.
        let waker = TimerWaker::of(runtime);
        let mut call = AbortOnDropHandle::new(tokio::spawn(call.in_current_span()));
        let overdue = async {
            // A quick call ends before this, and so sets no timer. Setting one can cost the waking of another thread.
            waker.next_wake().await;
            let stop = stopped(context.site()).await;
            tokio::time::sleep(TO_NOTICE).await;
            stop
        };
        let stop = tokio::select! {
            biased;
            joined = &mut call => return joined_reply(joined),
            stop = overdue => stop,
        };
        tracing::warn!("a stopped tool still holds its thread: use `execute_blocking` for code that blocks");
        context.site().token.cancel();
        // The task ends as any stopped call does, once its code yields.
        call.detach();
        Err(ToolError::unknown(stop))
    }

    async fn run_in_this_task(self, arguments: Value, context: ToolContext) -> Reply {
        let (handler, site) = (self.0, context.site());
        if site.token.is_cancelled() {
            return Err(ToolError::definite(Error::cancelled()));
        }
        if site.deadline.remaining().is_zero() {
            return Err(ToolError::definite(Error::timed_out(site.deadline.bound(), "the tool did not start")));
        }
        let given = context.clone();
        let call = panic_hook::redacting(&site.redactor, async move { handler(arguments, given).await });
        let mut call = Box::pin(AssertUnwindSafe(call).catch_unwind());
        let stop = tokio::select! {
            biased;
            // Before the call, so that what a tool says as it gives up is not taken for its outcome.
            () = site.token.cancelled() => Error::cancelled(),
            reply = &mut call => return reply.unwrap_or_else(|panic| Err(panicked(panic_text(&panic), site))),
            late = timed_out(site) => late,
        };
        site.token.cancel();
        if context.watches_token() {
            tokio::spawn(tokio::time::timeout(CLEAN_UP, call));
        }
        Err(ToolError::unknown(stop))
    }
}

async fn stopped(site: &CallSite) -> Error {
    site.token.run_until_cancelled(timed_out(site)).await.unwrap_or_else(Error::cancelled)
}

async fn timed_out(site: &CallSite) -> Error {
    tokio::time::sleep_until(site.deadline.instant()).await;
    Error::timed_out(site.deadline.bound(), "the tool did not finish")
}

fn panicked(message: &str, site: &CallSite) -> ToolError {
    let message = site.redactor.redact(message);
    tracing::error!(run_id = &*site.run_id, panic = &*message, "a tool panicked");
    ToolError::unknown_outcome(format!("it panicked: {message}"))
}
