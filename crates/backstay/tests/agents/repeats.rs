//! The ways in which a side effect could come to happen twice.

use std::io;

use backstay::testing::{Reply, ScriptedModel};
use backstay::{ErrorCode, FinishReason, Message, Retry, ToolContext, ToolError, tool};
use serde_json::Value;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_repeat_of_a_call_of_unknown_outcome_has_the_same_key_until_one_succeeds() {
    let keys = Seen::default();
    let seen = keys.clone();
    let refund = tool("refund").idempotent().execute_raw(move |_: Value, context: ToolContext| {
        seen.push(context.idempotency_key());
        let answered = seen.count() > 2;
        async move { answered.then_some("ok").ok_or_else(|| ToolError::unknown_outcome("no answer")) }
    });
    let model = model_of([(); 4].map(|()| call("refund")));
    model.client().agent("m").tool(refund).build().unwrap().start("go").id("r").await.unwrap();
    assert_eq!(keys.all(), ["r:1:0", "r:1:0", "r:1:0", "r:4:0"]);
}

#[tokio::test]
async fn a_tools_own_time_out_is_an_unknown_outcome_and_a_refused_connection_is_not() {
    use io::ErrorKind::*;
    for (kind, starts) in [(TimedOut, 1), (ConnectionReset, 1), (ConnectionRefused, 2), (NotFound, 2)] {
        let calls = Seen::default();
        let seen = calls.clone();
        let refund = tool("refund").execute_raw(move |arguments: Value| {
            seen.push(arguments);
            async move { Err::<(), _>(io::Error::from(kind)) }
        });
        let model = model_of([call("refund"), call("refund")]);
        model.client().agent("m").tool(refund).build().unwrap().run("go").await.unwrap();
        assert_eq!(calls.count(), starts, "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_policy_does_not_start_a_run_afresh_once_it_has_acted() {
    for (idempotent, starts) in [(false, 1), (true, 3)] {
        let seen = Seen::default();
        let refund = if idempotent { seen.tool("refund", 0).idempotent() } else { seen.tool("refund", 0) };
        let model = ScriptedModel::from_fn(|request| match request.messages().len() {
            1 => call("refund"),
            _ => Reply::status(503),
        });
        let agent = model.client().agent("m").tool(refund).max_retries(0).build().unwrap();
        let error = Retry::builder().max_attempts(3).build().unwrap().run(|| agent.prompt("go")).await.unwrap_err();
        assert_eq!(
            (error.code, error.context.acted, seen.count()),
            (ErrorCode::ProviderServerError, !idempotent, starts)
        );
    }
}

#[tokio::test]
async fn a_first_reply_with_nothing_in_it_is_asked_again_and_is_never_the_answer() {
    let model = model_of([Reply::empty()]);
    assert_eq!(model.client().agent("m").build().unwrap().prompt("go").await.unwrap(), "done");
    let mute = ScriptedModel::from_fn(|_| Reply::text(" "));
    let error = mute.client().agent("m").build().unwrap().prompt("go").await.unwrap_err();
    assert_eq!((error.code, mute.request_count()), (ErrorCode::InvalidResponse, 3));
}

#[tokio::test(start_paused = true)]
async fn a_paused_or_misfitting_reply_hides_no_side_effect() {
    for interlude in [Reply::text("no JSON"), Reply::text("[").finish(FinishReason::Paused)] {
        let heard = Seen::default();
        let hook = heard.clone();
        let agent = ScriptedModel::new([call("refund"), interlude, Reply::status(503)]).client().agent("m");
        let agent = agent.tool(slow("refund", 0)).output_schema(json!({"type": "array"})).max_retries(0);
        let agent = agent.on_run_finish(move |_, outcome| hook.push(outcome.is_err_and(|error| error.context.acted)));
        assert!(agent.build().unwrap().run("go").await.unwrap_err().context.acted);
        assert_eq!(heard.all(), [true]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_of_unknown_outcome_is_still_refused_after_a_repair_or_a_pause() {
    for interlude in [Reply::text("no JSON"), Reply::text("[").finish(FinishReason::Paused)] {
        let seen = Seen::default();
        let agent = model_of([call("refund"), interlude, Reply::status(503), call("refund")]).client().agent("m");
        let agent = agent.tool(seen.tool("refund", 100).timeout(secs(1))).max_retries(0).build().unwrap();
        let error = agent.start("go").output_schema(json!({"type": "array"})).await.unwrap_err();
        let stored: Vec<Message> = serde_json::from_value(json!(left_by(&error))).unwrap();
        agent.run_messages(stored.into_iter().chain([Message::user("Try again.")])).await.unwrap();
        assert_eq!(seen.count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_has_acted_is_known_inside_an_io_error() {
    let seen = Seen::default();
    let agent = ScriptedModel::new([call("refund"), Reply::status(503)]).client().agent("m");
    let agent = agent.tool(seen.tool("refund", 0)).max_retries(0).build().unwrap();
    let wrapped = || async { agent.prompt("go").await.map_err(std::io::Error::other) };
    let error = Retry::builder().max_attempts(3).build().unwrap().run(wrapped).await.unwrap_err();
    assert_eq!((error.code, error.context.acted, seen.count()), (ErrorCode::ProviderServerError, true, 1));
}

#[tokio::test]
async fn silence_is_an_answer_only_after_tools_that_succeeded() {
    let agent =
        |model: ScriptedModel| model.client().agent("m").tools([slow("fine", 0), failing("broken")]).build().unwrap();
    assert_eq!(agent(ScriptedModel::new([call("fine"), Reply::empty()])).prompt("go").await.unwrap(), "");
    assert_eq!(agent(model_of([call("fine"), call("broken"), Reply::empty()])).prompt("go").await.unwrap(), "done");
}

#[tokio::test]
async fn the_repeat_of_a_failed_call_has_the_same_key_and_another_call_has_its_own() {
    let keys = Seen::default();
    let seen = keys.clone();
    let refund = tool("refund").execute_raw(move |_: Value, context: ToolContext| {
        seen.push(context.idempotency_key());
        std::future::ready((seen.count() > 2).then_some("ok").ok_or("no such order"))
    });
    let model = model_of([7, 8, 7, 7].map(|id| Reply::tool_call("refund", json!({"id": id}))));
    model.client().agent("m").tool(refund).build().unwrap().start("go").id("r").await.unwrap();
    assert_eq!(keys.all(), ["r:1:0", "r:2:0", "r:1:0", "r:4:0"]);
}

#[tokio::test(start_paused = true)]
async fn identical_calls_in_one_reply_act_once_and_the_model_is_told() {
    let (refunds, mails) = (Seen::default(), Seen::default());
    let first = json!({"id": 7, "cents": 5});
    let reply = calls([("refund", first.clone()), ("refund", json!({"cents": 5.0, "id": 7})), ("mail", json!({}))]);
    // The refund takes longer than a dependant would wait for it, and its duplicate waits all the same.
    let tools = [refunds.tool("refund", 400), mails.tool("mail", 0)];
    let run = model_of([reply]).client().agent("m").tools(tools).build().unwrap().run("go").await.unwrap();
    let results = results(&run.transcript);
    assert_eq!((refunds.all(), mails.count()), (vec![first], 1));
    assert!(results[1].duplicate && !results[1].is_error() && results[1].content.contains("identical to call 1"));
}

#[tokio::test]
async fn a_duplicate_fails_with_the_first_call_and_feeds_no_dependant() {
    let seen = Seen::default();
    let tools = [failing("broken"), giving("find", |_| json!(5)), seen.tool("use", 0).depends_on_tool("find", "found")];
    let twice = |name| call(name).and_tool_call(name, json!({}));
    let model = model_of([twice("broken"), twice("find").and_tool_call("use", json!({})), call("use")]);
    let run = model.client().agent("m").tools(tools).build().unwrap().run("go").await.unwrap();
    assert!(results(&run.transcript)[1].is_error());
    assert_eq!(seen.all(), vec![json!({"found": 5}); 2]);
}
