use backstay::testing::{Loopback, Reply, ScriptedModel};
use backstay::{Bound, ChatRequest, ErrorCode, Usage};
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn requests_are_spaced_evenly_in_the_order_of_arrival() {
    let model = ScriptedModel::from_fn(|_| Reply::text("fine"));
    let client = model.builder().requests_per_minute(30).max_concurrency(3).build().unwrap();
    let calls = (0..10).map(|number| timed(client.generate(ChatRequest::from_prompt("model", number.to_string()))));
    for (number, (result, took)) in join_all(calls).await.into_iter().enumerate() {
        result.unwrap();
        assert_eq!(took.as_secs_f64().round(), number as f64 * 2.0);
    }
}

#[tokio::test(start_paused = true)]
async fn tokens_are_charged_by_estimate_and_then_by_usage() {
    let reply = |tokens| Reply::text("fine").usage(Usage::new(0, tokens)).after(secs(1));
    let model = ScriptedModel::new([reply(50), reply(3050), reply(1)]);
    let client = model.builder().tokens_per_minute(6000).build().unwrap();
    let generous = request().max_output_tokens(60_000).build().unwrap();
    let (first, (second, took)) = tokio::join!(client.generate(generous), timed(client.generate(hello())));
    assert_eq!((first.is_ok(), second.is_ok(), took), (true, true, secs(2)), "the refund frees the second call");
    assert_eq!(timed(client.generate(hello())).await.1.as_secs(), 30, "the third repays the second's overdraft");
}

#[tokio::test(start_paused = true)]
async fn a_stream_holds_its_slot_and_the_queue_is_bounded() {
    let (events, model) = (Events::default(), ScriptedModel::new([Reply::text("open").stall(), Reply::text("fine")]));
    let client = model.builder().max_concurrency(1).max_queued(1).on_event(events.observer()).build().unwrap();
    let stream = client.stream(hello()).await.unwrap();
    let hurried = request().total_execution_timeout(secs(5)).build().unwrap();
    let (queued, refused) = tokio::join!(client.generate(hurried), client.generate(hello()));
    assert_eq!(queued.unwrap_err().context.bound.unwrap().name, Bound::TotalExecution);
    assert_eq!(refused.unwrap_err().code, ErrorCode::RateLimited);
    assert_eq!(events.take_names(), ["queued", "finished", "finished"]);
    drop(stream);
    assert_eq!(timed(client.generate(hello())).await.1, secs(0));
}

#[tokio::test(start_paused = true)]
async fn a_hint_pauses_all_callers_of_that_model_only() {
    let (events, model) = (Events::default(), ScriptedModel::new([Reply::rate_limited(secs(90))]));
    let client = model.builder().on_event(events.observer()).build().unwrap();
    client.generate(hello()).await.unwrap_err();
    sleep(secs(10)).await;
    assert_eq!(client.clone().generate(hello()).await.unwrap_err().retry_after_secs, Some(80));
    model.push(Reply::text("another model"));
    client.generate(ChatRequest::from_prompt("other", "Hello")).await.unwrap();

    sleep(secs(30)).await;
    events.take();
    model.push(Reply::text("fine"));
    let (result, took) = timed(client.generate(hello())).await;
    assert_eq!((result.is_ok(), took), (true, secs(50)));
    assert_eq!(events.take_names(), ["paused", "finished"]);
}

#[tokio::test]
async fn the_loopback_refuses_what_is_over_its_rate() {
    let server = Loopback::start([Reply::text("fine")]).await.enforcing_rate(1);
    let client = server.builder("openai").max_retries(0).build().unwrap();
    client.generate(hello()).await.unwrap();
    let error = client.generate(hello()).await.unwrap_err();
    assert_eq!((error.code, error.retry_after().is_some(), server.refused_count()), (ErrorCode::RateLimited, true, 1));
}
