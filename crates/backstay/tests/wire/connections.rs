use std::time::Duration;

use backstay::providers::by_name;
use backstay::{Bound, Client, ErrorCode, StreamEvent};
use futures_util::TryStreamExt;
use tokio::net::TcpListener;

use crate::server::{Server, hi, http};
use crate::{builder, hello};

async fn streamed_text(client: &Client) -> String {
    let events: Vec<_> = client.stream(hello()).await.unwrap().try_collect().await.unwrap();
    assert!(matches!(events.last(), Some(StreamEvent::Done { .. })));
    events
        .into_iter()
        .filter_map(|event| if let StreamEvent::TextDelta { text } = event { Some(text) } else { None })
        .collect()
}

fn chunked_stream(end: &str) -> String {
    let events =
        "data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n";
    format!("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n{events}\r\n{end}", events.len())
}

#[tokio::test]
async fn a_connection_is_used_again_after_a_stream() {
    let server = Server::always(chunked_stream("0\r\n\r\n")).await;
    let client = builder("openai-compatible", &server).build().unwrap();
    for _ in 0..20 {
        assert_eq!(streamed_text(&client).await, "Hi");
    }
    // A request may start while the last one's connection is still on its way to the pool.
    assert!(server.received().iter().all(|request| request.connection < 5));
}

#[tokio::test]
async fn a_server_that_lingers_after_its_last_event_holds_nothing_up() {
    let server = Server::always(chunked_stream("")).await;
    let client = builder("openai-compatible", &server).timeout(Duration::from_secs(30)).build().unwrap();
    assert_eq!(streamed_text(&client).await, "Hi");
}

#[tokio::test]
async fn a_whole_reply_to_a_stream_request_is_streamed() {
    let server = Server::always(hi()).await;
    for provider in ["openai", "anthropic", "google", "openai-compatible"] {
        assert_eq!(streamed_text(&builder(provider, &server).build().unwrap()).await, "Hi", "{provider}");
    }
}

#[tokio::test]
async fn connect_timeout_covers_the_handshake_and_is_set_by_the_request() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", silent.local_addr().unwrap());
    let no_roots = reqwest::Client::builder().tls_certs_only([]).no_proxy();
    let client = by_name("vllm").unwrap().base_url(url).http_client(no_roots).max_retries(0).build().unwrap();
    let request = hello().into_builder().connect_timeout(Duration::from_millis(50)).build().unwrap();
    let error = client.generate(request).await.unwrap_err();
    assert_eq!((error.code, error.context.bound.unwrap().name), (ErrorCode::Timeout, Bound::Connect));
    assert!(error.message.contains("connect_timeout of 50ms (set on the request)"), "{error}");
}

#[tokio::test]
async fn a_proxy_carries_the_request() {
    let (proxy, origin) = (Server::always(hi()).await, Server::always(http(500, "", "")).await);
    let client = builder("openai", &origin).proxy(&proxy.url).ignore_proxy_variables().build().unwrap();
    assert_eq!(client.generate(hello()).await.unwrap().output_text, "Hi");
    assert!(proxy.received()[0].head.starts_with(&format!("POST {}/responses ", origin.url)));
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused_before_it_is_read() {
    let server = Server::always("HTTP/1.1 200 OK\r\ncontent-length: 99999999999\r\n\r\n".into()).await;
    let error = builder("openai", &server).build().unwrap().generate(hello()).await.unwrap_err();
    assert!(error.code == ErrorCode::InvalidResponse && error.message.contains("64 MiB"), "{error}");
}
