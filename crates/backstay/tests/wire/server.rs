//! An HTTP server that answers with exact bytes, and records what it was sent.
#![allow(dead_code)]

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

#[derive(Clone, Debug)]
pub struct Received {
    /// The request line and the headers.
    pub head: String,
    pub body: Value,
    /// Counted from zero.
    pub connection: usize,
}

pub struct Server {
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

type Answer = Arc<dyn Fn(&Received) -> String + Send + Sync>;

impl Server {
    pub async fn start(answer: impl Fn(&Received) -> String + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), received: Arc::default() };
        let (received, answer): (_, Answer) = (server.received.clone(), Arc::new(answer));
        tokio::spawn(async move {
            for connection in 0.. {
                let (socket, _) = listener.accept().await.unwrap();
                tokio::spawn(serve(BufReader::new(socket), connection, answer.clone(), received.clone()));
            }
        });
        server
    }

    pub async fn always(response: String) -> Self {
        Self::start(move |_| response.clone()).await
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}

async fn serve(
    mut socket: BufReader<TcpStream>,
    connection: usize,
    answer: Answer,
    all: Arc<Mutex<Vec<Received>>>,
) -> Option<()> {
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            socket.read_line(&mut head).await.ok().filter(|read| *read > 0)?;
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        socket.read_exact(&mut body).await.ok()?;
        let request = Received { head, body: serde_json::from_slice(&body).unwrap_or_default(), connection };
        let response = answer(&request);
        all.lock().unwrap().push(request);
        socket.write_all(response.as_bytes()).await.ok()?;
    }
}

/// A response. Each of `headers` ends in CR LF.
pub fn http(status: u16, headers: &str, body: impl ToString) -> String {
    let body = body.to_string();
    format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}", body.len())
}

/// A reply that says "Hi" in all four protocols at once.
pub fn hi() -> String {
    let body = json!({
        "choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}],
        "output": [{"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}],
        "content": [{"type": "text", "text": "Hi"}],
        "stop_reason": "end_turn",
        "candidates": [{"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}],
        "usage": {"input_tokens": 1000, "output_tokens": 100, "cost": 0.25},
    });
    http(200, "x-request-id: req_1\r\n", body)
}
