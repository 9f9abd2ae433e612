//! Async tools that block their thread, on a runtime with a second worker.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use backstay::model::ResultStatus;
use backstay::{CancellationToken, ErrorCode, Tool, tool};
use serde_json::json;

use crate::support::{agent, assert_has, result, results_in};

/// Blocks until the sender is dropped, which is after the run has ended. `blocked` fires first.
fn stuck(blocked: CancellationToken) -> (Tool, mpsc::Sender<()>) {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(Some(released));
    let tool = tool("stuck").execute(move |(): ()| {
        let (released, blocked) = (released.lock().unwrap().take().unwrap(), blocked.clone());
        async move {
            // The worker that wakes it was the one that drove the timers, and the other has gone to sleep.
            tokio::time::sleep(Duration::from_millis(50)).await;
            blocked.cancel();
            released.recv_timeout(Duration::from_secs(30)).unwrap_err().to_string()
        }
    });
    (tool, release)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn its_timeout_fires() {
    let (stuck, _release) = stuck(CancellationToken::new());
    let late = result(vec![stuck.timeout(Duration::from_millis(500))], "stuck", json!({})).await;
    assert_eq!(late.status, ResultStatus::Unknown);
    assert_has(&late.content, "tool_execution_timeout");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn its_run_can_be_cancelled() {
    let (blocked, token) = (CancellationToken::new(), CancellationToken::new());
    let (stuck, _release) = stuck(blocked.clone());
    let run = agent(vec![stuck], &[("stuck", json!({}))]).start("go").cancellation_token(token.clone());
    let run = tokio::spawn(run.into_future());
    blocked.cancelled().await;
    token.cancel();
    let error = run.await.unwrap().unwrap_err();
    assert_eq!(error.code, ErrorCode::Cancelled);
    assert_eq!(results_in(&error.partial_run().unwrap().transcript)[0].status, ResultStatus::Unknown);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_tool_runs_in_its_span_on_any_thread() {
    tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
    let span = || tracing::Span::current().metadata().map(|span| span.name()).ok_or("no span");
    for tool in
        [tool("t").try_execute(move |(): ()| async move { span() }), tool("t").execute_blocking(move |(): ()| span())]
    {
        assert_eq!(result(vec![tool], "t", json!({})).await.content, "execute_tool");
    }
}
