use backstay::model::ResultStatus::{Failed, Ok as Fine, Unknown};
use backstay::testing::{Reply, ScriptedModel};
use backstay::{ErrorCode, Message, Tool, ToolContext, ToolError, ToolErrorPolicy, tool};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Sum {
    a: i64,
    b: i64,
}

fn troubled_tools() -> [Tool; 5] {
    [
        tool("add").execute(|sum: Sum| async move { sum.a + sum.b }),
        failing("fails"),
        tool("panics").execute(|(): ()| async { assert_eq!("a bug", "") }),
        slow("hangs", 60).timeout(secs(5)),
        slow("sibling", 30),
    ]
}

fn troubles() -> [(&'static str, Value, ErrorCode, &'static str); 6] {
    [
        ("missing", json!({}), ErrorCode::UnknownTool, "no tool named `missing`"),
        ("add", json!({"a": "one", "b": 2}), ErrorCode::InvalidToolArgs, "/a: "),
        ("add", json!("{\"a\": 1,"), ErrorCode::InvalidToolArgs, "not a valid JSON object"),
        ("fails", json!({}), ErrorCode::ToolExecutionFailed, "out of stock"),
        ("panics", json!({}), ErrorCode::ToolExecutionFailed, "a bug"),
        ("hangs", json!({}), ErrorCode::Timeout, "tool_execution_timeout of 5s (set on the tool)"),
    ]
}

#[tokio::test]
async fn every_kind_of_tool_runs() {
    let sum = json!({"a": 2, "b": 3});
    let tools = [
        tool("plain").execute(|sum: Sum| async move { sum.a + sum.b }),
        tool("fallible").try_execute(|sum: Sum| async move { sum.a.checked_mul(sum.b).ok_or("overflow") }),
        tool("blocking").execute_blocking(|sum: Sum| sum.a.checked_sub(sum.b).ok_or("overflow")),
        giving("raw", |arguments| arguments).raw_schema(integers(&["a", "b"])),
    ];
    let model = model_of([calls(tools.iter().map(|tool| (tool.name(), sum.clone())))]);
    let run =
        model.client().agent("m").instructions("Be exact.").tools(tools).build().unwrap().run("go").await.unwrap();
    let contents: Vec<_> = results(&run.transcript).into_iter().map(|result| result.content.as_str()).collect();
    assert_eq!(contents, ["5", "6", "-1", r#"{"a":2,"b":3}"#]);
    assert_eq!((run.output_text.as_str(), run.steps, run.usage_total.total_tokens()), ("done", 2, Some(30)));
    let sent = model.requests()[1].messages().to_vec();
    assert_eq!((&sent[0], &sent[1..]), (&Message::system("Be exact."), &run.transcript[..6]));
}

#[tokio::test(start_paused = true)]
async fn calls_run_side_by_side_and_results_keep_the_models_order() {
    let model = model_of([calls([("a", json!({})), ("b", json!({})), ("c", json!({}))])]);
    let agent = model.client().agent("m").tools([slow("a", 3), slow("b", 1), slow("c", 2)]).build().unwrap();
    let began = Instant::now();
    let run = agent.run("go").await.unwrap();
    assert_eq!((began.elapsed(), results(&run.transcript).len()), (secs(3), 3));
    assert_paired(&run.transcript);
}

#[tokio::test(start_paused = true)]
async fn by_default_the_model_reads_what_went_wrong() {
    for (name, arguments, _, words) in troubles() {
        let agent = model_of([Reply::tool_call(name, arguments)]).client().agent("m").tools(troubled_tools());
        let run = agent.build().unwrap().run("go").await.unwrap();
        let result = results(&run.transcript)[0];
        assert!(result.is_error() && result.content.contains(words), "{result:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn fail_fast_gives_the_matching_code_and_cancels_the_other_calls() {
    for (name, arguments, code, words) in troubles() {
        let model = ScriptedModel::new([call("sibling").and_tool_call(name, arguments)]);
        let agent = model.client().agent("m").tools(troubled_tools()).tool_error_policy(ToolErrorPolicy::FailFast);
        let began = Instant::now();
        let error = agent.build().unwrap().run("go").await.unwrap_err();
        assert_eq!((error.code, error.context.tool.as_deref()), (code, Some(name)));
        assert!(error.message.contains(words) && began.elapsed() <= secs(5), "{error}");
        assert_ne!(statuses(&left_by(&error))[0], Fine);
    }
}

#[tokio::test]
async fn the_cap_is_twenty_steps_and_the_last_steps_tools_do_not_run() {
    let seen = Seen::default();
    let agent = ScriptedModel::from_fn(|_| call("more")).client().agent("m").tool(seen.tool("more", 0));
    let error = agent.build().unwrap().run("a question to leave out of logs").await.unwrap_err();
    assert_eq!((error.code, error.partial_run().unwrap().steps, seen.count()), (ErrorCode::MaxStepsExceeded, 20, 19));
    assert_eq!(statuses(&left_by(&error))[19], Failed);
    assert!(!format!("{error} {error:?} {}", error.to_json()).contains("leave out"));
}

#[tokio::test(start_paused = true)]
async fn a_call_of_unknown_outcome_is_not_repeated_by_the_run_that_continues_it() {
    let seen = Seen::default();
    let pay = || Reply::tool_call("pay", json!({"id": 7, "cents": 5}));
    let model = model_of([pay(), Reply::status(400), Reply::tool_call("pay", json!({"cents": 5.0, "id": 7}))]);
    let agent = model.client().agent("m").tool(seen.tool("pay", 60).timeout(secs(5))).build().unwrap();
    let run = agent.run_messages(left_by(&agent.run("go").await.unwrap_err())).await.unwrap();
    assert_eq!((statuses(&run.transcript), seen.count()), (vec![Unknown, Failed], 1));
}

#[tokio::test]
async fn a_tool_can_say_that_its_outcome_is_unknown() {
    let pay = tool("pay").try_execute(|(): ()| async { Err::<(), _>(ToolError::unknown_outcome("no reply")) });
    let agent = model_of([call("pay"), call("pay")]).client().agent("m").tool(pay).build().unwrap();
    assert_eq!(statuses(&agent.run("go").await.unwrap().transcript), [Unknown, Failed]);
}

#[tokio::test]
async fn a_tool_knows_its_run_and_the_model_does_not() {
    let seen = Seen::default();
    let notes = seen.clone();
    let note = tool("note").execute(move |(): (), run: ToolContext| {
        notes.push(json!([run.run_id(), run.idempotency_key(), run.context()]));
        async {}
    });
    let model = model_of([call("note").and_tool_call("note", json!({"n": 2})), call("note")]);
    let agent = model.client().agent("m").tool(note).build().unwrap();
    agent.start("go").id("r1").context(json!({"tenant": "acme"})).await.unwrap();
    assert_eq!(seen.all(), ["r1:1:0", "r1:1:1", "r1:2:0"].map(|key| json!(["r1", key, {"tenant": "acme"}])));
    assert!(!format!("{:?}", model.requests()).contains("acme"));
}

#[test]
fn build_rejects_tools_that_no_provider_could_call() {
    let cases = [
        (vec![slow("has space", 0)], "a name is"),
        (vec![slow("a", 0), slow("a", 0)], "twice"),
        (vec![tool("a")], "no code"),
        (vec![tool("a").execute(|n: u32| async move { n })], "must be an object"),
        (vec![slow("a", 0).raw_schema(json!({"properties": {"n": {"type": "intger"}}}))], "not valid"),
        (vec![slow("a", 0).depends_on_private_data("token", "token")], "private data named `token`"),
    ];
    for (tools, words) in cases {
        let error = ScriptedModel::new([]).client().agent("m").tools(tools).build().unwrap_err();
        assert!(error.message.contains(words), "{error}");
    }
}
