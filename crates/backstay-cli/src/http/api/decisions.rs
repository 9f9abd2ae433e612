//! The calls that wait for a person, and what that person says.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use backstay::Decision;
use backstay::store::StoredStatus;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::parse;
use super::runs::{Listing, describe, find};
use crate::http::App;
use crate::http::problem::{Answer, Problem};

// Unknown fields are refused: a misspelt `arguments` must not approve the model's own.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Approval {
    call: Option<String>,
    by: Option<String>,
    #[serde(default, deserialize_with = "present")]
    arguments: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Denial {
    call: Option<String>,
    by: Option<String>,
    #[serde(default)]
    reason: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Resolution {
    call: Option<String>,
    by: Option<String>,
    #[serde(default)]
    rerun: bool,
    #[serde(default, deserialize_with = "present")]
    result: Option<Value>,
}

/// Tells `null` from a field that is left out.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

pub async fn waiting(State(app): State<Arc<App>>, listing: Result<Query<Listing>, QueryRejection>) -> Answer {
    let (summaries, next) = Listing { status: Some(StoredStatus::Waiting), ..listing?.0 }.page(&app).await?;
    let mut runs = Vec::new();
    for summary in summaries {
        let run = app.store.run(&summary.run_id).await?;
        runs.extend(run.filter(|run| run.summary.status == StoredStatus::Waiting).as_ref().map(describe));
    }
    Ok(Json(json!({ "runs": runs, "next": next })))
}

pub async fn approve(State(app): State<Arc<App>>, Path(id): Path<String>, body: Bytes) -> Answer {
    let Approval { call, by, arguments } = parse(&body)?;
    decide(&app, &id, call, by, arguments.map_or(Decision::Approve, |arguments| Decision::Edit { arguments })).await
}

pub async fn deny(State(app): State<Arc<App>>, Path(id): Path<String>, body: Bytes) -> Answer {
    let Denial { call, by, reason } = parse(&body)?;
    decide(&app, &id, call, by, Decision::Deny { reason }).await
}

pub async fn resolve(State(app): State<Arc<App>>, Path(id): Path<String>, body: Bytes) -> Answer {
    let Resolution { call, by, rerun, result } = parse(&body)?;
    let decision = match (rerun, result) {
        (true, None) => Decision::Rerun,
        (false, Some(result)) => Decision::Supply { result },
        _ => return Err(Problem::invalid("give either `\"rerun\": true` or the call's `result`")),
    };
    decide(&app, &id, call, by, decision).await
}

async fn decide(app: &App, id: &str, call: Option<String>, by: Option<String>, decision: Decision) -> Answer {
    let run = find(app, id).await?;
    let pending = run.pending();
    let call = match (call, pending.as_slice()) {
        (Some(call), _) => call,
        (None, [only]) if run.decisions().is_empty() => only.id.clone(),
        // This may be a repeat of the request that decided the earlier one, as after a lost response.
        (None, [next]) => {
            let waiting = format!("{} ({})", next.id, next.call.name);
            return Err(Problem::conflict(format!("an earlier call has been decided, so give a `call`: {waiting}")));
        }
        (None, []) => return Err(Problem::conflict("no call of this run waits for a decision")),
        (None, several) => {
            let calls: Vec<_> = several.iter().map(|it| format!("{} ({})", it.id, it.call.name)).collect();
            return Err(Problem::invalid(format!("several calls wait, so give a `call`: {}", calls.join(", "))));
        }
    };
    app.store.decide(id, &call, decision, by.as_deref().unwrap_or("api")).await?;
    Ok(Json(describe(&find(app, id).await?)))
}
