//! The ways in which a side effect could come to happen twice.

use std::io;

use backstay::testing::{Reply, ScriptedModel};
use backstay::{ErrorCode, Retry, ToolContext, ToolError, tool};
use serde_json::Value;

use crate::support::{Seen, call, model_of};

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
