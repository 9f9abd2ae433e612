use backstay::testing::{Reply, ScriptedModel};
use backstay::{ErrorCode, FinishReason, Usage};
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_error_lists_every_attempt_with_its_wait() {
    let model = ScriptedModel::new([Reply::status(500), Reply::status(429).after(secs(2)), Reply::status(503)]);
    let error = model.client().generate(hello()).await.unwrap_err();
    let attempts = &error.context.attempts;
    assert_eq!(attempts.iter().map(|attempt| attempt.status.unwrap()).collect::<Vec<_>>(), [500, 429, 503]);
    assert_eq!((attempts[0].waited, attempts[1].took), (secs(0), secs(2)));
    assert!((millis(375)..=millis(501)).contains(&attempts[1].waited), "{attempts:?}");
    assert!((millis(750)..=millis(1001)).contains(&attempts[2].waited), "{attempts:?}");
    assert_eq!((error.provider.as_deref(), error.context.usage), (Some("scripted"), None));
}

#[tokio::test(start_paused = true)]
async fn a_hint_replaces_the_back_off() {
    let model = ScriptedModel::new([Reply::rate_limited(millis(17_250)), Reply::text("fine")]);
    let (result, took) = timed(ask(&model.client(), true)).await;
    assert_eq!((result.unwrap().output_text.as_str(), took), ("fine", millis(17_250)));
}

#[tokio::test(start_paused = true)]
async fn a_hint_that_is_too_long_fails_at_once_and_says_why() {
    for (hint, limit) in [(61, "max_retry_after"), (40, "total_execution_timeout")] {
        let model = ScriptedModel::new([Reply::rate_limited(secs(hint))]);
        let client = model.builder().total_execution_timeout(secs(30)).build().unwrap();
        let (result, took) = timed(client.generate(hello())).await;
        let error = result.unwrap_err();
        assert_eq!((error.retry_after_secs, took), (Some(hint), secs(0)));
        assert!(error.message.contains(limit), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_retried_unseen_before_output() {
    let model = ScriptedModel::new([Reply::empty().cut(), Reply::empty().stall(), Reply::text("whole answer")]);
    let (shown, end) = streamed(&model.client(), hello()).await;
    let usage = end.unwrap().usage;
    assert_eq!((shown.as_str(), usage.input_tokens, usage.incomplete), ("whole answer", Some(30), true));
}

#[tokio::test(start_paused = true)]
async fn a_restart_is_announced_and_lost_usage_is_priced() {
    let lost = Reply::text("lost ").usage(Usage::new(1_000_000, 9));
    let whole = Reply::text("whole").usage(Usage::new(1_000_000, 1_000_000));
    let model = ScriptedModel::new([lost.clone().cut(), lost.reset(), whole]).priced(1.0, 10.0);
    let (shown, end) = streamed(&model.client(), request().allow_restarts().build().unwrap()).await;
    let response = end.unwrap();
    assert_eq!((shown.as_str(), response.output_text.as_str()), ("lost |lost |whole", "whole"));
    assert_eq!((response.usage.input_tokens, response.usage.cost_usd), (Some(3_000_000), Some(13.0)));
}

#[tokio::test(start_paused = true)]
async fn garbled_or_cut_arguments_are_never_a_call_to_run() {
    let garbled = Reply::tool_call("remove", json!("{\"path\": \"/srv"));
    let client = ScriptedModel::new([garbled.clone(), garbled.clone(), garbled.finish(FinishReason::Length)]).client();
    assert_eq!(client.generate(hello()).await.unwrap_err().code, ErrorCode::InvalidResponse);
    let (shown, end) = streamed(&client, hello()).await;
    assert_eq!((shown.as_str(), end.unwrap_err().code), ("", ErrorCode::InvalidResponse));
    let cut = client.generate(request().allow_unfinished().build().unwrap()).await.unwrap();
    assert_eq!((cut.tool_calls.len(), cut.message.tool_calls().count()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn an_outage_gets_few_retries_but_a_lone_caller_gets_all() {
    let model = ScriptedModel::from_fn(|_| Reply::status(503).after(millis(10)));
    let client = model.client();
    let results = at_once(&client, 1000).await;
    assert!(results.iter().any(|result| result.as_ref().unwrap_err().message.contains("retry budget")));
    assert!((1100..=1300).contains(&model.request_count()), "{}", model.request_count());
    for _ in 0..50 {
        assert_eq!(client.generate(hello()).await.unwrap_err().context.attempts.len(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn without_the_budget_every_caller_gets_all_retries() {
    let model = ScriptedModel::from_fn(|_| Reply::status(503));
    at_once(&model.builder().without_retry_budget().build().unwrap(), 100).await;
    assert_eq!(model.request_count(), 300);
}

#[tokio::test(start_paused = true)]
async fn a_crowd_that_is_told_when_to_return_is_not_held_to_the_budget() {
    let replies = [Reply::rate_limited(secs(5)).after(secs(1)), Reply::text("fine")];
    let model = ScriptedModel::new(replies.into_iter().flat_map(|reply| vec![reply; 200]));
    assert!(at_once(&model.client(), 200).await.iter().all(Result::is_ok));
}
