//! Ten thousand agent runs under random faults and cancellations, on a paused clock.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use backstay::model::Role;
use backstay::testing::{Reply, ScriptedModel};
use backstay::tool::tool;
use backstay::{CancellationToken, ChatRequest, Error, ErrorCode, FinishReason};
use fastrand::Rng;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::support::*;

const RUNS: u64 = 10_000;
const TOTAL: Duration = Duration::from_secs(45);

/// A model that has a tool double the number in the prompt, and then says the result, unless a fault strikes.
fn flaky_model(name: &str, seed: u64) -> ScriptedModel {
    let rng = Mutex::new(Rng::with_seed(seed));
    let respond = move |request: &ChatRequest| {
        let mut rng = rng.lock().unwrap();
        let result = request.messages().last().unwrap().tool_results().find(|result| !result.is_error());
        let prompt = request.messages().iter().find(|message| message.role() == Role::User).unwrap();
        let right = match result {
            Some(result) => Reply::text(format!("It is {}", result.content)),
            None => Reply::tool_call("double", json!({"n": prompt.text().parse::<u64>().unwrap()})),
        };
        let wrong = || Reply::text("It is wrong");
        let reply = match rng.u32(0..50) {
            0 | 1 => Reply::status(503),
            2 => Reply::status(429),
            3 if rng.u32(0..20) == 0 => Reply::rate_limited(millis(rng.u64(0..8000))),
            4 => Reply::hang(),
            5 => wrong().stall(),
            6 => wrong().keep_alives(secs(2)),
            7 => wrong().cut(),
            8 => wrong().reset(),
            9 => wrong().then_fail(Error::new(ErrorCode::ProviderServerError, "overloaded")),
            10 => wrong().finish(FinishReason::Failed),
            11 => {
                [wrong().garbled(), wrong().finish(FinishReason::Length), Reply::status(402)][rng.usize(0..3)].clone()
            }
            12 => Reply::tool_call("double", json!("{\"n\": 1")),
            _ => right,
        };
        reply.after(millis(rng.u64(0..2000))).paced(millis(rng.u64(0..200)))
    };
    ScriptedModel::from_fn(respond).named(name).without_recording()
}

#[tokio::test(start_paused = true)]
async fn every_run_ends_in_time_with_the_right_answer_or_a_typed_error() {
    fastrand::seed(1);
    let builder = flaky_model("first", 2).builder().fallback(flaky_model("second", 3).client(), "spare");
    let builder = builder.timeout(secs(10)).stall_timeout(secs(15)).max_retry_after(secs(5));
    let client = builder.max_concurrency(150).requests_per_minute(6000).breaker(5, secs(3)).build().unwrap();
    let double =
        tool("double").raw_schema(json!({"type": "object"})).idempotent().execute_raw(|input: Value| async move {
            sleep(millis(if fastrand::u32(0..30) == 0 { 3_600_000 } else { fastrand::u64(0..500) })).await;
            if fastrand::u32(0..20) == 0 {
                Err(std::io::Error::other("busy"))
            } else {
                Ok(json!(input["n"].as_u64().unwrap() * 2))
            }
        });
    let agent = client.agent("model").tool(double).tool_execution_timeout(secs(25)).total_execution_timeout(TOTAL);
    let agent = &agent.build().unwrap();

    let run = |number: u64| async move {
        let (mut rng, token) = (Rng::with_seed(number), CancellationToken::new());
        // Without a gap, a moment in which every call fails at once would use up most of the runs.
        sleep(millis(rng.u64(0..3000))).await;
        let run = agent.start(number.to_string()).cancellation_token(token.clone());
        let run = if rng.bool() { run.with_deltas().allow_restarts() } else { run };
        let mut run = std::pin::pin!(timed(run.into_future()));
        let patience = if rng.u32(0..10) == 0 { millis(rng.u64(0..5000)) } else { TOTAL * 2 };
        let ((result, took), limit) = match timeout(patience, &mut run).await {
            Ok(ended) => (ended, TOTAL),
            Err(_) if patience < TOTAL && rng.bool() => return "dropped".to_owned(),
            Err(_) => {
                token.cancel();
                (run.await, patience.min(TOTAL))
            }
        };
        assert!(took <= limit + millis(2), "run {number} took {took:?}");
        match result {
            Ok(run) => assert_eq!(run.output_text, format!("It is {}", number * 2)),
            Err(error) => {
                let transcript = &error.partial_run().unwrap().transcript;
                let calls = transcript.iter().flat_map(|message| message.tool_calls()).count();
                assert_eq!(calls, transcript.iter().flat_map(|message| message.tool_results()).count());
                assert!(error.code != ErrorCode::Timeout || error.context.bound.is_some(), "{error}");
                return error.code.to_string();
            }
        }
        "right".to_owned()
    };
    let mut outcomes = HashMap::<String, u64>::new();
    let mut runs = stream::iter(0..RUNS).map(run).buffer_unordered(300);
    while let Some(outcome) = runs.next().await {
        *outcomes.entry(outcome).or_default() += 1;
    }

    println!("{outcomes:?}");
    assert!(outcomes["right"] > RUNS * 8 / 10, "{outcomes:?}");
    assert!(["dropped", "Cancelled", "Timeout", "InvalidResponse"].iter().all(|kind| outcomes.contains_key(*kind)));
    sleep(secs(10)).await;
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}
