//! A streamable HTTP server on a bare socket, so that a test can break any exchange.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Debug)]
pub struct Request {
    /// The request line and the headers.
    pub head: String,
    pub body: Value,
}

impl Request {
    pub fn is(&self, method: &str) -> bool {
        self.body["method"] == method || self.head.starts_with(method)
    }

    pub fn answer(&self, result: Value) -> String {
        json!({"jsonrpc": "2.0", "id": self.body["id"], "result": result}).to_string()
    }

    pub fn say(&self, text: &str) -> String {
        self.answer(json!({"content": [{"type": "text", "text": text}]}))
    }
}

pub enum Answer {
    /// A status, a header and a body.
    Http(u16, String, String),
    HangUp,
    Silence,
}

impl Answer {
    pub fn of(status: u16, kind: &str, body: impl Into<String>) -> Self {
        Self::Http(status, format!("content-type: {kind}"), body.into())
    }
}

type Script = dyn Fn(&Request) -> Option<Answer> + Send + Sync;

pub struct WebServer {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    _task: AbortOnDropHandle<()>,
}

impl WebServer {
    /// Where `script` gives nothing, it behaves well.
    pub async fn start(script: impl Fn(&Request) -> Option<Answer> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let (script, requests): (Arc<Script>, Arc<Mutex<_>>) = (Arc::new(script), Arc::default());
        let seen = Arc::clone(&requests);
        let task = tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(BufReader::new(socket), Arc::clone(&script), Arc::clone(&seen)));
            }
        });
        Self { url, requests, _task: AbortOnDropHandle::new(task) }
    }

    pub fn heard(&self, method: &str) -> Vec<Request> {
        self.requests.lock().unwrap().iter().filter(|request| request.is(method)).cloned().collect()
    }
}

async fn serve(mut socket: BufReader<TcpStream>, script: Arc<Script>, seen: Arc<Mutex<Vec<Request>>>) -> Option<()> {
    let mut head = String::new();
    while socket.read_line(&mut head).await.ok()? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    socket.read_exact(&mut body).await.ok()?;
    let request = Request { head, body: serde_json::from_slice(&body).unwrap_or_default() };
    seen.lock().unwrap().push(request.clone());
    match script(&request).unwrap_or_else(|| usual(&request)) {
        Answer::Http(status, header, body) => {
            let reply =
                format!("HTTP/1.1 {status} X\r\n{header}\r\nmcp-session-id: s\r\nconnection: close\r\n\r\n{body}");
            socket.write_all(reply.as_bytes()).await.ok()
        }
        Answer::HangUp => None,
        Answer::Silence => std::future::pending().await,
    }
}

fn usual(request: &Request) -> Answer {
    let body = match request.body["method"].as_str() {
        Some("initialize") => request.answer(
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "web", "version": "1"}}),
        ),
        Some("tools/list") => request.answer(json!({"tools": [{"name": "act", "inputSchema": {"type": "object"}}]})),
        Some("tools/call") => request.say("done"),
        Some("ping") => request.answer(json!({})),
        _ => return Answer::of(if request.is("GET") { 405 } else { 202 }, "text/plain", ""),
    };
    Answer::of(200, "application/json", body)
}
