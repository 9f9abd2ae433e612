use std::time::Duration;

use backstay::testing::{Loopback, Reply};
use backstay::{FinishReason, Usage};
use serde_json::json;

use crate::support::{Project, ask, assert_contains, run};

#[tokio::test]
async fn every_protocol_gives_the_same_object() {
    let keys = ["OPENAI", "OPENAI_COMPATIBLE", "ANTHROPIC", "GOOGLE"];
    for (provider, key) in ["openai", "openai-compatible", "anthropic", "google"].into_iter().zip(keys) {
        for mode in ["--stream", "--no-stream"] {
            let reply = Reply::text("One moment").and_tool_call("find", json!({"id": 7})).usage(Usage::new(11, 4));
            let (project, server) = (Project::new(), Loopback::start([reply]).await);
            let mut command = project.command(&["ask", "--json", mode, "--provider", provider, "--model", "m", "hi"]);
            command.args(["--base-url", &server.url()]).env(format!("{key}_API_KEY"), Loopback::KEY);
            let answer = run(&mut command).await.json(0);

            assert_eq!(
                (&answer["output_text"], &answer["finish_reason"]),
                (&json!("One moment"), &json!("tool_calls"))
            );
            assert_eq!(answer["tool_calls"][0]["arguments"], json!({"id": 7}));
            assert_eq!((&answer["usage"]["input_tokens"], &answer["usage"]["output_tokens"]), (&json!(11), &json!(4)));
            let request = &server.requests()[0];
            assert_eq!(request.is_streamed(), mode == "--stream");
            assert!(request.headers.iter().any(|(_, value)| value.ends_with(Loopback::KEY)), "{provider}");
        }
    }
}

#[tokio::test]
async fn flags_and_standard_input_reach_the_request() {
    let (project, server) = (Project::new(), Loopback::start([Reply::text("Rhine")]).await);
    project.write("prompt", "\u{feff}Name a river.");
    let flags = ["-", "--system", "Be brief.", "--temperature", "0.5", "--provider-options", r#"{"seed": 3}"#];
    let ran = run(ask(&project, &server, &flags).stdin(std::fs::File::open(project.path("prompt")).unwrap())).await;
    assert_eq!((ran.status, ran.stdout.as_str(), ran.stderr.as_str()), (0, "Rhine\n", ""));
    let body = &server.requests()[0].body;
    let messages = json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Name a river."}]);
    assert_eq!((&body["messages"], &body["temperature"], &body["seed"]), (&messages, &json!(0.5), &json!(3)));
}

#[tokio::test]
async fn a_retry_is_shown_unless_quiet() {
    for (flag, shown) in [("--json", true), ("--quiet", false)] {
        let server = Loopback::start([Reply::rate_limited(Duration::from_millis(1)), Reply::text("ok")]).await;
        let ran = run(&mut ask(&Project::new(), &server, &["hi", flag])).await;
        assert_eq!((ran.status, ran.stderr.contains("↻ RateLimited")), (0, shown), "{ran:?}");
    }
}

#[tokio::test]
async fn a_time_out_names_its_bound_and_the_flag() {
    let server = Loopback::start([Reply::hang()]).await.allow_unused();
    let ran = run(&mut ask(&Project::new(), &server, &["hi", "--json", "--total-timeout", "50ms"])).await;
    let error = &ran.json(1)["error"];
    assert_eq!((&error["code"], &error["retryable"]), (&json!("Timeout"), &json!(true)));
    assert_contains(&ran.stderr, &["total_execution_timeout of 50ms", "help:", "--total-timeout"]);
}

#[tokio::test]
async fn a_missing_key_names_its_variable() {
    let server = Loopback::start([]).await;
    let ran = run(&mut ask(&Project::new(), &server, &["hi", "--json", "--api-key-env", "SHOP_KEY"])).await;
    assert_eq!(ran.json(1)["error"]["code"], "AuthFailed");
    assert_contains(&ran.stderr, &["SHOP_KEY"]);
}

#[tokio::test]
async fn a_broken_connection_ends_with_what_to_check() {
    let server = Loopback::start([Reply::empty().reset()]).await;
    let ran = run(&mut ask(&Project::new(), &server, &["hi", "--max-retries", "0"])).await;
    assert_eq!((ran.status, ran.stdout.as_str()), (1, ""));
    assert_contains(&ran.stderr, &["error: Transport", "help: check that the server is running"]);
}

#[tokio::test]
async fn a_cut_answer_is_never_a_plain_success() {
    let (project, cut) = (Project::new(), || Reply::text("The Rh").finish(FinishReason::Length));
    let server = Loopback::start([cut(), Reply::text("The Rh").cut()]).await;
    let ran = run(&mut ask(&project, &server, &["hi"])).await;
    assert_eq!((ran.status, ran.stdout.as_str()), (1, "The Rh\n"));
    assert_contains(&ran.stderr, &["token limit", "--max-output-tokens"]);
    // Text in a pipe cannot be taken back, so the stream must not start over.
    let ran = run(&mut ask(&project, &server, &["hi", "--stream"])).await;
    assert_eq!((ran.status, ran.stdout.as_str()), (1, "The Rh"));
}

#[tokio::test]
async fn an_unfinished_answer_fails_json_unless_it_is_allowed() {
    let project = Project::new();
    for (reason, name) in [(FinishReason::Length, "length"), (FinishReason::ContentFilter, "content_filter")] {
        let server = Loopback::from_fn(move |_| Reply::text("The Rh").finish(reason)).await;
        for mode in ["--stream", "--no-stream"] {
            let error = &run(&mut ask(&project, &server, &["hi", "--json", mode])).await.json(1)["error"];
            assert_eq!(error["code"], "InvalidResponse");
            assert_eq!(error["context"]["partial_text"], "The Rh");
            let allowed = run(&mut ask(&project, &server, &["hi", "--json", mode, "--allow-unfinished"])).await;
            assert_eq!(allowed.json(0)["finish_reason"], name);
        }
        let plain = run(&mut ask(&project, &server, &["hi", "--allow-unfinished"])).await;
        assert_eq!((plain.status, plain.stdout.as_str()), (0, "The Rh\n"));
    }
}

#[tokio::test]
async fn json_restarts_a_cut_stream_unseen() {
    let server = Loopback::start([Reply::text("The Rh").cut(), Reply::text("The Rhine")]).await;
    let answer = run(&mut ask(&Project::new(), &server, &["hi", "--stream", "--json"])).await.json(0);
    assert_eq!(answer["output_text"], "The Rhine");
}

#[tokio::test]
async fn a_closed_pipe_ends_a_stream() {
    let server = Loopback::start([Reply::text("a b").stall()]).await;
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ran = run(ask(&Project::new(), &server, &["hi", "--stream"]).stdout(writer)).await;
    assert_eq!((ran.status, ran.stderr.as_str()), (141, ""));
}

#[tokio::test]
async fn embed_gives_a_vector_for_each_text() {
    let vectors = || Reply::embeddings([vec![0.1, 2.0], vec![-3.0, 4.5]]);
    let (project, server) = (Project::new(), Loopback::start([vectors(), vectors()]).await);
    let flags = ["embed", "--provider", "openai-compatible", "--model", "m", "--base-url", &server.url(), "a", "b"];
    assert_eq!(project.run(&flags).await.stdout, "[0.1,2.0]\n[-3.0,4.5]\n");
    let answer = run(project.command(&flags).arg("--json")).await.json(0);
    assert_eq!(answer["embeddings"], json!([[0.1, 2.0], [-3.0, 4.5]]));
}
