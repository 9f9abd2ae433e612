//! What running, resuming or asking for the same id again means.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstay::model::JsonObject;
use backstay::store::{RunFilter, StoredStatus};
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Decision, ErrorCode, ToolContext, ToolError, ToolErrorPolicy, tool};
use serde_json::{Value, json};

use super::kit::*;
use super::stage::{Backend, RUN};

pub async fn retries_are_not_multiplied_and_a_failed_run_resumes(backend: Backend) {
    let (model, calls) = (ScriptedModel::new([call("pay"), Reply::status(503), Reply::status(503)]), Calls::default());
    let stage = backend.stage(model.client().agent("model").tool(calls.tool("pay", AT_ONCE)).max_retries(1));
    let error = stage.run("go").await.unwrap_err();
    assert_eq!((error.code, error.status, error.retryable), (ErrorCode::ProviderServerError, Some(503), true));
    assert_eq!((error.context.attempts.len(), model.request_count()), (2, 3));
    let again = stage.run("go").await.unwrap_err();
    assert_eq!((again.to_json(), again.partial_run()), (error.to_json(), error.partial_run()));
    assert_eq!(stage.summary().await.error.unwrap().code, ErrorCode::ProviderServerError);

    model.push(Reply::text("back"));
    let (first, second) = tokio::join!(stage.resume(), stage.resume());
    assert_eq!((&*answer(first).output_text, &*answer(second).output_text), ("back", "back"));
    assert_eq!((calls.count(), model.request_count()), (1, 4));
    assert!(stage.summary().await.error.is_none());
}

pub async fn the_same_id_is_the_same_run(backend: Backend) {
    let model = ScriptedModel::new([Reply::text("once").after(Duration::from_millis(300))]);
    let finishes = Calls::default();
    let hook = finishes.clone();
    let stage = backend.stage(model.client().agent("model").on_run_finish(move |_, _| hook.add()));
    let (first, second) = tokio::join!(stage.run("go"), stage.run("go"));
    let first = answer(first);
    assert_eq!(first, answer(second));
    assert_eq!(first, answer(stage.run("go").await));
    assert_eq!((model.request_count(), finishes.count()), (1, 1));

    for clash in [stage.run("something else").await, stage.runner.start(RUN, "go", json!("another tenant")).await] {
        let error = clash.unwrap_err();
        assert!(error.is_conflict() && error.code == ErrorCode::InvalidRequest, "{error}");
    }
}

pub async fn a_resume_runs_a_definitely_failed_call_again_under_the_same_key(backend: Backend) {
    let keys = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&keys);
    let pay = tool("pay").try_execute(move |_: JsonObject, call: ToolContext| {
        let mut keys = sink.lock().unwrap();
        keys.push(call.idempotency_key());
        std::future::ready(if keys.len() == 1 { Err(ToolError::failed("the bank is closed")) } else { Ok("paid") })
    });
    let agent = script([call("pay"), Reply::text("done")]).tool(pay).tool_error_policy(ToolErrorPolicy::FailFast);
    let stage = backend.stage(agent);
    assert_eq!(stage.run("go").await.unwrap_err().code, ErrorCode::ToolExecutionFailed);
    assert_eq!(answer(stage.resume().await).transcript.len(), 4);
    assert_eq!(*keys.lock().unwrap(), ["run/1:1:0"; 2]);
}

pub async fn an_unknown_id_is_not_found(backend: Backend) {
    let stage = backend.stage(script([]));
    assert!(stage.admin.stored_run(RUN).await.unwrap().is_none());
    assert!(stage.admin.run_summary(RUN).await.unwrap().is_none());
    let decided = stage.admin.decide(RUN, "1.0", Decision::Approve, "ada").await;
    for error in [stage.resume().await.unwrap_err(), stage.cancel().await.unwrap_err(), decided.unwrap_err()] {
        assert!(error.is_not_found() && error.code == ErrorCode::InvalidRequest, "{error}");
    }
    assert!(stage.admin.job("none").await.unwrap_err().is_not_found());
}

pub async fn runs_are_listed_by_agent_status_and_page(backend: Backend) {
    let replies = [Reply::text("done"), Reply::text("done"), call("pay")];
    let stage = backend.stage(script(replies).tool(Calls::default().tool("pay", AT_ONCE).requires_approval()));
    for id in ["a", "b", "c"] {
        stage.runner.start(id, &format!("prompt {id}"), Value::Null).await.unwrap();
    }
    for (filter, expected) in [
        (json!({}), &["prompt c", "prompt b", "prompt a"][..]),
        (json!({"status": StoredStatus::Waiting}), &["prompt c"]),
        (json!({"agent": "agent", "before": "c", "limit": 1}), &["prompt b"]),
        (json!({"agent": "another"}), &[]),
    ] {
        // A fleet's list may lag by a moment.
        eventually(&format!("{filter} lists {expected:?}"), || async {
            let runs = stage.admin.runs(serde_json::from_value::<RunFilter>(filter.clone()).unwrap()).await.unwrap();
            runs.iter().map(|run| &run.title).eq(expected).then_some(())
        })
        .await;
    }
}
