use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::future::{BoxFuture, Fuse, FusedFuture};
use futures_util::stream::{BoxStream, FuturesUnordered};
use futures_util::{FutureExt, Stream, StreamExt};
use tokio_util::sync::{CancellationToken, DropGuard, WaitForCancellationFutureOwned};
use tracing::Instrument;

use super::Batch;
use super::row::Row;
use super::shared::Shared;
use crate::error::{Error, ErrorCode, Result};
use crate::policy::Meter;
use crate::run::Input;

/// A batch's rows, in the order that they finish.
///
/// One bad row does not stop the rest. A failure that every row would meet does: a bad key or setting, a spent quota or
/// budget, an outage, a store that cannot be written, a cancellation or a shutdown.
/// Then no further row starts, those in flight that still finish are given, and the stream ends with that one `Err`.
/// Dropping it cancels the rows in flight.
#[must_use = "a batch does nothing until it is polled"]
pub struct Rows {
    shared: Arc<Shared>,
    inputs: Option<BoxStream<'static, (String, Input)>>,
    /// Each row is a task, so that a slow reader trips no time-out.
    running: FuturesUnordered<BoxFuture<'static, Result<Row>>>,
    stop: Option<Error>,
    /// Tells the store that the batch has come to the end of its inputs. It is polled after the last row.
    ending: Fuse<BoxFuture<'static, ()>>,
    cut_short: usize,
    cancelled: Pin<Box<WaitForCancellationFutureOwned>>,
    _cancel_on_drop: DropGuard,
}

impl Rows {
    pub(super) fn new<K, I>(
        batch: Batch,
        meter: Meter,
        inputs: impl Stream<Item = (K, I)> + Send + 'static,
    ) -> Result<Self>
    where
        K: Into<String>,
        I: Into<Input>,
    {
        let token = batch.token.as_ref().map(CancellationToken::child_token).unwrap_or_default();
        let ending = batch.clone();
        Ok(Self {
            ending: async move { ending.end().await }.boxed().fuse(),
            inputs: Some(inputs.map(|(key, input)| (key.into(), input.into())).boxed()),
            running: FuturesUnordered::new(),
            stop: None,
            cut_short: 0,
            cancelled: Box::pin(token.clone().cancelled_owned()),
            _cancel_on_drop: token.clone().drop_guard(),
            shared: Arc::new(Shared::new(batch, meter, token)?),
        })
    }

    /// How many rows had begun and failed for the reason that stops the batch. They are not given, as a rerun goes on with
    /// them; until then a store has them as failed runs.
    pub fn cut_short(&self) -> usize {
        self.cut_short
    }

    fn fill_slots(&mut self, context: &mut Context<'_>) {
        while self.running.len() < self.shared.batch.concurrency
            && let Some(inputs) = &mut self.inputs
        {
            match inputs.poll_next_unpin(context) {
                Poll::Ready(Some((key, input))) => {
                    let task = tokio::spawn(Arc::clone(&self.shared).row(key, input).in_current_span());
                    let lost = |error| Err(Error::cancelled().with_source(error));
                    self.running.push(task.map(move |joined| joined.unwrap_or_else(lost)).boxed());
                }
                Poll::Ready(None) => self.inputs = None,
                Poll::Pending if self.cancelled.poll_unpin(context).is_ready() => self.stop_for(Error::cancelled()),
                Poll::Pending => return,
            }
        }
    }

    fn stop_for(&mut self, cause: Error) {
        self.inputs = None;
        self.cut_short += usize::from(cause.context.run_id.is_some() && cause.code != ErrorCode::Cancelled);
        self.stop.get_or_insert(cause);
    }
}

impl Stream for Rows {
    type Item = Result<Row>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            self.fill_slots(context);
            match self.running.poll_next_unpin(context) {
                Poll::Ready(Some(Ok(row))) => return Poll::Ready(Some(Ok(row))),
                Poll::Ready(Some(Err(cause))) => self.stop_for(cause),
                Poll::Ready(None) if self.inputs.is_none() => {
                    if self.stop.is_none() && !self.ending.is_terminated() {
                        ready!(self.ending.poll_unpin(context));
                    }
                    self.ending = Fuse::terminated();
                    return Poll::Ready(self.stop.take().map(Err));
                }
                _ => return Poll::Pending,
            }
        }
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("batch", &self.shared.batch).field("running", &self.running.len()).finish()
    }
}
