use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use futures_util::stream::{FusedStream, Stream, StreamExt};

use super::Client;
use super::call::{Call, Next};
use super::generate::estimate_tokens;
use super::reading::Reading;
use crate::call::{ChatRequest, StreamEvent};
use crate::error::{Error, ErrorCode, Result};
use crate::policy::Deadline;

impl Client {
    /// Asks for a streamed reply, and resolves when a provider has begun one.
    ///
    /// A failure is retried unseen until the first output has been handed on. After that it ends the stream, unless the
    /// request [allows restarts](crate::call::ChatRequestBuilder::allow_restarts).
    pub async fn stream(&self, request: ChatRequest) -> Result<ChatStream> {
        self.stream_until(request, None).await
    }

    pub(super) fn stream_until(
        &self,
        request: ChatRequest,
        total: Option<Deadline>,
    ) -> BoxFuture<'_, Result<ChatStream>> {
        // Boxed, or the caller's future would keep room for the opening for as long as it reads the stream.
        Box::pin(async move {
            let call = Call::chat(self, &request, total)?;
            Ok(ChatStream(State::Open(open(call, request).await?)))
        })
    }
}

/// The events of a reply. It ends with [`StreamEvent::Done`] or an error, and dropping it closes the connection.
#[must_use = "the reply is read only as the stream is polled"]
pub struct ChatStream(State);

enum State {
    Open(Box<Open>),
    Opening(BoxFuture<'static, Result<Box<Open>>>),
    Closing(VecDeque<Result<StreamEvent>>),
}

struct Open {
    // First, so that the connection is closed before its slot is given to another call.
    reading: Reading,
    call: Option<Call>,
    /// Kept only while the reply may still start over.
    request: Option<Box<ChatRequest>>,
}

async fn open(mut call: Call, request: ChatRequest) -> Result<Box<Open>> {
    loop {
        call.admit(&|| estimate_tokens(&request)).await?;
        let (routed, attempt) = (call.routed(&request), call.attempt());
        let work = async { call.provider().stream(&routed, &attempt).await };
        match call.perform("the provider did not begin to answer", work).await {
            Ok(events) => {
                return Ok(Box::new(Open {
                    reading: Reading::new(&call, events),
                    call: Some(call),
                    request: Some(Box::new(request)),
                }));
            }
            Err(error) => call.recover(error, Next::AsClassified)?,
        };
    }
}

impl ChatStream {
    /// A stream that sends its request when it is first polled.
    pub(super) fn unopened(client: &Client, request: ChatRequest, total: Deadline) -> Self {
        let call = Call::chat(client, &request, Some(total));
        Self(State::Opening(Box::pin(async move { open(call?, request).await })))
    }

    /// The next event, without importing `StreamExt`. No event is lost if this future is dropped.
    #[expect(clippy::should_implement_trait, reason = "it is `StreamExt::next`")]
    pub fn next(&mut self) -> impl Future<Output = Option<Result<StreamEvent>>> + Send + Unpin {
        StreamExt::next(self)
    }
}

impl Open {
    /// What follows the end of an attempt, and the notice of a restart if the caller must have one.
    #[cold]
    fn conclude(&mut self, last: Result<StreamEvent>) -> (State, Option<StreamEvent>) {
        let Some(mut call) = self.call.take() else { return (State::Closing(VecDeque::new()), None) };
        let (error, next) = match last {
            Ok(StreamEvent::Done { mut response }) => match call.accept(&mut response, self.reading.redactor()) {
                Ok(()) => return (State::Closing(self.reading.last_events(response)), None),
                Err(rejection) => rejection,
            },
            Ok(_) => (Error::new(ErrorCode::StreamProtocol, "the stream ended out of turn"), Next::Stop),
            // A reply that broke off is as good a reason to start over as a broken connection.
            Err(error) if error.code == ErrorCode::StreamProtocol && self.reading.began => {
                (self.reading.explain(error), Next::AskAgain)
            }
            Err(error) => (self.reading.explain(error), Next::AsClassified),
        };
        let delivered = self.reading.delivered;
        let request = self.request.take().filter(|request| !delivered || request.control.restarts);
        match (call.recover(error, if request.is_some() { next } else { Next::Stop }), request) {
            (Ok(error), Some(request)) => {
                (State::Opening(Box::pin(open(call, *request))), delivered.then_some(StreamEvent::Restarted { error }))
            }
            (Ok(error) | Err(error), _) => (State::Closing([Err(error)].into()), None),
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if let Some(call) = &mut self.call {
            call.abandon(self.reading.usage_so_far());
        }
    }
}

impl Stream for ChatStream {
    type Item = Result<StreamEvent>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            match &mut self.0 {
                State::Open(open) => {
                    let Open { reading, call: Some(call), request } = &mut **open else { return Poll::Ready(None) };
                    let (state, notice) = match ready!(reading.poll_event(call, cx)) {
                        last @ (Ok(StreamEvent::Done { .. }) | Err(_)) => open.conclude(last),
                        event => {
                            request.take_if(|request| reading.delivered && !request.control.restarts);
                            return Poll::Ready(Some(event));
                        }
                    };
                    self.0 = state;
                    if notice.is_some() {
                        return Poll::Ready(notice.map(Ok));
                    }
                }
                State::Opening(opening) => {
                    self.0 = match ready!(opening.as_mut().poll(cx)) {
                        Ok(open) => State::Open(open),
                        Err(error) => State::Closing([Err(error)].into()),
                    }
                }
                State::Closing(events) => return Poll::Ready(events.pop_front()),
            }
        }
    }
}

impl FusedStream for ChatStream {
    fn is_terminated(&self) -> bool {
        matches!(&self.0, State::Closing(events) if events.is_empty())
    }
}

impl fmt::Debug for ChatStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChatStream").field("ended", &self.is_terminated()).finish_non_exhaustive()
    }
}
