use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;

use crate::support::{PATIENCE, Project, Ran, finish};

/// A job of the agent `a` that fires only when it is triggered.
pub const JOB: &str = "\n[jobs.j]\nagent = 'a'\nprompt = 'confidential'\nat = '2999-01-01T00:00:00Z'\n";

pub struct Served {
    child: Child,
    address: String,
    token: String,
}

impl Served {
    pub async fn start(project: &Project, variables: &[(&str, &str)]) -> Self {
        let mut command = project.command(&["serve", "--json", "--listen", "127.0.0.1:0"]);
        let (mut child, mut line) = (command.envs(variables.iter().copied()).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).await.unwrap();
        let started: Value = serde_json::from_str(&line).unwrap();
        let url = started["url"].as_str().unwrap_or_else(|| panic!("{line}"));
        let token = project.read(started["token_path"].as_str().unwrap()).unwrap().trim().to_owned();
        Self { child, address: url.trim_start_matches("http://").trim_end_matches('/').to_owned(), token }
    }

    /// The first scrape that has `wanted`.
    pub async fn scrape_with(&self, wanted: &str) -> String {
        let (Self { address, token, .. }, began) = (self, std::time::Instant::now());
        loop {
            let mut socket = tokio::net::TcpStream::connect(address).await.unwrap();
            let request = format!("GET /metrics HTTP/1.0\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\n\r\n");
            socket.write_all(request.as_bytes()).await.unwrap();
            let mut response = String::new();
            socket.read_to_string(&mut response).await.unwrap();
            let (head, body) = response.split_once("\r\n\r\n").unwrap();
            assert!(head.contains("text/plain; version=0.0.4") && began.elapsed() < PATIENCE, "{response}");
            if body.contains(wanted) {
                return body.to_owned();
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub async fn stop(self) -> Ran {
        kill_process(Pid::from_raw(self.child.id().unwrap().cast_signed()).unwrap(), Signal::TERM).unwrap();
        finish(self.child).await
    }
}
