//! Each wait ends when the token fires and when the caller drops the work.

use backstay::testing::{Loopback, Reply, ScriptedModel};
use backstay::{CallEvent, CancellationToken, Client, ErrorCode, Usage};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::support::*;

struct Caller {
    token: CancellationToken,
    task: JoinHandle<backstay::Result<backstay::ChatResponse>>,
}

impl Caller {
    fn start(client: &Client, stream: bool) -> Self {
        let (client, token) = (client.clone(), CancellationToken::new());
        let request = request().cancellation_token(token.clone()).build().unwrap();
        let call =
            async move { if stream { streamed(&client, request).await.1 } else { client.generate(request).await } };
        Self { token, task: tokio::spawn(call) }
    }

    async fn stop(self, by_token: bool) {
        if by_token {
            self.token.cancel();
            assert_eq!(self.task.await.unwrap().unwrap_err().code, ErrorCode::Cancelled);
        } else {
            self.task.abort();
            assert!(self.task.await.unwrap_err().is_cancelled());
        }
    }
}

#[tokio::test]
async fn the_waits_for_headers_body_and_events_end_and_close_the_connection() {
    let server = Loopback::start([]).await;
    let client = server.builder("anthropic").build().unwrap();
    let mut calls = 0;
    for reply in [Reply::hang(), Reply::text("half").stall()] {
        for (stream, by_token) in [(false, false), (false, true), (true, false), (true, true)] {
            server.push(reply.clone());
            calls += 1;
            let caller = Caller::start(&client, stream);
            server.received(calls).await;
            sleep(millis(20)).await;
            caller.stop(by_token).await;
            timeout(secs(60), server.hung_up(calls)).await.expect("a closed connection");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_back_off_and_a_pause_end_with_no_further_request() {
    for (stream, by_token) in [(false, false), (false, true), (true, false), (true, true)] {
        let model = ScriptedModel::new([Reply::rate_limited(secs(30))]);
        let client = model.client();
        let backing_off = Caller::start(&client, stream);
        sleep(secs(1)).await;
        let paused = Caller::start(&client, stream);
        sleep(secs(1)).await;
        let ((), took) = timed(async {
            backing_off.stop(by_token).await;
            paused.stop(by_token).await
        })
        .await;
        sleep(secs(60)).await;
        assert_eq!((took, model.request_count()), (secs(0), 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_leaves_the_queue_has_used_nothing_up() {
    for by_token in [false, true] {
        let model = ScriptedModel::new([Reply::text("first"), Reply::text("third")]);
        let client = model.builder().requests_per_minute(1).max_concurrency(1).max_queued(1).build().unwrap();
        client.generate(hello()).await.unwrap();
        let second = Caller::start(&client, false);
        sleep(secs(10)).await;
        second.stop(by_token).await;
        let (third, took) = timed(client.generate(hello())).await;
        assert_eq!((third.unwrap().output_text.as_str(), took.as_secs()), ("third", 49));
    }
}

#[tokio::test]
async fn a_token_that_has_fired_sends_nothing() {
    let token = CancellationToken::new();
    token.cancel();
    let request = request().cancellation_token(token).build().unwrap();
    assert_eq!(ScriptedModel::new([]).client().generate(request).await.unwrap_err().code, ErrorCode::Cancelled);
}

#[tokio::test]
async fn a_dropped_stream_reports_its_end_and_its_usage() {
    let events = Events::default();
    let model = ScriptedModel::new([Reply::text("a b").usage(Usage::new(70, 2))]);
    let mut stream = model.builder().on_event(events.observer()).build().unwrap().stream(hello()).await.unwrap();
    stream.next().await.unwrap().unwrap();
    drop(stream);
    let [CallEvent::Finished { usage, error: Some(error), .. }] = &events.take()[..] else { panic!() };
    assert_eq!((usage.input_tokens, usage.incomplete, error.code), (Some(70), true, ErrorCode::Cancelled));
}
