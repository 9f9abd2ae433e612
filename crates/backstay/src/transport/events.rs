//! A response's body as a stream of events.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, Stream, StreamExt};
use tokio::time::timeout;

use super::exchange::{Exchange, broken};
use crate::call::{ProviderEvent, StreamEvent};
use crate::error::Result;
use crate::wire::StreamDecoder;

type Body = BoxStream<'static, reqwest::Result<Bytes>>;

pub(super) struct Events {
    body: Option<Body>,
    /// What is left of the last read.
    unread: Bytes,
    /// The last read has given no event yet.
    owes_keep_alive: bool,
    decoder: StreamDecoder,
    exchange: Exchange,
    releasing: Option<BoxFuture<'static, ()>>,
}

impl Events {
    pub(super) fn new(response: reqwest::Response, decoder: StreamDecoder, exchange: Exchange) -> Self {
        let body = Some(response.bytes_stream().boxed());
        Self { body, unread: Bytes::new(), owes_keep_alive: false, decoder, exchange, releasing: None }
    }

    fn decode_some(&mut self) {
        let mut rest = &self.unread[..];
        self.decoder.feed(&mut rest);
        if self.decoder.is_over() {
            self.releasing = self.body.take().filter(|_| !self.decoder.has_failed()).map(|body| release(body).boxed());
        }
        match rest.len() {
            // An empty slice of the read would keep its whole buffer alive.
            0 => self.unread = Bytes::new(),
            left => self.unread.advance(self.unread.len() - left),
        }
    }
}

impl Stream for Events {
    type Item = Result<ProviderEvent>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        loop {
            if let Some(releasing) = &mut this.releasing {
                ready!(releasing.poll_unpin(cx));
                this.releasing = None;
            }
            if let Some(mut event) = this.decoder.next_event() {
                this.owes_keep_alive = false;
                if let Ok(ProviderEvent::Event(StreamEvent::Done { response })) = &mut event {
                    this.exchange.stamp(response);
                }
                return Poll::Ready(Some(event.map_err(|error| this.exchange.explain(error))));
            }
            let Some(body) = &mut this.body else { return Poll::Ready(None) };
            if !this.unread.is_empty() {
                this.decode_some();
                continue;
            }
            if std::mem::take(&mut this.owes_keep_alive) {
                return Poll::Ready(Some(Ok(ProviderEvent::KeepAlive)));
            }
            match ready!(body.poll_next_unpin(cx)).transpose() {
                Ok(Some(chunk)) => (this.unread, this.owes_keep_alive) = (chunk, true),
                ended => {
                    this.body = None;
                    this.decoder.end(ended.err().map(broken));
                }
            }
        }
    }
}

/// Reads the end of the body after the last event, since only then does the connection go back to the pool. That end
/// is nearly always there already. If it is not, the caller is not kept waiting for it.
async fn release(mut body: Body) {
    async fn drain(body: &mut Body) {
        while let Some(Ok(_)) = body.next().await {}
    }
    if timeout(Duration::from_millis(2), drain(&mut body)).await.is_err() {
        tokio::spawn(async move { timeout(Duration::from_secs(1), drain(&mut body)).await });
    }
}
