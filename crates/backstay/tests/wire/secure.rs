//! TLS, and HTTP/2 for those who bring a client that speaks it.

use std::sync::Arc;
use std::time::Duration;

use backstay::providers::{Builder, by_name};
use backstay::testing::{Loopback, Reply};
use backstay::{ChatResponse, Client, ErrorCode, Result, StreamEvent};
use bytes::Bytes;
use futures_util::TryStreamExt;
use h2::server::SendResponse;
use http::{Request, Response};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;

use crate::{KEY, hello};

const PROTOCOLS: [&str; 4] = ["openai", "openai-compatible", "anthropic", "google"];

/// A gateway before a loopback provider. Over HTTP/2 it takes two streams at once, announces no length, and ends each
/// body with an empty frame.
struct Gateway {
    url: String,
    certificate: String,
}

impl Gateway {
    async fn before(provider: &Loopback) -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let tls = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut tls = tls.with_single_cert(vec![made.cert.der().clone()], made.signing_key.into()).unwrap();
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let (tls, listener) = (TlsAcceptor::from(Arc::new(tls)), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let gateway = Self { url: format!("https://{}", listener.local_addr().unwrap()), certificate: made.cert.pem() };
        let (upstream, http) = (provider.url(), reqwest::Client::builder().no_proxy().build().unwrap());
        tokio::spawn(async move {
            loop {
                let handshake = tls.accept(listener.accept().await.unwrap().0);
                let (upstream, http) = (upstream.clone(), http.clone());
                tokio::spawn(async move {
                    let mut socket = handshake.await.ok()?;
                    if socket.get_ref().1.alpn_protocol() != Some(b"h2") {
                        let mut plain = TcpStream::connect(upstream.trim_start_matches("http://")).await.ok()?;
                        return tokio::io::copy_bidirectional(&mut socket, &mut plain).await.ok().map(drop);
                    }
                    let mut connection =
                        h2::server::Builder::new().max_concurrent_streams(2).handshake(socket).await.ok()?;
                    while let Some(Ok((request, response))) = connection.accept().await {
                        let target = http.post(format!("{upstream}{}", request.uri().path_and_query()?));
                        tokio::spawn(relay(request, target, response));
                    }
                    Some(())
                });
            }
        });
        gateway
    }

    fn untrusting(&self, provider: &str) -> Builder {
        by_name(provider).unwrap().base_url(&self.url).api_key(KEY).ignore_proxy_variables().max_retries(0)
    }

    fn trusting(&self, provider: &str) -> Builder {
        self.untrusting(provider).root_certificates(self.certificate.clone())
    }

    fn over_http2(&self, provider: &str) -> Client {
        self.trusting(provider).http_client(reqwest::Client::builder()).build().unwrap()
    }
}

/// Giving up drops the stream, which resets it.
async fn relay(
    request: Request<h2::RecvStream>,
    to: reqwest::RequestBuilder,
    mut back: SendResponse<Bytes>,
) -> Option<()> {
    let (mut incoming, mut body) = (request.into_body(), Vec::new());
    while let Some(chunk) = incoming.data().await {
        body.extend(chunk.ok()?);
    }
    let mut answer = to.body(body).send().await.ok()?;
    let head = Response::builder().status(answer.status()).body(()).unwrap();
    let mut stream = back.send_response(head, false).ok()?;
    loop {
        tokio::select! {
            _ = std::future::poll_fn(|cx| stream.poll_reset(cx)) => return None,
            chunk = answer.chunk() => match chunk.ok()? {
                Some(chunk) => stream.send_data(chunk, false).ok()?,
                None => return stream.send_data(Bytes::new(), true).ok(),
            },
        }
    }
}

async fn ask(client: &Client, stream: bool) -> Result<ChatResponse> {
    if !stream {
        return client.generate(hello()).await;
    }
    match client.stream(hello()).await?.try_collect::<Vec<_>>().await?.pop() {
        Some(StreamEvent::Done { response }) => Ok(*response),
        last => panic!("{last:?}"),
    }
}

#[tokio::test]
async fn replies_and_failures_come_through_in_every_protocol() {
    // Longer than a frame, and than the window that a connection starts with.
    let long = "Grüße, 世界! ".repeat(8000);
    let provider = Loopback::start([]).await;
    let gateway = Gateway::before(&provider).await;
    for name in PROTOCOLS {
        let client = gateway.over_http2(name);
        for stream in [false, true] {
            for text in ["Hi", &long] {
                provider.push(Reply::deltas([text]).and_tool_call("find", json!({"id": 7})));
                let response = ask(&client, stream).await.unwrap();
                assert!(response.output_text == text && response.tool_calls[0].arguments == json!({"id": 7}));
            }
            provider.push(Reply::status(401));
            assert_eq!(ask(&client, stream).await.unwrap_err().code, ErrorCode::AuthFailed);
            provider.push(Reply::text("half").reset());
            assert_eq!(ask(&client, stream).await.unwrap_err().code, ErrorCode::Transport, "{name}, stream: {stream}");
        }
        provider.push(Reply::text("half").cut());
        assert_eq!(ask(&client, true).await.unwrap_err().code, ErrorCode::StreamProtocol, "{name}");
    }
}

#[tokio::test]
async fn a_dropped_stream_is_reset_and_its_neighbour_goes_on() {
    let provider = Loopback::start([Reply::deltas(["So far"]).stall(), Reply::text("Hi")]).await;
    let client = Gateway::before(&provider).await.over_http2("openai-compatible");
    let mut stalled = client.stream(hello()).await.unwrap();
    stalled.next().await.unwrap().unwrap();
    let neighbour = client.stream(hello()).await.unwrap();
    drop(stalled);
    provider.hung_up(1).await;
    assert!(matches!(neighbour.try_collect::<Vec<_>>().await.unwrap().pop(), Some(StreamEvent::Done { .. })));
}

#[tokio::test]
async fn a_certificate_that_is_not_trusted_gets_no_request() {
    let provider = Loopback::start([]).await;
    let client = Gateway::before(&provider).await.untrusting("openai").build().unwrap();
    let error = client.generate(hello()).await.unwrap_err();
    assert!(error.code == ErrorCode::Transport && error.message.contains("certificate"), "{error}");
}

#[tokio::test]
async fn by_default_calls_do_not_queue_behind_a_servers_limit_on_streams() {
    let provider = Loopback::from_fn(|_| Reply::deltas(["So far"]).stall()).await;
    let client = Gateway::before(&provider).await.trusting("openai").timeout(Duration::from_secs(60)).build().unwrap();
    let mut open = Vec::new();
    for _ in 0..5 {
        open.push(client.stream(hello()).await.unwrap());
    }
    assert_eq!(provider.request_count(), 5);
}
