//! What every stream has in common.

use axum::extract::Query;
use axum::http::request::Parts;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use serde::Deserialize;

use super::Hub;
use super::refusal::Refusal;

impl Hub {
    /// For a stream that the browser can continue, and that a shutdown may therefore cut anywhere.
    pub(super) fn respond(&self, events: impl Stream<Item = Result<Event, axum::Error>> + Send + 'static) -> Response {
        self.respond_to_the_end(events.take_until(self.until.clone().cancelled_owned()))
    }

    /// `events` is polled only as fast as the browser reads.
    pub(super) fn respond_to_the_end(
        &self,
        events: impl Stream<Item = Result<Event, axum::Error>> + Send + 'static,
    ) -> Response {
        // Some proxies hold the headers back until the body begins.
        let opening = stream::iter([Ok(Event::default().comment("open"))]);
        let events = opening.chain(events);
        let no_proxy_buffer = [("x-accel-buffering", "no")];
        (no_proxy_buffer, Sse::new(events).keep_alive(KeepAlive::new().interval(self.keep_alive))).into_response()
    }
}

/// Where the browser left off: `Last-Event-ID`, or else `?after=`, as a new `EventSource` cannot set a header.
pub(super) fn last_event_id<T>(request: &Parts, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>, Refusal> {
    #[derive(Deserialize)]
    struct Position {
        after: Option<String>,
    }
    let foreign = || Refusal::invalid("Last-Event-ID or `after` is not the id of an event of this stream.");
    let id = match request.headers.get("last-event-id") {
        Some(id) => Some(id.to_str().map_err(|_| foreign())?.to_owned()),
        None => Query::<Position>::try_from_uri(&request.uri).map_err(|_| foreign())?.0.after,
    };
    id.filter(|id| !id.is_empty()).map(|id| parse(&id).ok_or_else(foreign)).transpose()
}
