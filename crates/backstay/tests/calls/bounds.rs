use std::time::Duration;

use backstay::model::BoundSource;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Bound, Config, Error, ErrorCode, StreamEvent};
use tokio::time::sleep;

use crate::support::*;

#[track_caller]
fn assert_fired(error: &Error, name: Bound, value: Duration, source: BoundSource) {
    let bound = error.context.bound.unwrap_or_else(|| panic!("{error}"));
    assert_eq!((error.code, bound.name, bound.value, bound.source), (ErrorCode::Timeout, name, value, source));
    assert!(error.message.contains(&bound.to_string()), "{error}");
}

#[tokio::test(start_paused = true)]
async fn timeout_fires_alone_before_the_headers_and_in_the_body() {
    for stream in [false, true] {
        for reply in [Reply::hang(), Reply::text("half").stall()] {
            let client = ScriptedModel::new([reply]).builder().timeout(secs(7)).max_retries(0).build().unwrap();
            let (result, took) = timed(ask(&client, stream)).await;
            assert_fired(&result.unwrap_err(), Bound::Wire, secs(7), BoundSource::Client);
            assert_eq!(took, secs(7));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_silence_is_timed_from_the_last_byte() {
    let client = ScriptedModel::new([Reply::text("a b c").paced(secs(3)).stall()]).client();
    let ((_, end), took) = timed(streamed(&client, request().timeout(secs(5)).build().unwrap())).await;
    assert_fired(&end.unwrap_err(), Bound::Wire, secs(5), BoundSource::Request);
    assert_eq!(took, secs(14));
}

#[tokio::test(start_paused = true)]
async fn stall_timeout_fires_alone_through_keep_alives() {
    let config = Config::from_variables(|name| (name == "BACKSTAY_STALL_TIMEOUT").then(|| "1m".into())).unwrap();
    let model = ScriptedModel::new([Reply::text("half").paced(secs(4)).keep_alives(secs(4))]);
    let client = model.builder().config(config).timeout(secs(5)).build().unwrap();
    let (result, took) = timed(ask(&client, true)).await;
    assert_fired(&result.unwrap_err(), Bound::Stall, secs(60), BoundSource::Environment);
    assert_eq!(took, secs(64));
}

#[tokio::test(start_paused = true)]
async fn the_total_fires_alone_on_a_healthy_stream() {
    let client = ScriptedModel::new([Reply::text("word ".repeat(100)).paced(secs(101))]).client();
    let (result, took) = timed(ask(&client, true)).await;
    assert_fired(&result.unwrap_err(), Bound::TotalExecution, secs(7200), BoundSource::Default);
    assert_eq!(took, secs(7200));
}

#[tokio::test(start_paused = true)]
async fn the_total_covers_retries_and_fallbacks() {
    let hanging = ScriptedModel::from_fn(|_| Reply::hang());
    let builder = hanging.builder().fallback(hanging.client(), "other").timeout(secs(10));
    let client = builder.total_execution_timeout(secs(25)).build().unwrap();
    let (result, took) = timed(client.generate(hello())).await;
    let error = result.unwrap_err();
    assert_fired(&error, Bound::TotalExecution, secs(25), BoundSource::Client);
    assert_eq!((took, error.context.attempts.len()), (secs(25), 3));
}

#[tokio::test(start_paused = true)]
async fn tool_execution_timeout_bounds_a_runs_call_with_its_retries_and_a_fallback_starts_afresh() {
    let slow = ScriptedModel::new([Reply::status(500).after(secs(20)), Reply::hang(), Reply::hang()]);
    let client = slow.builder().fallback(slow.client(), "other").build().unwrap();
    let agent = client.agent("model").tool_execution_timeout(secs(30)).build().unwrap();
    let (result, took) = timed(agent.prompt("Hello")).await;
    assert_fired(&result.unwrap_err(), Bound::ToolExecution, secs(30), BoundSource::Agent);
    assert_eq!(took, secs(60));
}

#[tokio::test(start_paused = true)]
async fn tool_execution_timeout_leaves_a_direct_call_alone() {
    let model = ScriptedModel::new([Reply::text("late").after(secs(60))]);
    let client = model.builder().tool_execution_timeout(secs(1)).build().unwrap();
    assert_eq!(client.generate(hello()).await.unwrap().output_text, "late");
}

/// A listener whose queue is full leaves further connections unanswered.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn connect_timeout_fires_alone() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let _listener = socket.listen(0).unwrap();
    let _queued = std::net::TcpStream::connect(address).unwrap();
    let builder = backstay::providers::openai_compatible::Client::builder().base_url(format!("http://{address}"));
    let client = builder.config(Config::default().connect_timeout(millis(100))).max_retries(0).build().unwrap();
    let error = client.generate(hello()).await.unwrap_err();
    assert_fired(&error, Bound::Connect, millis(100), BoundSource::Config);
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_is_not_a_silent_provider_but_meets_the_total() {
    for (total, whole) in [(secs(3600), true), (secs(150), false)] {
        let model = ScriptedModel::new([Reply::text("a b c").paced(secs(1))]);
        let builder = model.builder().timeout(secs(2)).stall_timeout(secs(2)).total_execution_timeout(total);
        let mut stream = builder.build().unwrap().stream(hello()).await.unwrap();
        let mut last = None;
        while let Some(event) = stream.next().await {
            last = Some(event);
            sleep(secs(60)).await;
        }
        match last.unwrap() {
            Ok(event) => assert!(whole && matches!(event, StreamEvent::Done { .. })),
            Err(error) => assert_fired(&error, Bound::TotalExecution, secs(150), BoundSource::Client),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_longest_bounds_and_hints_do_not_overflow() {
    let model = ScriptedModel::new([Reply::text("fine"), Reply::rate_limited(Duration::MAX)]);
    let builder = Bound::ALL.iter().fold(model.builder(), |builder, &name| builder.bound(name, Duration::MAX));
    let client = builder.max_retry_after(Duration::MAX).max_concurrency(usize::MAX).build().unwrap();
    assert_eq!(ask(&client, true).await.unwrap().output_text, "fine");
    assert_eq!(ask(&client, false).await.unwrap_err().code, ErrorCode::RateLimited);
}

#[test]
fn a_setting_of_zero_is_named() {
    let builder = || ScriptedModel::new([]).builder();
    for (builder, name) in [
        (builder().stall_timeout(Duration::ZERO), "stall_timeout"),
        (builder().requests_per_minute(0), "requests_per_minute"),
        (builder().max_concurrency(0), "max_concurrency"),
        (builder().breaker(0, secs(1)), "breaker"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.code == ErrorCode::Configuration && error.message.contains(name), "{error}");
    }
}
