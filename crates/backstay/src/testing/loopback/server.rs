use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::tcp::WriteHalf;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::HttpRequest;
use super::anthropic::Anthropic;
use super::chat::Chat;
use super::dialect::{Dialect, status_of};
use super::gemini::Gemini;
use super::http::{END, chunk, head, send};
use super::responses::Responses;
use crate::error::Error;
use crate::testing::Reply;
use crate::testing::reply::{ReplyEnd, pause};
use crate::testing::script::Script;

pub(super) struct Server {
    pub(super) script: Script<HttpRequest>,
    pub(super) counts: watch::Sender<Counts>,
    rate: Mutex<Option<Rate>>,
}

#[derive(Default)]
pub(super) struct Counts {
    pub(super) received: usize,
    pub(super) refused: usize,
    pub(super) hung_up: usize,
}

struct Rate {
    interval: Duration,
    /// When the requests so far would be over, had they come evenly.
    busy_until: Instant,
}

#[derive(PartialEq)]
enum Connection {
    Keep,
    Close,
    Reset,
}

impl Server {
    pub(super) fn new(script: Script<HttpRequest>) -> Self {
        Self { script, counts: watch::Sender::default(), rate: Mutex::default() }
    }

    pub(super) fn enforce_rate(&self, per_minute: u32) {
        let rate = Rate { interval: Duration::from_secs(60) / per_minute.max(1), busy_until: Instant::now() };
        *self.rate.lock().unwrap_or_else(PoisonError::into_inner) = Some(rate);
    }

    pub(super) async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            match listener.accept().await {
                Ok((socket, _)) => drop(connections.spawn(self.clone().converse(socket))),
                // Out of file descriptors, until some connection ends.
                Err(_) => pause(Duration::from_millis(10)).await,
            }
            while connections.try_join_next().is_some() {}
        }
    }

    async fn converse(self: Arc<Self>, mut socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let (reader, mut writer) = socket.split();
        let mut reader = BufReader::new(reader);
        loop {
            let request = HttpRequest::read(&mut reader).await?;
            let dialect = dialect_of(&request.path);
            let streamed = request.is_streamed();
            let (reply, headers) = self.reply_to(request);
            let outcome = tokio::select! {
                biased;
                outcome = play(&mut writer, dialect, streamed, &reply, &headers) => outcome.ok(),
                _ = reader.fill_buf() => None,
            };
            match outcome {
                Some(Connection::Keep) => continue,
                Some(Connection::Close) => {}
                Some(Connection::Reset) => socket.set_zero_linger()?,
                None => self.counts.send_modify(|counts| counts.hung_up += 1),
            }
            return Ok(());
        }
    }

    fn reply_to(&self, request: HttpRequest) -> (Reply, String) {
        if let Some(wait) = self.over_rate() {
            self.counts.send_modify(|counts| counts.refused += 1);
            return (Reply::rate_limited(wait), String::new());
        }
        let (reply, mut number) = (self.script.answer(request), 0);
        self.counts.send_modify(|counts| {
            counts.received += 1;
            number = counts.received;
        });
        (reply, format!("x-request-id: req_{number}\r\nrequest-id: req_{number}\r\n"))
    }

    fn over_rate(&self) -> Option<Duration> {
        let (mut rate, now) = (self.rate.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        let rate = rate.as_mut()?;
        let burst = Duration::from_secs(1).saturating_sub(rate.interval);
        let wait = rate.busy_until.saturating_duration_since(now + burst);
        if wait.is_zero() {
            rate.busy_until = rate.busy_until.max(now) + rate.interval;
        }
        (!wait.is_zero()).then_some(wait)
    }
}

async fn play(
    socket: &mut WriteHalf<'_>,
    dialect: &dyn Dialect,
    streamed: bool,
    reply: &Reply,
    headers: &str,
) -> io::Result<Connection> {
    pause(reply.delay).await;
    match &reply.ending {
        ReplyEnd::Hang => return std::future::pending().await,
        ReplyEnd::Refused(error) => {
            let head = head(status_of(error), "application/json", &(headers.to_owned() + &advice(error)));
            send(socket, &[&head, &chunk(&dialect.error(error).to_string()), END]).await?;
            return Ok(Connection::Keep);
        }
        _ if streamed => play_stream(socket, dialect, reply, headers).await?,
        ending => {
            let mut body = dialect.whole(reply).to_string();
            match ending {
                ReplyEnd::Whole => {}
                ReplyEnd::Failed(error) => body = dialect.error(error).to_string(),
                ReplyEnd::KeepAlives(_) => body.clear(),
                _ => body.truncate(body.floor_char_boundary(body.len() / 2)),
            }
            let end =
                if matches!(ending, ReplyEnd::Whole | ReplyEnd::Failed(_) | ReplyEnd::Garbled) { END } else { "" };
            send(socket, &[&head(200, "application/json", headers), &chunk(&body), end]).await?;
        }
    }
    match reply.ending {
        ReplyEnd::Stall => std::future::pending().await,
        ReplyEnd::KeepAlives(every) => loop {
            tokio::time::sleep(every).await;
            send(socket, &[&chunk(if streamed { dialect.keep_alive() } else { "\n" })]).await?;
        },
        ReplyEnd::Cut if !streamed => Ok(Connection::Close),
        ReplyEnd::Reset => {
            // A reset discards what the client has not read yet.
            pause(Duration::from_millis(20)).await;
            Ok(Connection::Reset)
        }
        _ => Ok(Connection::Keep),
    }
}

async fn play_stream(socket: &mut WriteHalf<'_>, dialect: &dyn Dialect, reply: &Reply, more: &str) -> io::Result<()> {
    let events = dialect.events(reply);
    send(socket, &[&head(200, "text/event-stream", more), &chunk(&events.opening)]).await?;
    for delta in &events.deltas {
        pause(reply.pace).await;
        send(socket, &[&chunk(delta)]).await?;
    }
    let last = match &reply.ending {
        ReplyEnd::Whole => events.closing,
        ReplyEnd::Failed(error) => dialect.error_event(error),
        ReplyEnd::Garbled => "data: {\"type\": \"garb\n\n".to_owned() + &events.closing,
        ReplyEnd::Cut => String::new(),
        _ => return Ok(()),
    };
    send(socket, &[&chunk(&last), END]).await
}

/// The headers that say when and whether to retry.
fn advice(error: &Error) -> String {
    let mut headers = String::new();
    if let Some((exact, seconds)) = error.retry_after().zip(error.retry_after_secs) {
        headers += &format!("retry-after-ms: {}\r\nretry-after: {seconds}\r\n", exact.as_micros().div_ceil(1000));
    }
    if error.retryable != error.code.is_retryable() {
        headers += &format!("x-should-retry: {}\r\n", error.retryable);
    }
    headers
}

fn dialect_of(path: &str) -> &'static dyn Dialect {
    match path.split('?').next().unwrap_or(path) {
        path if path.ends_with("/responses") => &Responses,
        path if path.ends_with("/messages") => &Anthropic,
        path if path.contains("/models/") => &Gemini,
        _ => &Chat,
    }
}
