use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use futures_util::{Stream, StreamExt};
use tokio::sync::mpsc;
use tokio_util::sync::DropGuard;

use super::Run;
use crate::error::{Error, Result};
use crate::run::AgentEvent;

/// A run's events. It ends with `Done`, `Suspended` or an error.
///
/// The run begins at the first poll and then goes on in a task of its own, so a slow reader trips no time-out and holds
/// up no tool. Dropping the stream cancels the run.
#[must_use = "a stream does nothing until it is polled"]
pub struct AgentStream {
    run_id: String,
    unstarted: Option<BoxFuture<'static, ()>>,
    /// Holds at most the run's own output, which the transcript does anyway.
    events: mpsc::UnboundedReceiver<AgentEvent>,
    is_over: bool,
    _cancel_on_drop: DropGuard,
}

impl Run {
    /// Runs, and gives every event on the way.
    pub fn stream(self) -> AgentStream {
        let (sender, events) = mpsc::unbounded_channel();
        let on_the_way = sender.clone();
        let run = self.with_deltas().on_event(move |event| {
            if !event.is_last() {
                let _ = on_the_way.send(event.clone());
            }
        });
        let (run_id, token) = (run.run_id().to_owned(), run.linked_token());
        let running = run.launch(token.clone());
        // From the outcome, as a run that was over already, or could not begin, announces nothing.
        let unstarted = Box::pin(async move { drop(sender.send(AgentEvent::ending(running.await))) });
        AgentStream { run_id, unstarted: Some(unstarted), events, is_over: false, _cancel_on_drop: token.drop_guard() }
    }
}

impl AgentStream {
    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.run_id
    }

    /// The next event, without importing `StreamExt`. No event is lost if this future is dropped.
    #[expect(clippy::should_implement_trait, reason = "it is `StreamExt::next`")]
    pub fn next(&mut self) -> impl Future<Output = Option<Result<AgentEvent>>> + Send + Unpin {
        StreamExt::next(self)
    }
}

impl Stream for AgentStream {
    type Item = Result<AgentEvent>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(run) = self.unstarted.take() {
            tokio::spawn(run);
        }
        if self.is_over {
            return Poll::Ready(None);
        }
        // The channel closes early only if the runtime drops the run's task.
        let event =
            ready!(self.events.poll_recv(context)).unwrap_or_else(|| AgentEvent::Failed { error: Error::cancelled() });
        self.is_over = event.is_last();
        Poll::Ready(Some(match event {
            AgentEvent::Failed { error } => Err(error),
            event => Ok(event),
        }))
    }
}

impl std::fmt::Debug for AgentStream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AgentStream").field("run_id", &self.run_id).finish_non_exhaustive()
    }
}
