//! One turn's stream. The run goes on in a task, and the stream follows it like any other browser.

use axum::response::sse::Event;
use futures_util::{Stream, StreamExt, stream};
use serde_json::Value;
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

use super::Chat;
use super::chunks::{Ending, Writer};
use crate::agent::{Outcome, Run};
use crate::error::{Error, Result};
use crate::web::run::{Follower, Item, Kind};

pub(super) struct Turn {
    follower: Follower,
    writer: Writer,
    whole_steps: bool,
    state: State,
    _cancel_on_disconnect: Option<DropGuard>,
}

enum State {
    /// This request runs the turn. A failure in the journal may be that of an earlier try, so only the task can end it.
    Running(JoinHandle<Result<Outcome>>),
    /// Another request or process does.
    Watching,
    /// The journal has been read to its end, and the browser has yet to get all of it.
    Draining(Ending),
    Ended,
}

impl Turn {
    pub(super) fn begin(chat: &Chat, run_id: &str, follower: Follower, run: Option<Run>, details: bool) -> Self {
        let token = tokio_util::sync::CancellationToken::new();
        let state = run.map_or(State::Watching, |run| {
            let run = run.with_deltas().allow_restarts().cancellation_token(token.clone());
            State::Running(tokio::spawn(run.outcome()))
        });
        let _cancel_on_disconnect = (!chat.outlives_browser).then(|| token.drop_guard());
        Self {
            follower,
            writer: Writer::new(run_id, details),
            whole_steps: chat.whole_steps,
            state,
            _cancel_on_disconnect,
        }
    }

    pub(super) fn into_stream(self) -> impl Stream<Item = Result<Event, axum::Error>> {
        let chunks = stream::unfold(self, |mut turn| async { Some((turn.next().await?, turn)) });
        chunks.map(|chunk| Event::default().json_data(chunk)).chain(stream::iter([Ok(Event::default().data("[DONE]"))]))
    }

    async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(chunk) = self.writer.chunks.pop_front() {
                return Some(chunk);
            }
            if matches!(self.state, State::Ended) {
                return None;
            }
            match self.follower.next() {
                Some(item) if self.whole_steps && !matches!(item, Item::Committed(..)) => {}
                Some(item) => self.writer.write(item),
                None => self.wait().await,
            }
        }
    }

    async fn wait(&mut self) {
        match &mut self.state {
            State::Running(task) => tokio::select! {
                () = self.follower.changed() => {}
                joined = task => {
                    let outcome = joined.unwrap_or_else(|lost| Err(Error::cancelled().with_source(lost)));
                    self.state = State::Draining(match self.follower.refresh().await.and(outcome) {
                        Ok(Outcome::Finished(_)) => Ending::Answered,
                        Ok(Outcome::Suspended(_)) => Ending::Waiting,
                        Err(error) => Ending::Failed(error),
                    });
                }
            },
            State::Watching => match rest(&self.follower) {
                Some(ending) => self.state = State::Draining(ending),
                None => self.follower.changed().await,
            },
            State::Draining(ending) => {
                self.writer.end(ending);
                self.state = State::Ended;
            }
            State::Ended => {}
        }
    }
}

/// How the journal ends, if the run is over or waits for a person.
fn rest(follower: &Follower) -> Option<Ending> {
    let story = follower.story();
    let last = story.events.last()?;
    match last.kind {
        Kind::Succeeded { .. } => Some(Ending::Answered),
        Kind::Waiting { .. } => Some(Ending::Waiting),
        _ => story.is_over.then(|| Ending::Failed(last.error.clone().unwrap_or_else(Error::cancelled))),
    }
}
