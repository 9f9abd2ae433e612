use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Sleep;

use super::partial::PartialJson;
use super::{CheckedReply, ObjectCall, ObjectResponse};
use crate::call::{ChatRequest, ChatResponse, StreamEvent};
use crate::client::{ChatStream, Client};
use crate::error::{Error, Result};

/// Often enough for a live screen.
const BETWEEN_PARTIALS: Duration = Duration::from_millis(50);

impl Client {
    /// Streams an answer of type `T` as it grows, and ends as [`generate_object`](Self::generate_object) does.
    pub async fn stream_object<T>(&self, mut request: ChatRequest) -> Result<ObjectStream<T>>
    where
        T: DeserializeOwned + JsonSchema + 'static,
    {
        // Each partial value replaces the last, so starting over cannot double anything.
        request.control.restarts = true;
        let call = ObjectCall::start::<T>(self, request)?;
        let reply = self.stream_until(call.request.clone(), Some(call.deadline)).await?;
        Ok(ObjectStream { reply, call, reader: PartialJson::default(), rest: None, answer: PhantomData })
    }
}

/// One event of an [`ObjectStream`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ObjectEvent<T> {
    /// The answer so far, unchecked and for show. It replaces the one before. Drop it before taking the next event,
    /// and that one is built without a copy.
    Partial {
        /// An object or an array, in which the last string may be unfinished.
        value: Arc<Value>,
    },
    /// The answer starts over, after a failed attempt or for a repair.
    Restarted {
        /// What was wrong.
        error: Error,
    },
    /// The answer is whole and fits its schema. Always the last event.
    Done {
        /// The answer.
        object: T,
        /// The reply that held it.
        response: Box<ChatResponse>,
    },
}

/// A typed answer as it grows: the first partial value at once, then one about every 50 ms while there is something
/// new. It ends with [`ObjectEvent::Done`] or an error.
#[must_use = "the answer is read only as the stream is polled"]
pub struct ObjectStream<T> {
    reply: ChatStream,
    call: ObjectCall,
    reader: PartialJson,
    /// Runs after each partial value.
    rest: Option<Pin<Box<Sleep>>>,
    answer: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> ObjectStream<T> {
    /// The next event, without importing `StreamExt`. No event is lost if this future is dropped.
    #[expect(clippy::should_implement_trait, reason = "it is `StreamExt::next`")]
    pub fn next(&mut self) -> impl Future<Output = Option<Result<ObjectEvent<T>>>> + Send + Unpin {
        StreamExt::next(self)
    }

    fn partial(&mut self, cx: &mut Context<'_>) -> Option<ObjectEvent<T>> {
        self.rest = None;
        let value = self.reader.snapshot()?;
        // A timer runs only once it has been polled.
        let _ = self.rest.insert(Box::pin(tokio::time::sleep(BETWEEN_PARTIALS))).as_mut().poll(cx);
        Some(ObjectEvent::Partial { value })
    }

    fn conclude(&mut self, reply: Result<ChatResponse>) -> Result<ObjectEvent<T>> {
        match self.call.check(reply)? {
            CheckedReply::Fits(ObjectResponse { object, response }) => {
                Ok(ObjectEvent::Done { object, response: Box::new(response) })
            }
            CheckedReply::SentBack(error) => {
                let ObjectCall { client, request, deadline, .. } = &self.call;
                self.reply = ChatStream::unopened(client, request.clone(), *deadline);
                Ok(self.restart(error))
            }
        }
    }

    fn restart(&mut self, error: Error) -> ObjectEvent<T> {
        (self.reader, self.rest) = (PartialJson::default(), None);
        ObjectEvent::Restarted { error }
    }
}

impl<T: DeserializeOwned> Stream for ObjectStream<T> {
    type Item = Result<ObjectEvent<T>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            let Poll::Ready(event) = self.reply.poll_next_unpin(cx) else {
                if let Some(rest) = &mut self.rest {
                    ready!(rest.as_mut().poll(cx));
                }
                return self.partial(cx).map_or(Poll::Pending, |partial| Poll::Ready(Some(Ok(partial))));
            };
            let event = match event {
                Some(Ok(StreamEvent::TextDelta { text })) => {
                    self.reader.push(&text);
                    let rested = self.rest.as_ref().is_none_or(|rest| rest.is_elapsed());
                    let Some(partial) = rested.then(|| self.partial(cx)).flatten() else { continue };
                    Ok(partial)
                }
                Some(Ok(StreamEvent::Restarted { error })) => Ok(self.restart(error)),
                Some(Ok(StreamEvent::Done { response })) => self.conclude(Ok(*response)),
                Some(Ok(_)) => continue,
                Some(Err(error)) => self.conclude(Err(error)),
                None => return Poll::Ready(None),
            };
            return Poll::Ready(Some(event));
        }
    }
}

impl<T> fmt::Debug for ObjectStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ObjectStream").field("reply", &self.reply).finish_non_exhaustive()
    }
}
