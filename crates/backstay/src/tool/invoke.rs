use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::Value;

use super::handler::Handler;
use super::{Reply, ToolContext, ToolError, Wired};
use crate::error::{Error, panic_text};

/// How long a stopped tool that watches its token may go on cleaning up.
const CLEAN_UP: Duration = Duration::from_secs(2);

/// One call of a tool's code, ready to run.
pub(crate) struct Invocation(Handler);

impl Invocation {
    pub(crate) fn of(tool: &Wired) -> Self {
        Self(Arc::clone(&tool.handler))
    }

    /// Runs it to its reply, its deadline or its cancellation. A panic is a reply too.
    pub(crate) async fn run(self, arguments: Value, context: &ToolContext) -> Reply {
        let handler = self.0;
        let site = context.site();
        if site.token.is_cancelled() {
            return Err(ToolError::definite(Error::cancelled()));
        }
        let given = context.clone();
        let mut call = Box::pin(AssertUnwindSafe(async move { handler(arguments, given).await }).catch_unwind());
        let stop = tokio::select! {
            biased;
            // Before the call, so that what a tool says as it gives up is not taken for its outcome.
            () = site.token.cancelled() => Error::cancelled(),
            reply = &mut call => {
                let panicked = |panic| ToolError::unknown_outcome(format!("it panicked: {}", panic_text(&panic)));
                return reply.unwrap_or_else(|panic| Err(panicked(panic)));
            }
            () = tokio::time::sleep_until(site.deadline.instant()) => {
                Error::timed_out(site.deadline.bound(), "the tool did not finish")
            }
        };
        site.token.cancel();
        if context.watches_token() {
            tokio::spawn(tokio::time::timeout(CLEAN_UP, call));
        }
        Err(ToolError::unanswered(stop))
    }
}
