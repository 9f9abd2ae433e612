use backstay::client::ObjectEvent;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Bound, Client, ErrorCode, FinishReason};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::support::*;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct River {
    name: String,
    #[schemars(range(min = 1))]
    km: u32,
}

const NILE: &str = r#"{"name": "Nile", "km": 6650}"#;
const TOO_SHORT: &str = r#"{"name": "Nile", "km": 0}"#;

/// Each event in words, with its time in milliseconds.
async fn timeline(client: &Client) -> Vec<(u128, String)> {
    let (start, mut seen) = (Instant::now(), Vec::new());
    let mut stream = client.stream_object::<River>(hello()).await.unwrap();
    while let Some(event) = stream.next().await {
        let words = match event {
            Ok(ObjectEvent::Partial { value }) => value.to_string(),
            Ok(ObjectEvent::Done { object, response }) => {
                format!("{} km, {:?}", object.km, response.usage.input_tokens)
            }
            Ok(_) => "restart".into(),
            Err(error) => error.code.to_string(),
        };
        seen.push((start.elapsed().as_millis(), words));
    }
    seen
}

#[tokio::test]
async fn a_misfit_is_sent_back_once_with_the_problem() {
    let model = ScriptedModel::new([TOO_SHORT, NILE, "no JSON", TOO_SHORT].map(Reply::text));
    let answer = model.client().generate_object::<River>(hello()).await.unwrap();
    assert_eq!(answer.object, River { name: "Nile".into(), km: 6650 });
    assert_eq!(answer.response.usage.input_tokens, Some(20));
    let repair = &model.requests()[1];
    assert_eq!(repair.settings().output_schema.as_ref().unwrap().name, "River");
    assert!(repair.messages()[1].text() == TOO_SHORT && repair.messages()[2].text().contains("/km"));

    let error = model.client().generate_object::<River>(hello()).await.unwrap_err();
    assert_eq!((error.code, error.context.partial_text.as_deref()), (ErrorCode::InvalidResponse, Some(TOO_SHORT)));
    assert_eq!(error.context.usage.unwrap().input_tokens, Some(20));
}

#[tokio::test]
async fn a_cut_answer_fails_even_if_it_parses() {
    let client = ScriptedModel::new([Reply::text("66").finish(FinishReason::Length)]).client();
    let lenient = request().allow_unfinished().build().unwrap();
    assert!(client.generate_object::<u32>(lenient).await.unwrap_err().message.contains("max_output_tokens"));
}

#[tokio::test]
async fn a_raw_schema_is_checked_before_and_after_the_call() {
    let client = ScriptedModel::new(["[1]", "[1, 2]"].map(Reply::text)).client();
    let with = |schema| {
        client.generate_object::<Value>(request().output_schema("pair", schema).max_repairs(0).build().unwrap())
    };
    assert_eq!(with(json!({"type": "pair"})).await.unwrap_err().code, ErrorCode::InvalidRequest);
    assert_eq!(with(json!({"minItems": 2})).await.unwrap_err().code, ErrorCode::InvalidResponse);
    assert_eq!(with(json!({"minItems": 2})).await.unwrap().object, json!([1, 2]));
}

#[tokio::test(start_paused = true)]
async fn one_total_covers_the_repair() {
    let model = ScriptedModel::new([TOO_SHORT, NILE].map(|text| Reply::text(text).after(secs(6))));
    let client = model.builder().total_execution_timeout(secs(10)).build().unwrap();
    let (result, took) = timed(client.generate_object::<River>(hello())).await;
    assert_eq!((result.unwrap_err().context.bound.unwrap().name, took), (Bound::TotalExecution, secs(10)));
}

#[tokio::test(start_paused = true)]
async fn partials_come_at_once_then_every_50_ms_also_when_the_stream_goes_quiet() {
    let model = ScriptedModel::new([Reply::deltas(["{\"name\": \"", "N", "i", "l", "e"]).paced(millis(20)).stall()]);
    let client = model.builder().timeout(secs(1)).max_retries(0).build().unwrap();
    let expected = [(20, r#"{"name":""}"#), (70, r#"{"name":"Ni"}"#), (120, r#"{"name":"Nile"}"#), (1100, "Timeout")];
    assert_eq!(timeline(&client).await, expected.map(|(at, words)| (at, words.to_owned())));
}

#[tokio::test(start_paused = true)]
async fn a_streamed_object_starts_over_after_a_cut_and_for_a_repair() {
    let replies = [Reply::deltas(["{\"name\": \"Am"]).cut(), Reply::deltas([TOO_SHORT]), Reply::deltas([NILE])];
    let seen = timeline(&ScriptedModel::new(replies).client()).await;
    let (wrong, right) = (TOO_SHORT.replace(' ', ""), NILE.replace(' ', ""));
    let expected = [r#"{"name":"Am"}"#, "restart", &wrong, "restart", &right, "6650 km, Some(30)"];
    assert_eq!(seen.into_iter().map(|(_, words)| words).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn an_answer_that_ended_for_an_unknown_reason_fails_even_if_it_parses() {
    let client = ScriptedModel::new([Reply::text("66").finish(FinishReason::Other)]).client();
    assert!(client.generate_object::<u32>(hello()).await.unwrap_err().message.contains("may not be whole"));
}
