//! Failures that users of other clients have reported, replayed over a socket in each protocol.

use backstay::testing::{Loopback, Reply, ScriptedModel};
use backstay::{Bound, CancellationToken, Client, Error, ErrorCode, FinishReason, StreamEvent, Usage};
use futures_util::future::join_all;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use crate::support::*;

async fn in_each_protocol(replies: impl IntoIterator<Item = Reply> + Clone, test: impl AsyncFn(Client, Loopback)) {
    join_all(PROTOCOLS.map(async |provider| {
        let server = Loopback::start(replies.clone()).await;
        test(server.builder(provider).build().unwrap(), server).await;
    }))
    .await;
}

async fn a_silent_socket_times_out_and_is_closed(reply: Reply, stream: bool) {
    in_each_protocol([reply], async |client, server| {
        let request = request().timeout(secs(1)).max_retries(0).build().unwrap();
        let end = if stream { streamed(&client, request).await.1 } else { client.generate(request).await };
        assert_eq!(end.unwrap_err().context.bound.unwrap().name, Bound::Wire);
        timeout(secs(60), server.hung_up(1)).await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_stream_does_not_wait_for_ever() {
    a_silent_socket_times_out_and_is_closed(Reply::empty().stall(), true).await;
}

#[tokio::test]
async fn an_answer_lost_on_a_dead_connection_is_not_waited_for() {
    a_silent_socket_times_out_and_is_closed(Reply::hang(), false).await;
}

#[tokio::test]
async fn keep_alives_show_that_the_wire_is_alive() {
    in_each_protocol([Reply::empty().keep_alives(millis(20))], async |client, _server| {
        let request = request().timeout(secs(2)).stall_timeout(secs(3)).max_retries(0).build().unwrap();
        assert_eq!(streamed(&client, request).await.1.unwrap_err().context.bound.unwrap().name, Bound::Stall);
    })
    .await;
}

#[tokio::test]
async fn a_healthy_stream_may_outlast_the_timeout() {
    in_each_protocol([Reply::text("word ".repeat(120)).paced(millis(20))], async |client, _server| {
        let (shown, end) = streamed(&client, request().timeout(secs(2)).build().unwrap()).await;
        assert_eq!((shown.len(), end.unwrap().output_text.len()), (600, 600));
    })
    .await;
}

#[tokio::test]
async fn half_an_answer_is_an_error_with_the_partial_text() {
    in_each_protocol([Reply::text("The answer is").cut()], async |client, _server| {
        let error = ask(&client, true).await.unwrap_err();
        assert_eq!(error.code, ErrorCode::StreamProtocol);
        assert_eq!(error.context.partial_text.as_deref(), Some("The answer is"));
    })
    .await;
}

#[tokio::test]
async fn a_cut_off_is_reported_alike_whole_and_streamed() {
    for reason in [FinishReason::Length, FinishReason::ContentFilter, FinishReason::Other] {
        in_each_protocol(vec![Reply::text("half").finish(reason); 4], async |client, _server| {
            for stream in [false, true] {
                let error = ask(&client, stream).await.unwrap_err();
                assert_eq!((error.code, error.context.attempts.len()), (ErrorCode::InvalidResponse, 1), "{error}");
                assert_eq!(error.context.partial_text.as_deref(), Some("half"));
                assert!(error.context.finish_reason.is_some() && error.context.usage.is_some(), "{error:?}");
            }
            let lenient = || request().allow_unfinished().build().unwrap();
            for response in [client.generate(lenient()).await, streamed(&client, lenient()).await.1] {
                let response = response.unwrap();
                // Responses has no word for an unknown reason but "incomplete".
                assert!(response.finish_reason == reason || reason == FinishReason::Other, "{response:?}");
                assert_eq!((response.output_text.as_str(), response.require_whole().is_err()), ("half", true));
            }
        })
        .await;
    }
}

#[tokio::test]
async fn arguments_are_never_repaired() {
    in_each_protocol([Reply::tool_call("remove", json!("{\"path\": \"/srv\""))], async |client, _server| {
        let (shown, end) = streamed(&client, hello()).await;
        assert_eq!((shown.as_str(), end.unwrap_err().code), ("", ErrorCode::InvalidResponse));
    })
    .await;
}

#[tokio::test]
async fn a_malformed_call_is_asked_again_and_then_named() {
    let server = Loopback::start(vec![Reply::empty().finish(FinishReason::Failed); 2]).await;
    let error = server.builder("google").max_retries(1).build().unwrap().generate(hello()).await.unwrap_err();
    assert!(error.code == ErrorCode::InvalidResponse && error.message.contains("MALFORMED_FUNCTION_CALL"), "{error}");
}

#[tokio::test]
async fn a_character_may_be_split_between_chunks() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let client = backstay::providers::openai_compatible::Client::builder().base_url(url).build().unwrap();
    let serve = async {
        let mut socket = listener.accept().await.unwrap().0;
        socket.readable().await.unwrap();
        let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
        let event = json!({"choices": [{"index": 0, "delta": {"content": "世界 🌍"}, "finish_reason": "stop"}]});
        let body = format!("data: {event}\n\ndata: [DONE]\n\n");
        let chunks = body.bytes().flat_map(|byte| [b'1', b'\r', b'\n', byte, b'\r', b'\n']);
        socket.write_all(&head.bytes().chain(chunks).chain(*b"0\r\n\r\n").collect::<Vec<_>>()).await.unwrap();
        socket
    };
    let ((shown, end), _socket) = tokio::join!(streamed(&client, hello()), serve);
    assert_eq!((shown.as_str(), end.unwrap().output_text.as_str()), ("世界 🌍", "世界 🌍"));
}

#[tokio::test]
async fn an_empty_account_is_asked_once() {
    let mut broke = Error::new(ErrorCode::QuotaExceeded, "You exceeded your current quota");
    broke.status = Some(429);
    let server = Loopback::start([Reply::error(broke)]).await;
    let error = server.builder("openai").build().unwrap().generate(hello()).await.unwrap_err();
    assert_eq!((error.code, error.status, server.request_count()), (ErrorCode::QuotaExceeded, Some(429), 1));
}

#[tokio::test]
async fn retry_layers_do_not_multiply() {
    in_each_protocol(vec![Reply::status(500); 2], async |inner, server| {
        let wrapper = Client::builder(inner.provider()).max_retries(1).build().unwrap();
        wrapper.agent("model").build().unwrap().prompt("Hello").await.unwrap_err();
        assert_eq!(server.request_count(), 2);
    })
    .await;
}

#[tokio::test]
async fn an_overload_inside_a_200_is_retried() {
    let overloaded = Reply::empty().then_fail(Error::new(ErrorCode::ProviderServerError, "Overloaded"));
    in_each_protocol([overloaded, Reply::text("fine")], async |client, _server| {
        assert_eq!(streamed(&client, hello()).await.0, "fine");
    })
    .await;
}

#[tokio::test]
async fn a_delay_stated_inside_a_stream_is_not_undercut() {
    let limited = Error::new(ErrorCode::RateLimited, "Rate limit reached. Please try again in 17 seconds.");
    let server = Loopback::start([Reply::empty().then_fail(limited)]).await;
    let client = server.builder("openai").max_retry_after(secs(10)).build().unwrap();
    assert_eq!(ask(&client, true).await.unwrap_err().retry_after_secs, Some(17));
}

#[tokio::test]
async fn text_never_appears_twice() {
    in_each_protocol([Reply::text("only once").reset()], async |client, _server| {
        let (shown, end) = streamed(&client, hello()).await;
        assert_eq!((shown.as_str(), end.unwrap_err().context.attempts.len()), ("only once", 1));
    })
    .await;
}

#[tokio::test]
async fn cancelled_work_reports_its_usage() {
    let server = Loopback::start([Reply::text("half").usage(Usage::new(70, 9)).stall()]).await;
    for client in [
        server.builder("anthropic").build().unwrap(),
        ScriptedModel::new([Reply::text("half").usage(Usage::new(70, 9))]).client(),
    ] {
        let token = CancellationToken::new();
        let mut stream = client.stream(request().cancellation_token(token.clone()).build().unwrap()).await.unwrap();
        while !matches!(stream.next().await.unwrap().unwrap(), StreamEvent::TextDelta { .. }) {}
        token.cancel();
        let error = stream.next().await.unwrap().unwrap_err();
        let usage = error.context.usage.unwrap();
        assert_eq!((usage.input_tokens, usage.output_tokens, usage.incomplete), (Some(70), None, true));
        assert_eq!((error.code, error.context.partial_text.as_deref()), (ErrorCode::Cancelled, Some("half")));
    }
}

#[tokio::test]
async fn cached_tokens_are_counted_once() {
    let mut usage = Usage::new(100, 5);
    usage.cached_tokens = Some(80);
    in_each_protocol([Reply::text("fine").usage(usage)], async |client, _server| {
        let usage = ask(&client, true).await.unwrap().usage;
        assert_eq!((usage.input_tokens, usage.cached_tokens), (Some(100), Some(80)));
    })
    .await;
}

#[tokio::test]
async fn a_key_reaches_no_url_error_event_or_output() {
    let key = Loopback::KEY;
    let echo = Reply::deltas(format!("It is {key}, yes").chars()).and_tool_call("send", json!({"key": key}));
    let refusal = Reply::error(Error::new(ErrorCode::ProviderServerError, format!("no such key: {key}")));
    in_each_protocol([echo.clone(), echo, refusal], async |client, server| {
        let mut stream = client.stream(hello()).await.unwrap();
        let (mut seen, mut shown) = (format!("{client:?}"), String::new());
        while let Some(event) = stream.next().await {
            seen += &format!("{event:?}");
            shown.extend(if let Ok(StreamEvent::TextDelta { text }) = event { Some(text) } else { None });
        }
        // One letter is never held back, or every answer would lag at each `s`.
        assert_eq!(shown, "It is s[redacted], yes");
        seen += &format!("{:?}", client.generate(hello()).await.unwrap());
        let events = Events::default();
        let error = client.generate(request().max_retries(0).on_event(events.observer()).build().unwrap()).await;
        seen += &format!("{:?} {:?} {}", error.unwrap_err(), events.take(), server.requests()[0].path);
        assert!(seen.contains("no such key: [redacted]") && !seen.contains(key), "{seen}");
    })
    .await;
}
