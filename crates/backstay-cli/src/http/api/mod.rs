//! The JSON API, under `/api`.

mod decisions;
mod jobs;
mod runs;

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use backstay::store::StoredStatus;
use backstay::web::{Events, Grant, mount_events};
use backstay::{Agent, CancellationToken, Result};
use jiff::SignedDuration;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::App;
use super::problem::{Answer, Problem};

const LONGEST_PAGE: u32 = 1000;

pub fn routes(app: &App, shutdown: CancellationToken) -> Result<Router<Arc<App>>> {
    let routes = Router::new()
        .route("/session", get(session))
        .route("/status", get(status))
        .route("/activity", get(activity))
        .route("/runs", get(runs::list).post(runs::start))
        .route("/runs/{id}", get(runs::show))
        .route("/runs/{id}/cancel", post(runs::cancel))
        .route("/runs/{id}/resume", post(runs::resume))
        .route("/runs/{id}/approve", post(decisions::approve))
        .route("/runs/{id}/deny", post(decisions::deny))
        .route("/runs/{id}/resolve", post(decisions::resolve))
        .route("/waiting", get(decisions::waiting))
        .route("/jobs", get(jobs::list))
        .route("/jobs/{name}", get(jobs::show))
        .route("/jobs/{name}/history", get(jobs::history))
        .route("/jobs/{name}/pause", post(jobs::pause))
        .route("/jobs/{name}/resume", post(jobs::resume))
        .route("/jobs/{name}/trigger", post(jobs::trigger));
    // The guard has checked the token, and limited the body.
    let operator = async |_, _| Ok(Grant::to("operator").with_error_details());
    mount_events(routes.layer(DefaultBodyLimit::disable()), Events::new(app.store.clone(), operator).until(shutdown))
}

async fn session(State(app): State<Arc<App>>) -> Answer {
    Ok(Json(json!({ "assets": format!("assets/{}/", app.assets_pass.expose()) })))
}

async fn status(State(app): State<Arc<App>>) -> Answer {
    let mut agents: Vec<String> = (app.agents)().iter().map(|agent| agent.name().to_owned()).collect();
    agents.sort();
    Ok(Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "now": app.store.clock().now(),
        "agents": agents,
        "running": app.store.count_runs(StoredStatus::Running).await?,
        "waiting": app.store.count_runs(StoredStatus::Waiting).await?,
    })))
}

async fn activity(State(app): State<Arc<App>>) -> Answer {
    let since = app.store.clock().now().checked_sub(SignedDuration::from_hours(24)).unwrap_or_default();
    Ok(Json(json!({ "since": since, "hours": app.store.activity(since).await? })))
}

impl App {
    fn agent(&self, name: &str) -> Option<Agent> {
        (self.agents)().into_iter().find(|agent| agent.name() == name)
    }
}

/// A body as JSON, whatever its type says, so that `curl -d` works. No body is an empty object.
fn parse<T: DeserializeOwned>(body: &Bytes) -> Answer<T> {
    let text = if body.is_empty() { b"{}".as_slice() } else { body };
    serde_json::from_slice(text).map_err(|error| Problem::invalid(format!("the body is not what is expected: {error}")))
}

fn page_size(asked: Option<u32>) -> Answer<u32> {
    let size = Some(asked.unwrap_or(50)).filter(|size| (1..=LONGEST_PAGE).contains(size));
    size.ok_or_else(|| Problem::invalid(format!("limit is from 1 to {LONGEST_PAGE}")))
}

/// Cuts a list that was asked for with one more item than fits, and gives the key that the next page starts from.
fn cut_page<T>(items: &mut Vec<T>, size: u32, key: impl Fn(&T) -> &String) -> Option<String> {
    let has_more = items.len() > size as usize;
    items.truncate(size as usize);
    items.last().filter(|_| has_more).map(key).cloned()
}
