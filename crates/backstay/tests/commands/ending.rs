use std::time::Duration;

use backstay::model::ResultStatus;
use backstay::{CancellationToken, ErrorCode};
use serde_json::json;

use crate::script;
use crate::support::{agent, assert_has, ends, exists, result, results_in, until, written};

const STUBBORN: &str = "trap '' TERM; sleep 600 & echo $! > grandchild; echo $$ > child; wait";

#[tokio::test]
async fn a_grandchild_that_has_let_go_of_the_output_neither_holds_up_the_result_nor_survives() {
    let folder = tempfile::tempdir().unwrap();
    let tools = vec![script("sleep 600 > /dev/null & echo $! > grandchild; echo done", folder.path())];
    assert_eq!(result(tools, "script", json!({})).await.content, "done");
    ends(&written(folder.path(), "grandchild").await).await;
}

#[tokio::test]
async fn output_that_a_silent_grandchild_holds_open_is_not_taken_as_whole() {
    let folder = tempfile::tempdir().unwrap();
    let tools = vec![script("sleep 600 & echo $! > grandchild; echo half", folder.path())];
    let held = result(tools, "script", json!({})).await;
    assert_eq!(held.status, ResultStatus::Unknown);
    assert_has(&held.content, "held its standard output open");
    ends(&written(folder.path(), "grandchild").await).await;
}

#[tokio::test]
async fn a_grandchild_that_never_stops_writing_meets_the_timeout() {
    let chatty = script("while echo more; do sleep 0.1; done &", ".".as_ref()).timeout(Duration::from_secs(3));
    let late = result(vec![chatty], "script", json!({})).await;
    assert_eq!(late.status, ResultStatus::Unknown);
    assert_has(&late.content, "tool_execution_timeout");
}

#[tokio::test]
async fn a_program_that_never_reads_its_input_times_out() {
    let tools = vec![script("sleep 600", ".".as_ref()).timeout(Duration::from_millis(200))];
    let late = result(tools, "script", json!({"text": "x".repeat(1 << 20)})).await;
    assert_eq!(late.status, ResultStatus::Unknown);
    assert_has(&late.content, "tool_execution_timeout");
}

#[tokio::test]
async fn cancelling_kills_and_reaps_a_group_that_ignores_sigterm() {
    let (folder, token) = (tempfile::tempdir().unwrap(), CancellationToken::new());
    let agent = agent(vec![script(STUBBORN, folder.path())], &[("script", json!({}))]);
    let run = tokio::spawn(agent.start("go").cancellation_token(token.clone()).into_future());
    let child = written(folder.path(), "child").await;
    token.cancel();
    let error = run.await.unwrap().unwrap_err();
    assert_eq!(error.code, ErrorCode::Cancelled);
    assert_eq!(results_in(&error.partial_run().unwrap().transcript)[0].status, ResultStatus::Unknown);
    until("the reaping of the child", || !exists(&child)).await;
    ends(&written(folder.path(), "grandchild").await).await;
}

#[tokio::test]
async fn dropping_the_run_lets_a_program_behind_a_wrapper_clean_up() {
    let folder = tempfile::tempdir().unwrap();
    let wrapper = r#"sh -c 'trap "sleep 0.1; echo bye >&2; echo yes > cleaned; exit" TERM; sleep 600 & echo $$ > child; wait'; :"#;
    let agent = agent(vec![script(wrapper, folder.path())], &[("script", json!({}))]);
    let child = tokio::select! {
        ended = agent.run("go") => panic!("{ended:?}"),
        child = written(folder.path(), "child") => child,
    };
    assert_eq!(written(folder.path(), "cleaned").await, "yes");
    ends(&child).await;
}

#[test]
fn the_end_of_the_runtime_kills_the_group() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = || tokio::runtime::Runtime::new().unwrap();
    let pids = runtime().block_on(async {
        tokio::spawn(agent(vec![script(STUBBORN, folder.path())], &[("script", json!({}))]).start("go").into_future());
        [written(folder.path(), "child").await, written(folder.path(), "grandchild").await]
    });
    for pid in pids {
        runtime().block_on(ends(&pid));
    }
}
