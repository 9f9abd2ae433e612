use std::time::Duration;

use backstay::model::ResultStatus;
use backstay::testing::{Reply, ScriptedModel};
use backstay::tool::Command;
use backstay::tool::mcp::{McpBuilder, McpServer};
use backstay::{CancellationToken, ErrorCode};
use serde_json::json;

use crate::shell_server::ShellServer;
use crate::support::{
    agent, assert_has, ends, exists, is_child, own_process, read, result, results, results_in, send, shell, until,
    written,
};

/// Has a child, and outlasts both the end of its input and SIGTERM.
const STUBBORN: &str = "trap '' TERM; sleep 600 & echo $! > grandchild; finish() { wait; }";

#[tokio::test]
async fn a_server_that_hangs_at_start_is_timed_out_and_ended() {
    for hang in ["sleep 600", "list() { sleep 600; }"] {
        let shell = ShellServer::new(hang);
        let error = shell.builder().start_timeout(Duration::from_millis(500)).connect().await.unwrap_err();
        assert_eq!(error.code, ErrorCode::Timeout);
        assert_has(&error.message, "start_timeout of 500ms");
        assert!(!shell.pids().iter().any(|pid| exists(pid)));
    }
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    let error = ShellServer::new("echo no database >&2; exit 4").builder().connect().await.unwrap_err();
    assert_eq!(error.message, "MCP server \"sh\" ended with exit status: 4; its standard error ends: no database");
    let error = McpServer::stdio(Command::new("no-such-server-here")).connect().await.unwrap_err();
    assert_eq!(error.code, ErrorCode::Configuration);
    assert_has(&error.message, "\"no-such-server-here\" cannot be started");
}

#[tokio::test]
async fn a_death_in_a_call_is_an_unknown_outcome_and_only_a_later_call_restarts_the_server() {
    // The grandchild would keep the pipes open.
    let shell =
        ShellServer::new("call() { asks die || { say alive; return; }; sleep 600 & echo out of memory >&2; exit 9; }");
    let tools = shell.connect().await.tools();
    let all = results(tools.clone(), &[("act", json!({"die": 1})), ("act", json!({}))]).await;
    assert_eq!(all[0].status, ResultStatus::Unknown);
    assert_has(&all[0].content, "ended with exit status: 9; its standard error ends: out of memory");
    assert_ne!(all[1].status, ResultStatus::Ok);
    assert_eq!(result(tools, "act", json!({})).await.content, "alive");
    assert_eq!((shell.heard("tools/call").len(), shell.pids().len()), (2, 2));
}

#[tokio::test]
async fn a_hint_allows_a_repeat_only_if_it_is_believed() {
    type Choice = fn(McpBuilder) -> McpBuilder;
    let choices: [(&str, Choice, usize); 5] = [
        ("idempotentHint", |plain| plain, 1),
        ("idempotentHint", McpBuilder::trust_hints, 2),
        ("readOnlyHint", |plain| plain, 2),
        ("readOnlyHint", McpBuilder::ignore_hints, 1),
        ("readOnlyHint", |builder| builder.ignore_hints().idempotent(["act"]), 2),
    ];
    for (hint, choose, runs) in choices {
        let mut shell = ShellServer::new("call() { exit 1; }");
        shell.script = shell.script.replace("idempotentHint", hint);
        let tools = choose(shell.builder()).connect().await.unwrap().tools();
        results(tools, &[("act", json!({})), ("act", json!({}))]).await;
        assert_eq!(shell.heard("tools/call").len(), runs, "{hint}");
    }
}

#[tokio::test]
async fn an_error_that_tells_of_a_lost_answer_is_an_unknown_outcome() {
    for (words, status) in [
        ("the bank timed out", ResultStatus::Unknown),
        ("HTTP 502", ResultStatus::Unknown),
        ("order 500 not found", ResultStatus::Failed),
        ("connection refused", ResultStatus::Failed),
    ] {
        let result = json!({"isError": true, "content": [{"type": "text", "text": words}]});
        for call in [format!("answer '{result}'"), format!("refuse 1 '{words}'")] {
            assert_eq!(ShellServer::new(&format!("call() {{ {call}; }}")).act().await.status, status, "{call}");
        }
    }
}

#[tokio::test]
async fn a_start_waits_for_free_file_descriptors() {
    if !is_child() {
        let test = own_process();
        let mut limited = tokio::process::Command::new("sh");
        limited.args(["-c", r#"ulimit -n 64; exec "$@""#, "sh"]).arg(test.as_std().get_program());
        let output = limited.args(test.as_std().get_args()).env("IS_TEST_CHILD", "1").output().await.unwrap();
        return assert!(output.status.success(), "{output:?}");
    }
    let shell = ShellServer::new("");
    let mut files: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
    // They come back one by one, so that each step of the start meets the shortage.
    let release = async {
        while files.pop().is_some() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let (server, ()) = tokio::join!(shell.builder().start_timeout(Duration::from_secs(600)).connect(), release);
    assert_eq!(result(server.unwrap().tools(), "act", json!({})).await.content, "done");
}

#[tokio::test]
async fn a_server_in_a_call_ends_at_the_time_out_while_its_parent_is_frozen() {
    if is_child() {
        let start = async |call| {
            let server = McpServer::stdio(shell(&ShellServer::new(call).script, ".".as_ref()));
            server.timeout(Duration::from_secs(3)).connect().await.unwrap()
        };
        let idle = start("call() { echo $$ > idle; say done; }").await;
        result(idle.tools(), "act", json!({})).await;
        result(start("call() { echo $$ > busy; sleep 600; }").await.tools(), "act", json!({})).await;
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let parent = own_process().current_dir(&folder).spawn().unwrap();
    let busy = written(folder.path(), "busy").await;
    send("STOP", &parent.id().unwrap().to_string());
    ends(&busy).await;
    let idle = written(folder.path(), "idle").await;
    assert!(!read("/proc".as_ref(), &format!("{idle}/stat")).contains(") Z ") && exists(&idle));
}

#[tokio::test]
async fn a_death_fails_every_call_in_flight_and_the_next_calls_share_one_restart() {
    let shell = ShellServer::new("call() { if asks late; then say ok; else n=$((n + 1)); [ $n = 3 ] && exit 1; fi; }");
    let three = |key: &str| {
        let call = Reply::tool_call("act", json!({key: 1}));
        call.and_tool_call("act", json!({key: 2})).and_tool_call("act", json!({key: 3}))
    };
    let model = ScriptedModel::new([three("early"), three("late"), Reply::text("done")]);
    let tools = shell.builder().idempotent(["act"]).connect().await.unwrap().tools();
    let agent = model.client().agent("model").tools(tools).build().unwrap();
    let all = results_in(&agent.run("go").await.unwrap().transcript);
    let statuses: Vec<_> = all.iter().map(|result| result.status).collect();
    assert_eq!(statuses, [[ResultStatus::Unknown; 3], [ResultStatus::Ok; 3]].concat());
    assert_eq!(shell.pids().len(), 2);
}

#[tokio::test]
async fn an_answer_just_before_an_exit_counts_and_a_failed_restart_is_a_known_outcome() {
    let shell =
        ShellServer::new("[ -f broken ] && { echo disk full >&2; exit 1; }; call() { : > broken; say last; exit; }");
    let server = shell.connect().await;
    assert_eq!(result(server.tools(), "act", json!({})).await.content, "last");
    until("the exit", || !exists(&shell.pids()[0])).await;
    let unsent = result(server.tools(), "act", json!({})).await;
    assert_eq!(unsent.status, ResultStatus::Failed);
    assert_has(&unsent.content, "the call was not sent");
    assert_has(&unsent.content, "disk full");
    std::fs::remove_file(shell.folder().join("broken")).unwrap();
    assert_eq!(result(server.tools(), "act", json!({})).await.content, "last");
}

#[tokio::test]
async fn a_server_that_closes_its_output_is_ended() {
    let shell = ShellServer::new("call() { exec >&-; sleep 600; }");
    assert_eq!(shell.act().await.status, ResultStatus::Unknown);
    ends(&shell.pids()[0]).await;
}

#[tokio::test]
async fn a_time_out_reaches_the_server_and_its_late_answer_goes_to_no_other_call() {
    let shell = ShellServer::new("call() { if asks slow; then slow=$id; else (id=$slow; say late); say prompt; fi; }");
    let tools = shell.builder().timeout(Duration::from_millis(200)).connect().await.unwrap().tools();
    let late = result(tools.clone(), "act", json!({"slow": 1})).await;
    assert_eq!(late.status, ResultStatus::Unknown);
    assert_has(&late.content, "tool_execution_timeout");
    until("the notice", || !shell.heard("notifications/cancelled").is_empty()).await;
    assert_eq!(shell.heard("notifications/cancelled")[0]["params"]["requestId"], shell.heard("tools/call")[0]["id"]);
    let patient = tools.into_iter().map(|tool| tool.timeout(Duration::from_secs(100))).collect();
    assert_eq!(result(patient, "act", json!({})).await.content, "prompt");
    assert_eq!(shell.pids().len(), 1);
}

#[tokio::test]
async fn cancelling_or_dropping_a_run_reaches_the_server() {
    for by_token in [true, false] {
        let (shell, token) = (ShellServer::new("call() { :; }"), CancellationToken::new());
        let agent = agent(shell.connect().await.tools(), &[("act", json!({}))]);
        let run = tokio::spawn(agent.start("go").cancellation_token(token.clone()).into_future());
        until("the call", || !shell.heard("tools/call").is_empty()).await;
        if by_token {
            token.cancel();
            assert_eq!(run.await.unwrap().unwrap_err().code, ErrorCode::Cancelled);
        } else {
            run.abort();
        }
        until("the notice", || shell.heard("notifications/cancelled").len() == 1).await;
    }
}

#[tokio::test]
async fn floods_and_junk_do_not_stop_a_server() {
    let shell = ShellServer::new(
        r#"noise() { head -c 5000000 /dev/zero >&2; printf 'Listening\r\n\n\377\n{"level":"info"}\n[1]\n{"cut\n'; }
        noise; call() { noise; say done; }"#,
    );
    assert_eq!(shell.act().await.content, "done");
}

#[tokio::test]
async fn an_endless_line_ends_the_server() {
    let shell = ShellServer::new(r"call() { tr '\0' a < /dev/zero; }");
    let endless = shell.act().await;
    assert_eq!(endless.status, ResultStatus::Unknown);
    assert_has(&endless.content, "over the limit of 16 MiB");
    ends(&shell.pids()[0]).await;
}

#[tokio::test]
async fn a_server_gets_only_allowed_and_configured_variables() {
    assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some(), "the test needs a variable to withhold");
    let shell = ShellServer::new("env > variables");
    McpServer::stdio(shell.command().env("REGION", "eu")).connect().await.unwrap();
    let seen = read(shell.folder(), "variables");
    assert!(seen.contains("REGION=eu") && seen.contains("PATH=") && !seen.contains("CARGO_MANIFEST_DIR"), "{seen}");
}

#[tokio::test]
async fn close_lets_a_server_exit_by_itself_and_refuses_later_calls() {
    let shell = ShellServer::new("finish() { echo saved > state; }");
    let server = shell.connect().await;
    server.close().await;
    assert_eq!(read(shell.folder(), "state"), "saved\n");
    let refused = result(server.tools(), "act", json!({})).await;
    assert_eq!((refused.status, shell.pids().len()), (ResultStatus::Failed, 1));
    assert_has(&refused.content, "has been closed");
}

#[tokio::test]
async fn close_ends_a_stubborn_server_its_children_and_a_call_in_flight() {
    let shell = ShellServer::new(&format!("{STUBBORN}; call() {{ wait; }}"));
    let server = shell.connect().await;
    let close = async {
        until("the call", || !shell.heard("tools/call").is_empty()).await;
        server.close().await;
    };
    assert_eq!(tokio::join!(result(server.tools(), "act", json!({})), close).0.status, ResultStatus::Unknown);
    assert!(!exists(&shell.pids()[0]));
    ends(&written(shell.folder(), "grandchild").await).await;
}

#[tokio::test]
async fn a_server_behind_a_wrapper_lives_as_long_as_its_tools() {
    let wrapped = ShellServer::new(STUBBORN);
    let wrapper = crate::support::shell(r#"echo $$ > wrapper; sh -c "$0"; :"#, wrapped.folder());
    let tools = McpServer::stdio(wrapper.args([&wrapped.script])).connect().await.unwrap().tools();
    assert_eq!(result(tools, "act", json!({})).await.content, "done");
    for file in ["wrapper", "pids", "grandchild"] {
        ends(&written(wrapped.folder(), file).await).await;
    }
}

#[tokio::test]
async fn dropping_the_connect_future_leaves_no_child() {
    let shell = ShellServer::new(&format!("{STUBBORN}; wait"));
    let grandchild = tokio::select! {
        ended = shell.builder().connect() => panic!("{ended:?}"),
        pid = written(shell.folder(), "grandchild") => pid,
    };
    ends(&grandchild).await;
    ends(&shell.pids()[0]).await;
}

#[test]
fn the_end_of_the_runtime_kills_the_server() {
    let shell = ShellServer::new(STUBBORN);
    let runtime = || tokio::runtime::Runtime::new().unwrap();
    let _never_closed = runtime().block_on(shell.connect());
    runtime().block_on(async { ends(&written(shell.folder(), "grandchild").await).await });
    runtime().block_on(ends(&shell.pids()[0]));
}
