//! Failures that users of other agent runtimes have reported.

use backstay::model::ResultStatus::{Failed, Ok as Fine, Unknown};
use backstay::testing::{Loopback, Reply, ScriptedModel};
use backstay::{CancellationToken, ErrorCode, FinishReason, Message};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_cut_call_is_neither_repaired_nor_asked_for_again() {
    for provider in PROTOCOLS {
        let seen = Seen::default();
        // Gemini sends arguments as an object, so a cut there still parses.
        let arguments = if provider == "google" { json!({"path": "a"}) } else { json!(r#"{"path": "a", "te"#) };
        let server = Loopback::start([Reply::tool_call("write", arguments).finish(FinishReason::Length)]).await;
        let agent = server.builder(provider).build().unwrap().agent("m").tool(seen.tool("write", 0)).build().unwrap();
        let error = agent.start("go").with_deltas().await.unwrap_err();
        assert!(error.code == ErrorCode::InvalidResponse && error.message.contains("max_output_tokens"), "{error}");
        assert_eq!((seen.count(), server.request_count(), left_by(&error).len()), (0, 1, 1), "{provider}");
    }
}

#[tokio::test]
async fn malformed_calls_end_in_an_error_that_names_the_reason() {
    let server = Loopback::from_fn(|_| Reply::empty().finish(FinishReason::Failed)).await;
    let error = server.builder("google").build().unwrap().agent("m").build().unwrap().run("go").await.unwrap_err();
    assert!(error.code == ErrorCode::InvalidResponse && error.message.contains("MALFORMED_FUNCTION_CALL"), "{error}");
    assert_eq!(server.request_count(), 3);
}

#[tokio::test(start_paused = true)]
async fn half_an_answer_is_an_error_with_its_text() {
    let agent = ScriptedModel::new([Reply::text("The first").cut()]).client().agent("m").build().unwrap();
    let error = agent.start("go").with_deltas().await.unwrap_err();
    assert_eq!((error.code, error.context.partial_text.as_deref()), (ErrorCode::StreamProtocol, Some("The first")));
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_acts_and_times_out_runs_again_only_if_idempotent() {
    for (idempotent, runs, outcomes) in [(false, 1, [Unknown, Failed, Failed]), (true, 3, [Unknown; 3])] {
        let seen = Seen::default();
        let pay = seen.tool("pay", 60).timeout(secs(5));
        let agent = model_of([call("pay"), call("pay"), call("pay")]).client().agent("m");
        let run = agent.tool(if idempotent { pay.idempotent() } else { pay }).build().unwrap().run("go").await.unwrap();
        assert_eq!((seen.count(), statuses(&run.transcript)), (runs, outcomes.to_vec()));
        assert!(results(&run.transcript)[0].content.contains("outcome is unknown"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_model_call_is_retried_alone_and_by_one_layer() {
    let seen = Seen::default();
    let model = model_of([call("pay"), Reply::status(500), Reply::status(500), Reply::status(500), Reply::status(500)]);
    let agent = model.client().agent("m").tool(seen.tool("pay", 0)).build().unwrap();
    let error = agent.run("go").await.unwrap_err();
    assert_eq!((error.code, model.request_count()), (ErrorCode::ProviderServerError, 4));
    let run = agent.run_messages(left_by(&error)).await.unwrap();
    assert_eq!((statuses(&run.transcript), seen.count()), (vec![Fine], 1));
}

#[tokio::test]
async fn a_conversation_that_was_cancelled_in_a_tool_goes_on_with_any_provider() {
    let token = CancellationToken::new();
    let cancel = token.clone();
    let hang = backstay::tool("hang").execute(move |(): ()| {
        cancel.cancel();
        std::future::pending::<()>()
    });
    let first = ScriptedModel::new([call("hang")]).client().agent("m").tool(hang).cancellation_token(token);
    let transcript = left_by(&first.build().unwrap().run("go").await.unwrap_err());
    for provider in PROTOCOLS {
        let server = Loopback::start([Reply::text("done")]).await;
        let agent = server.builder(provider).build().unwrap().agent("m").tool(slow("hang", 0)).build().unwrap();
        agent.run_messages(transcript.iter().cloned().chain([Message::user("Well?")])).await.unwrap();
        assert!(server.requests()[0].body.to_string().contains("The outcome is unknown"), "{provider}");
    }
}

#[tokio::test(start_paused = true)]
async fn cancelled_work_reports_the_usage_known_so_far() {
    let token = CancellationToken::new();
    let agent = ScriptedModel::new([call("look"), Reply::text("half").stall()]).client().agent("m");
    let run = agent.tool(slow("look", 0)).build().unwrap().start("go").with_deltas().cancellation_token(token.clone());
    let run = run.on_event(move |event| {
        if matches!(event, backstay::AgentEvent::TextDelta { .. }) {
            token.cancel();
        }
    });
    let usage = run.await.unwrap_err().partial_run().unwrap().usage_total;
    assert_eq!((usage.input_tokens, usage.output_tokens, usage.incomplete), (Some(20), Some(5), true));
}

#[tokio::test]
async fn a_streamed_call_without_arguments_runs() {
    for provider in ["openai", "anthropic", "groq"] {
        let seen = Seen::default();
        let server = Loopback::start([Reply::tool_call("now", json!("")), Reply::text("done")]).await;
        let agent = server.builder(provider).build().unwrap().agent("m").tool(seen.tool("now", 0)).build().unwrap();
        agent.start("go").with_deltas().await.unwrap();
        assert_eq!(seen.all(), [json!({})], "{provider}");
    }
}

#[tokio::test]
async fn a_repeated_failing_call_is_reported_and_then_ends_the_run() {
    for (cycle, requests) in [(&["a"][..], 4), (&["a", "b"], 7), (&["missing"], 4)] {
        let model = ScriptedModel::from_fn(move |sent| call(cycle[results(sent.messages()).len() % cycle.len()]));
        let agent = model.client().agent("m").tools([failing("a"), failing("b")]).max_steps(1000).build().unwrap();
        let error = agent.run("go").await.unwrap_err();
        assert_eq!((error.code, error.context.tool.as_deref()), (ErrorCode::ToolExecutionFailed, Some(cycle[0])));
        assert_eq!(model.request_count(), requests);
        assert!(results(&left_by(&error))[requests - 2].content.contains("Making it again ends the run"));
    }
}

#[tokio::test]
async fn a_failing_call_may_be_tried_again_after_each_success() {
    let model = model_of((0..6).flat_map(|_| [call("test"), call("edit")]));
    let agent = model.client().agent("m").tools([failing("test"), slow("edit", 0)]).build().unwrap();
    assert_eq!(agent.prompt("go").await.unwrap(), "done");
}

#[tokio::test]
async fn a_huge_result_is_cut_and_says_so() {
    let agent = model_of([call("dump")]).client().agent("m").tool(giving("dump", |_| "€".repeat(200_000).into()));
    let run = agent.build().unwrap().run("go").await.unwrap();
    let result = results(&run.transcript)[0];
    assert!(result.cut && result.content.ends_with("start of a result of 600000 bytes.]"));
    assert!((256 * 1024..257 * 1024).contains(&result.content.len()));
}

#[cfg(unix)]
#[tokio::test]
async fn a_commands_endless_output_is_dropped_and_fails_its_dependants() {
    let seen = Seen::default();
    let command = backstay::tool::Command::new("sh").args(["-c", "yes | head -c 20000000"]);
    let tools = [backstay::tool("dump").execute_command(command), seen.tool("down", 0).depends_on_tool("dump", "got")];
    let agent = model_of([call("dump"), call("down")]).client().agent("m").tools(tools).build().unwrap();
    let run = agent.run("go").await.unwrap();
    assert_eq!((statuses(&run.transcript), seen.count()), (vec![Fine, Failed], 0));
    assert!(results(&run.transcript)[0].content.contains("a result of over"));
}
