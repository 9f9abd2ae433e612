//! One turn's stream. The run goes on in a task, and the stream follows it like any other browser.

use axum::response::sse::Event;
use futures_util::{Stream, StreamExt, stream};
use serde_json::Value;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Room;
use super::chunks::{StreamEnd, Writer};
use crate::agent::Run;
use crate::error::{Error, ErrorCode, Result};
use crate::run::{Outcome, WaitReason};
use crate::web::run::{Follower, Item, Kind};

pub(super) struct LiveTurn {
    follower: Follower,
    writer: Writer,
    whole_steps: bool,
    state: State,
    shutdown: CancellationToken,
    cancel_on_disconnect: Option<DropGuard>,
}

enum State {
    /// This request runs the turn. A failure in the journal may be that of an earlier try, so only the task can end it.
    Running(JoinHandle<Result<Outcome>>),
    /// Another request or process does.
    Watching,
    /// The journal has been read to its end, and the browser has yet to get all of it.
    Draining(StreamEnd),
    Ended,
}

impl LiveTurn {
    pub(super) fn begin(room: &Room<'_>, run_id: &str, follower: Follower, run: Option<Run>) -> Self {
        let token = CancellationToken::new();
        let state = run.map_or(State::Watching, |run| {
            let run = run.with_deltas().allow_restarts().cancellation_token(token.clone());
            State::Running(tokio::spawn(run.outcome()))
        });
        Self {
            follower,
            writer: Writer::new(run_id, room.grant.details),
            whole_steps: room.chat.whole_steps,
            state,
            shutdown: room.hub.until.clone(),
            cancel_on_disconnect: (!room.chat.outlives_browser).then(|| token.drop_guard()),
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
                None if let State::Draining(ending) = &self.state => {
                    self.writer.end(ending);
                    self.state = State::Ended;
                }
                // The SDK takes a stream that merely ends for a whole answer.
                None => match self.shutdown.clone().run_until_cancelled(self.wait()).await {
                    Some(ending) => ending.into_iter().for_each(|ending| self.state = State::Draining(ending)),
                    None => {
                        // The browser did not leave, so the turn gets the store's grace and is then released.
                        self.cancel_on_disconnect.take().map(DropGuard::disarm);
                        self.state = State::Draining(broken_off("the server is shutting down"));
                    }
                },
            }
        }
    }

    /// Waits until there may be more to send, or until the turn has ended.
    async fn wait(&mut self) -> Option<StreamEnd> {
        match &mut self.state {
            State::Running(task) => tokio::select! {
                () = self.follower.changed() => None,
                joined = task => {
                    let outcome = joined.unwrap_or_else(|lost| Err(Error::cancelled().with_source(lost)));
                    Some(match self.follower.refresh().await.and(outcome) {
                        Ok(Outcome::Finished(_)) => StreamEnd::Answered,
                        Ok(Outcome::Suspended(run)) => waiting(run.pending().iter().map(|call| call.reason)),
                        Err(error) => StreamEnd::Failed(error),
                    })
                }
            },
            State::Watching => {
                let ending = rest(&self.follower);
                if ending.is_none() {
                    self.follower.changed().await;
                }
                ending
            }
            State::Draining(_) | State::Ended => None,
        }
    }
}

/// With nothing for the user to approve, the turn waits for an operator and must not look finished.
fn waiting(mut reasons: impl Iterator<Item = WaitReason>) -> StreamEnd {
    match reasons.any(|reason| reason == WaitReason::Approval) {
        true => StreamEnd::Waiting,
        false => {
            StreamEnd::Failed(Error::new(ErrorCode::Waiting, "a call of this turn waits for an operator's decision"))
        }
    }
}

fn broken_off(why: &str) -> StreamEnd {
    StreamEnd::Failed(Error::new(ErrorCode::StreamProtocol, why))
}

/// How the journal ends, if nothing more is to come of the run for now.
fn rest(follower: &Follower) -> Option<StreamEnd> {
    let story = follower.story();
    let last = story.events.last()?;
    match last.kind {
        Kind::Succeeded { .. } => Some(StreamEnd::Answered),
        Kind::Waiting { ref pending, .. } => Some(waiting(pending.iter().map(|call| call.reason))),
        _ if story.is_unattended => Some(broken_off("no process is driving the turn")),
        _ => story.is_over.then(|| StreamEnd::Failed(last.error.clone().unwrap_or_else(Error::cancelled))),
    }
}
