use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use backstay::agent::Run;
use backstay::store::{RunFilter, RunSummary, StoredRun, StoredStatus};
use backstay::{AgentEvent, ErrorCode};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{cut_page, page_size, parse};
use crate::http::App;
use crate::http::problem::{Answer, Problem};

/// After this, a run that is still looking up its secrets or waiting for its owner is reported as it stands.
const TIME_TO_BEGIN: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    pub agent: Option<String>,
    pub status: Option<StoredStatus>,
    pub before: Option<String>,
    pub limit: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Start {
    agent: String,
    prompt: String,
    run_id: Option<String>,
    #[serde(default)]
    context: Value,
    schema: Option<Value>,
    #[serde(default)]
    stream: bool,
}

impl Listing {
    /// A page of runs, and the `before` of the next.
    pub(super) async fn page(self, app: &App) -> Answer<(Vec<RunSummary>, Option<String>)> {
        let (size, mut filter) = (page_size(self.limit)?, RunFilter::default());
        (filter.agent, filter.status, filter.before, filter.limit) =
            (self.agent, self.status, self.before, Some(size + 1));
        let mut runs = app.store.runs(filter).await?;
        let next = cut_page(&mut runs, size, |run| &run.run_id);
        Ok((runs, next))
    }
}

pub async fn list(State(app): State<Arc<App>>, listing: Result<Query<Listing>, QueryRejection>) -> Answer {
    let (runs, next) = listing?.0.page(&app).await?;
    Ok(Json(json!({ "runs": runs, "next": next })))
}

pub async fn show(State(app): State<Arc<App>>, Path(id): Path<String>) -> Answer {
    Ok(Json(describe(&find(&app, &id).await?)))
}

pub async fn start(State(app): State<Arc<App>>, body: Bytes) -> Answer<(StatusCode, Json<Value>)> {
    let Start { agent, prompt, run_id, context, schema, stream } = parse(&body)?;
    let agent = app.agent(&agent).ok_or_else(|| Problem::missing(format!("the manifest has no agent `{agent}`")))?;
    if prompt.trim().is_empty() {
        return Err(Problem::invalid("the prompt is empty"));
    }
    let mut run = agent.start(prompt).context(context);
    run = run_id.into_iter().fold(run, Run::id);
    run = schema.into_iter().fold(run, Run::output_schema);
    launch(app, if stream { run.with_deltas().allow_restarts() } else { run }).await
}

pub async fn resume(State(app): State<Arc<App>>, Path(id): Path<String>) -> Answer<(StatusCode, Json<Value>)> {
    let RunSummary { agent, status, attended, .. } = find(&app, &id).await?.summary;
    let gone = || Problem::conflict(format!("the manifest no longer has this run's agent, `{agent}`"));
    match status {
        StoredStatus::Succeeded => Err(Problem::conflict("the run has its answer already")),
        StoredStatus::Waiting => Err(Problem::conflict("the run waits for a decision: approve, deny or resolve it")),
        StoredStatus::Running if attended => Err(Problem::conflict("the run is running")),
        _ => launch(Arc::clone(&app), app.agent(&agent).ok_or_else(gone)?.resume(&id)).await,
    }
}

pub async fn cancel(State(app): State<Arc<App>>, Path(id): Path<String>) -> Answer {
    app.store.cancel(&id).await?;
    show(State(app), Path(id)).await
}

/// Runs in the background, and answers once the run is committed, so that a `202` survives a crash.
async fn launch(app: Arc<App>, run: Run) -> Answer<(StatusCode, Json<Value>)> {
    let busy =
        |_| Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many runs are in progress; try again when some end");
    let slot = Arc::clone(&app.run_slots).try_acquire_owned().map_err(busy)?;
    let (id, begun) = (run.run_id().to_owned(), Arc::new(Notify::new()));
    let signal = Arc::clone(&begun);
    let run = run.on_event(move |event| {
        if matches!(event, AgentEvent::RunStarted { .. }) {
            signal.notify_one();
        }
    });
    let task = tokio::spawn(async move {
        let _slot = slot;
        run.outcome().await
    });
    let refusal = tokio::select! {
        biased;
        () = begun.notified() => None,
        ended = task => ended.ok().and_then(Result::err),
        () = tokio::time::sleep(TIME_TO_BEGIN) => None,
    };
    // The stored failure of a run that was over already names the run. Any other error is a refusal to begin.
    if let Some(error) = refusal.filter(|error| error.context.run_id.is_none() || error.code == ErrorCode::Storage) {
        return Err(error.into());
    }
    Ok((StatusCode::ACCEPTED, Json(describe(&find(&app, &id).await?))))
}

pub(super) async fn find(app: &App, id: &str) -> Answer<StoredRun> {
    app.store.run(id).await?.ok_or_else(|| Problem::missing(format!("the store has no run `{id}`")))
}

/// The summary, with the whole error, the answer and the calls that wait.
pub(super) fn describe(run: &StoredRun) -> Value {
    let (summary, answer) = (&run.summary, run.answer());
    let details = json!({
        "error": run.error().map(backstay::Error::to_json),
        "output_text": answer.as_ref().map(|answer| &answer.output_text),
        "object": answer.as_ref().map(|answer| &answer.object),
        "pending": run.pending(),
        "bound": run.total_bound(),
        "elapsed_secs": run.elapsed().as_secs_f64(),
    });
    let fields = |object| if let Value::Object(fields) = object { fields } else { Default::default() };
    Value::Object([json!(summary), details].into_iter().flat_map(fields).collect())
}
