//! Batches in the library.
#![cfg(all(feature = "batch", feature = "store", feature = "testing"))]
#![allow(missing_docs, clippy::unwrap_used, clippy::indexing_slicing)]

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use backstay::batch::{Batch, Row};
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Agent, Budget, CancellationToken, ErrorCode, FinishReason, Store};
use futures_util::{StreamExt, stream};

/// A model that echoes its number after a second, unless `fault` has a reply for it.
fn echo(fault: impl Fn(u32) -> Option<Reply> + Send + Sync + 'static) -> ScriptedModel {
    ScriptedModel::from_fn(move |request| {
        let text = request.messages()[0].text();
        fault(text.parse().unwrap()).unwrap_or_else(|| Reply::text(text).after(Duration::from_secs(1)))
    })
}

fn durable(model: &ScriptedModel) -> Agent {
    model.client().agent("m").name("a").store(Store::in_memory().unwrap()).build().unwrap()
}

async fn run(batch: Batch, count: u32) -> (BTreeMap<u32, Row>, Option<ErrorCode>) {
    let mut stream = batch.run(stream::iter((0..count).map(|n| (n.to_string(), n.to_string())))).await.unwrap();
    let (mut rows, mut stop) = (BTreeMap::new(), None);
    while let Some(row) = stream.next().await {
        assert!(stop.is_none(), "the error comes last");
        match row {
            Ok(row) => assert!(rows.insert(row.key.parse().unwrap(), row).is_none()),
            Err(error) => stop = Some(error.code),
        }
    }
    (rows, stop)
}

#[tokio::test(start_paused = true)]
async fn rows_run_side_by_side_and_a_bad_one_stops_no_other() {
    let model = echo(|n| (n == 3).then(|| Reply::status(400).after(Duration::from_secs(1))));
    let began = tokio::time::Instant::now();
    let (rows, stop) = run(model.client().agent("m").build().unwrap().batch("b").concurrency(5), 20).await;
    assert_eq!((rows.len(), stop, began.elapsed().as_secs()), (20, None, 4));
    for (n, row) in rows {
        let expected = if n == 3 { Err(ErrorCode::InvalidRequest) } else { Ok(n.to_string()) };
        assert_eq!(row.result.map(|run| run.output_text).map_err(|error| error.code), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn inputs_are_taken_only_as_slots_come_free() {
    let taken = Arc::new(AtomicUsize::new(0));
    let count = taken.clone();
    let endless = stream::repeat_with(move || (count.fetch_add(1, SeqCst).to_string(), "1"));
    let mut rows = durable(&echo(|_| None)).batch("b").concurrency(4).run(endless).await.unwrap();
    rows.next().await.unwrap().unwrap();
    tokio::time::sleep(Duration::from_secs(100)).await;
    assert_eq!(taken.load(SeqCst), 4);
}

#[tokio::test(start_paused = true)]
async fn a_bad_key_or_spent_quota_stops_the_batch_and_a_rerun_finishes_it() {
    for (status, code) in [(401, ErrorCode::AuthFailed), (402, ErrorCode::QuotaExceeded)] {
        let broken = Arc::new(AtomicBool::new(true));
        let is_broken = broken.clone();
        let model = echo(move |n| (n >= 10 && is_broken.load(SeqCst)).then(|| Reply::status(status)));
        let agent = durable(&model);
        let (rows, stop) = run(agent.batch("b").concurrency(1), 100).await;
        assert_eq!((rows.len(), stop, model.request_count()), (10, Some(code), 11));

        broken.store(false, SeqCst);
        let (rows, stop) = run(agent.batch("b"), 100).await;
        assert_eq!((rows.len(), stop, model.request_count()), (100, None, 101));
        assert!(rows.iter().all(|(&n, row)| row.result.is_ok() && row.replayed == (n < 10)));
    }
}

#[tokio::test(start_paused = true)]
async fn failed_rows_are_tried_again_only_when_asked() {
    let asked = AtomicUsize::new(0);
    let model = echo(move |n| (n == 2 && asked.fetch_add(1, SeqCst) == 0).then(|| Reply::status(400)));
    let agent = durable(&model);
    run(agent.batch("b"), 5).await;
    assert!(run(agent.batch("b"), 5).await.0[&2].result.is_err());
    assert_eq!(model.request_count(), 5);
    assert!(run(agent.batch("b").retry_failed(), 5).await.0[&2].result.is_ok());
    assert_eq!(model.request_count(), 6);
}

#[tokio::test(start_paused = true)]
async fn the_budget_is_shared_by_the_rows_and_adds_up_over_resumes() {
    let model = echo(|_| None);
    let agent = durable(&model);
    let batch = |name, tokens| agent.batch(name).concurrency(1).budget(Budget::tokens(tokens));
    for (name, tokens, requests) in [("b", 60, 4), ("b", 60, 4), ("b", 90, 6), ("b/1", 15, 7), ("b", 105, 8)] {
        assert_eq!(run(batch(name, tokens), 100).await.1, Some(ErrorCode::BudgetExceeded));
        assert_eq!(model.request_count(), requests, "{name} with {tokens}");
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_ends_a_batch_that_waits_for_input() {
    let token = CancellationToken::new();
    let batch = durable(&echo(|_| None)).batch("b").cancellation_token(token.clone());
    let mut rows = batch.run(stream::pending::<(String, String)>()).await.unwrap();
    let (last, ()) = tokio::join!(biased; rows.next(), async { token.cancel() });
    assert_eq!(last.unwrap().unwrap_err().code, ErrorCode::Cancelled);
    assert!(rows.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_providers_pause_is_waited_out_unless_it_is_very_long() {
    for (secs, expected) in [(120, (50, None)), (7200, (2, Some(ErrorCode::RateLimited)))] {
        let (is_first, hint) = (AtomicBool::new(true), Duration::from_secs(secs));
        let model = echo(move |n| (n == 2 && is_first.swap(false, SeqCst)).then(|| Reply::rate_limited(hint)));
        let began = tokio::time::Instant::now();
        let (rows, stop) = run(durable(&model).batch("b").concurrency(1), 50).await;
        assert_eq!((rows.len(), stop), expected);
        assert!(rows.values().all(|row| row.result.is_ok()));
        assert_eq!((model.request_count(), began.elapsed() >= hint), (rows.len() + 1, stop.is_none()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_garbled_response_is_asked_for_again_and_an_unusable_reply_is_not() {
    let asked = AtomicUsize::new(0);
    let model = echo(move |n| match n {
        1 if asked.fetch_add(1, SeqCst) < 2 => Some(Reply::text("1").garbled()),
        2 => Some(Reply::text("2").garbled()),
        3 => Some(Reply::text("3").finish(FinishReason::Length)),
        _ => None,
    });
    let (rows, stop) = run(durable(&model).batch("b"), 4).await;
    assert_eq!(rows.values().map(|row| row.result.is_ok()).collect::<Vec<_>>(), [true, true, false, false]);
    assert_eq!((stop, model.request_count()), (None, 1 + 3 + 3 + 1));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_garbles_everything_stops_the_batch() {
    let model = echo(|_| Some(Reply::empty().garbled()));
    let (rows, stop) = run(durable(&model).batch("b").concurrency(1), 1000).await;
    assert_eq!((rows.len(), stop), (19, Some(ErrorCode::InvalidResponse)));
}

#[tokio::test]
async fn with_a_schema_no_row_succeeds_without_its_object() {
    let agent = durable(&echo(|n| Some(Reply::text(if n == 0 { "7" } else { "plain words" }))));
    run(agent.batch("b"), 2).await;
    let (rows, _) = run(agent.batch("b").output_schema(serde_json::json!({"type": "integer"})), 2).await;
    assert_eq!(rows[&0].result.as_ref().unwrap().object, Some(7.into()));
    assert_eq!(rows[&1].result.as_ref().unwrap_err().code, ErrorCode::InvalidResponse);
}

#[tokio::test(start_paused = true)]
async fn pruning_spares_a_batch_until_it_has_succeeded_whole_or_is_declared_finished() {
    let clock = backstay::testing::TestClock::starting_at(backstay::jiff::Timestamp::UNIX_EPOCH);
    let store = Store::builder().clock(clock.clock()).in_memory().unwrap();
    let model = echo(|number| (number == 3).then(|| Reply::status(400)));
    let agent = model.client().agent("m").name("a").store(store.clone()).build().unwrap();
    let prune = async || {
        tokio::time::sleep(Duration::from_secs(120)).await;
        store.prune_runs(Duration::from_secs(60)).await.unwrap()
    };

    let inputs = stream::iter([("0", "0")]).chain(stream::pending());
    let mut stopped = agent.batch("stopped/100%").run(inputs).await.unwrap();
    let row = stopped.next().await.unwrap().unwrap();
    drop(stopped);
    assert_eq!(store.run_summary(&row.run_id).await.unwrap().unwrap().batch.unwrap(), "stopped/100%");
    run(agent.batch("with a failure"), 4).await;
    run(agent.batch("whole"), 2).await;
    assert_eq!(prune().await, 2);

    store.finish_batch("with a failure").await.unwrap();
    assert_eq!(prune().await, 4);
    assert!(run(agent.batch("stopped/100%"), 3).await.0[&0].replayed);
    assert_eq!(prune().await, 3);
}
