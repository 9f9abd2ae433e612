//! `GET /runs/{id}/events`.

mod event;
mod follower;
mod narrator;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
pub(super) use event::{Call, Kind, RunEvent};
pub(super) use follower::{Follower, Item, Journal};
use futures_util::stream;
pub(super) use narrator::Narrator;
use serde_json::json;

use super::refusal::Refusal;
use super::shown::{WithError, error_json};
use super::sse::last_event_id;
use super::{Access, Hub};

/// A page may ask for a run that the app has spawned and that has yet to commit, and `EventSource` gives up on a 404.
const TIME_TO_APPEAR: Duration = Duration::from_secs(2);

pub(super) async fn events(
    State(hub): State<Arc<Hub>>,
    Path(run_id): Path<String>,
    request: Parts,
) -> Result<Response, Refusal> {
    let after = last_event_id(&request, |id| id.parse().ok());
    let details = hub.grant(request, Access::Run { run_id: run_id.clone() }).await?.details;
    let (after, mut follower) = (after?, hub.follow(&run_id).await?);
    let appeared = async {
        while follower.story().events.is_empty() {
            follower.changed().await;
        }
    };
    tokio::time::timeout(TIME_TO_APPEAR, appeared).await.map_err(|_| Refusal::missing("run"))?;
    follower.seen = after.unwrap_or(0);
    if follower.seen > follower.story().events.len() {
        return Err(Refusal::invalid("The run has no event of this id."));
    }
    if follower.is_done() {
        // This is what tells an `EventSource` to stop reconnecting.
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    Ok(hub.respond(stream::unfold(follower, move |mut follower| async move {
        loop {
            match follower.next() {
                Some(item) => return Some((encode(item, details), follower)),
                None if follower.is_done() => return None,
                None => follower.changed().await,
            }
        }
    })))
}

fn encode(item: Item, details: bool) -> Result<Event, axum::Error> {
    let with = |sse: Event, event: &RunEvent| {
        sse.json_data(WithError { value: event, error: event.error.as_ref().map(|error| error_json(error, details)) })
    };
    let draft = || Event::default().event("draft");
    match item {
        Item::Committed(number, event) => with(Event::default().id(number.to_string()), &event),
        Item::Incident(event) => with(draft(), &event),
        Item::Draft(step) => draft().json_data(json!({ "type": "reset", "step": step })),
        Item::Reasoning(text) => draft().json_data(json!({ "type": "reasoning_delta", "text": text })),
        Item::Text(text) => draft().json_data(json!({ "type": "text_delta", "text": text })),
    }
}
