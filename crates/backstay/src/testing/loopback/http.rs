//! As little HTTP/1.1 as a client's POST needs. A real server would refuse to make the faults.

use std::io;

use serde_json::Value;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// In bytes, with its headers. The connection of a larger one is closed.
const LARGEST_REQUEST: u64 = 128 << 20;

/// A request that a [`Loopback`](super::Loopback) received.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HttpRequest {
    /// The path and the query.
    pub path: String,
    /// The headers, with their names in lower case.
    pub headers: Vec<(String, String)>,
    /// The body, or null if it is not JSON.
    pub body: Value,
}

impl HttpRequest {
    /// The first header of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// Whether it asks for a stream.
    pub fn is_streamed(&self) -> bool {
        self.path.contains(":streamGenerateContent") || self.body.get("stream") == Some(&Value::Bool(true))
    }

    pub(super) async fn read(socket: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Self> {
        let socket = &mut socket.take(LARGEST_REQUEST);
        let path = line(socket).await?.split(' ').nth(1).unwrap_or_default().to_owned();
        let mut request = Self { path, headers: Vec::new(), body: Value::Null };
        while let Some((name, value)) = line(socket).await?.split_once(':') {
            request.headers.push((name.to_ascii_lowercase(), value.trim().to_owned()));
        }
        let length = request.header("content-length").unwrap_or("0").parse().map_err(io::Error::other)?;
        let mut body = Vec::new();
        if length > socket.limit() || (socket.take(length).read_to_end(&mut body).await? as u64) < length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        request.body = serde_json::from_slice(&body).unwrap_or_default();
        Ok(request)
    }
}

async fn line(socket: &mut (impl AsyncBufRead + Unpin)) -> io::Result<String> {
    let mut line = String::new();
    match socket.read_line(&mut line).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line),
    }
}

/// The head of a chunked response. Each of `headers` ends in CRLF.
pub(super) fn head(status: u16, content_type: &str, headers: &str) -> String {
    format!("HTTP/1.1 {status} Scripted\r\ncontent-type: {content_type}\r\ntransfer-encoding: chunked\r\n{headers}\r\n")
}

pub(super) const END: &str = "0\r\n\r\n";

pub(super) fn chunk(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{:x}\r\n{text}\r\n", text.len()) }
}

pub(super) async fn send(socket: &mut (impl AsyncWrite + Unpin), pieces: &[&str]) -> io::Result<()> {
    socket.write_all(pieces.concat().as_bytes()).await
}
