//! A server, and requests to it as they are on the wire.

use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::Child;

use crate::support::{PATIENCE, Project};

pub const MANIFEST: &str = r#"
[agents.hello]
provider = "scripted"
model = "none"
script = [{ text = "Hello." }]

[agents.refunder]
provider = "scripted"
model = "none"
tools = ["refund"]
script = [{ tool = "refund", arguments = { id = 7 } }, { text = "Done." }]

[agents.twice]
provider = "scripted"
model = "none"
tools = ["refund"]
script = [{ tool = "refund", arguments = { id = 7 } }, { tool = "refund", arguments = { id = 8 } }, { text = "Done." }]

[agents.sleeper]
provider = "scripted"
model = "none"
tools = ["sleep"]
script = [{ tool = "sleep", arguments = {} }, { text = "Awake." }]

[tools.refund]
description = "Refund an order"
command = ["sh", "-c", "cat >> refunds"]
parameters = { type = "object", properties = { id = { type = "integer" } } }
approval = true

[tools.sleep]
description = "Sleep"
command = ["sh", "-c", "touch asleep; exec sleep 600"]
parameters = { type = "object" }

[jobs.daily]
agent = "hello"
prompt = "Hi"
every = "24h"
"#;

pub struct Served {
    pub process: Child,
    /// `127.0.0.1:PORT`.
    pub address: String,
    pub token: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

impl Served {
    pub async fn start(project: &Project, more: &[&str]) -> Self {
        let mut command = project.command(&["serve", "--json", "--listen", "127.0.0.1:0"]);
        let mut process = command.args(more).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let line = tokio::time::timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().unwrap();
        let announced: Value = serde_json::from_str(&line).unwrap();
        let address = announced["url"].as_str().expect(&line).trim_start_matches("http://").to_owned();
        let token = std::fs::read_to_string(project.path(announced["token_path"].as_str().unwrap())).unwrap();
        Self { process, address, token: token.trim().to_owned() }
    }

    /// HTTP/1.0, so that the body is all that follows the head. `headers` replace the host and the token.
    pub async fn open(&self, request: &str, headers: &[(&str, &str)], body: &str) -> TcpStream {
        let (bearer, length) = (format!("Bearer {}", self.token), body.len().to_string());
        let usual = [("host", self.address.as_str()), ("authorization", &bearer), ("content-length", &length)];
        let usual = usual.into_iter().filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
        let all = usual.chain(headers.iter().copied()).filter(|(_, value)| !value.is_empty());
        let head: String = all.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut socket = TcpStream::connect(&self.address).await.unwrap();
        socket.write_all(format!("{request} HTTP/1.0\r\n{head}\r\n{body}").as_bytes()).await.unwrap();
        socket
    }

    pub async fn send(&self, request: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let text = read_all(self.open(request, headers, body).await).await;
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Reply { status: head.split(' ').nth(1).unwrap().parse().unwrap(), head: head.to_lowercase(), body: body.into() }
    }

    pub async fn call(&self, request: &str, body: Value, status: u16) -> Value {
        let reply = self.send(request, &[], &if body.is_null() { String::new() } else { body.to_string() }).await;
        assert_eq!(reply.status, status, "{request}: {reply:?}");
        serde_json::from_str(&reply.body).unwrap()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.call(&format!("GET {path}"), Value::Null, 200).await
    }

    /// The run, once it has this status.
    pub async fn run_when(&self, id: &str, status: &str) -> Value {
        let wait = async {
            loop {
                let reply = self.send(&format!("GET /api/runs/{id}"), &[], "").await;
                match serde_json::from_str::<Value>(&reply.body).unwrap() {
                    run if run["status"] == status => return run,
                    _ => tokio::time::sleep(Duration::from_millis(25)).await,
                }
            }
        };
        tokio::time::timeout(PATIENCE, wait).await.unwrap_or_else(|_| panic!("{id} never came to be {status}"))
    }
}

pub async fn read_all(mut socket: TcpStream) -> String {
    let mut text = String::new();
    tokio::time::timeout(PATIENCE, socket.read_to_string(&mut text)).await.unwrap().unwrap();
    text
}
