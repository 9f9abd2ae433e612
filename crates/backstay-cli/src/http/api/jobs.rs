use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{cut_page, page_size};
use crate::http::App;
use crate::http::problem::Answer;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    #[serde(default)]
    after: String,
    limit: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Latest {
    limit: Option<u32>,
}

pub async fn list(State(app): State<Arc<App>>, listing: Result<Query<Listing>, QueryRejection>) -> Answer {
    let Listing { after, limit } = listing?.0;
    let size = page_size(limit)?;
    let mut jobs = app.store.jobs_after(&after, size as usize + 1).await?;
    let next = cut_page(&mut jobs, size, |job| &job.name);
    Ok(Json(json!({ "jobs": jobs, "next": next })))
}

pub async fn show(State(app): State<Arc<App>>, Path(name): Path<String>) -> Answer {
    Ok(Json(json!(app.store.job(&name).await?)))
}

pub async fn history(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    latest: Result<Query<Latest>, QueryRejection>,
) -> Answer {
    let records = app.store.job_history(&name, page_size(latest?.limit)? as usize).await?;
    Ok(Json(json!({ "records": records })))
}

pub async fn pause(State(app): State<Arc<App>>, Path(name): Path<String>) -> Answer {
    app.store.pause_job(&name).await?;
    show(State(app), Path(name)).await
}

pub async fn resume(State(app): State<Arc<App>>, Path(name): Path<String>) -> Answer {
    app.store.resume_job(&name).await?;
    show(State(app), Path(name)).await
}

pub async fn trigger(State(app): State<Arc<App>>, Path(name): Path<String>) -> Answer<(StatusCode, Json<Value>)> {
    Ok((StatusCode::ACCEPTED, Json(json!(app.store.trigger_job(&name).await?))))
}
