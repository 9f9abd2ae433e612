//! Turns the bytes of a 2xx response into a response, or into events that end with one.

use std::sync::Arc;

use super::json::Malformed;
use super::reply::{Reply, State};
use super::sse::{Event, Framer};
use super::{Codec, Dialect, failure};
use crate::call::{ChatResponse, ProviderEvent, StreamEvent};
use crate::error::{Error, ErrorCode, Result};
use crate::model::{Origin, Usage};

impl Codec {
    /// Reads a whole response.
    pub(crate) fn decode(&self, model: &str, body: &[u8]) -> Result<ChatResponse> {
        let mut reply = Reply::default();
        fold_body(self.protocol.dialect(), body, &mut reply)?;
        Ok(self.respond(model, &mut reply))
    }

    fn respond(&self, model: &str, reply: &mut Reply) -> ChatResponse {
        self.vet_cost(&mut reply.usage);
        reply.take_response(Origin { provider: self.provider.clone(), model: model.to_owned() })
    }

    /// Servers put all sorts of units in `cost`.
    fn vet_cost(&self, usage: &mut Usage) {
        usage.cost_usd = usage.cost_usd.filter(|_| self.server.reports_cost);
    }
}

fn fold_body(dialect: &dyn Dialect, body: &[u8], reply: &mut Reply) -> Result<()> {
    let json = body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(body);
    let folded = dialect.body(json, reply);
    let mut error = match (folded, reply.state) {
        (_, State::Failed) => failure::in_band(json),
        (Err(why), _) => failure::unreadable(ErrorCode::InvalidResponse, "the response", why, body),
        (Ok(()), State::Unstarted) if failure::is_error(json) => failure::in_band(json),
        (Ok(()), State::Unstarted) => {
            failure::unreadable(ErrorCode::InvalidResponse, "the response", "it holds no reply", body)
        }
        (Ok(()), _) => return Ok(()),
    };
    error.context.usage = spent(reply);
    Err(error)
}

/// The usage of a reply that failed. The last counts come at the end, so these are lower bounds.
fn spent(reply: &Reply) -> Option<Usage> {
    let usage = Usage { cost_usd: None, incomplete: true, ..reply.usage };
    (reply.has_output || usage.total_tokens().is_some()).then_some(usage)
}

/// Reads one streamed response. Feed it until it [is over](Self::is_over), taking the events as they come.
pub(crate) struct StreamDecoder {
    codec: Arc<Codec>,
    dialect: &'static dyn Dialect,
    model: Arc<str>,
    framer: Framer,
    reply: Reply,
    /// Waits until the events before it have been taken.
    error: Option<Error>,
    over: bool,
}

impl StreamDecoder {
    pub(crate) fn new(codec: Arc<Codec>, model: Arc<str>) -> Self {
        let dialect = codec.protocol.dialect();
        Self { codec, dialect, model, framer: Framer::default(), reply: Reply::streamed(), error: None, over: false }
    }

    /// Whether `Done` or an error is the last of the events left.
    pub(crate) fn is_over(&self) -> bool {
        self.over
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    #[inline]
    pub(crate) fn next_event(&mut self) -> Option<Result<ProviderEvent>> {
        match self.reply.events.as_mut()?.pop_front() {
            Some(ProviderEvent::Event(StreamEvent::Usage { mut usage })) => {
                self.codec.vet_cost(&mut usage);
                Some(Ok(ProviderEvent::Event(StreamEvent::Usage { usage })))
            }
            Some(event) => Some(Ok(event)),
            None => self.error.take().map(Err),
        }
    }

    /// Consumes `input` up to the end of its next event, so that no more is decoded than the caller has asked for.
    #[inline]
    pub(crate) fn feed(&mut self, input: &mut &[u8]) {
        let folded = match self.framer.next(input) {
            Ok(None) => return,
            Ok(Some(event)) => fold_event(self.dialect, &event, &mut self.reply),
            Err(why) => Err(malformed(why, b"")),
        };
        if folded.is_err() || self.reply.state == State::Ended {
            self.conclude(folded);
        }
    }

    /// Says that no more bytes will come. `broken` is the error, if the connection did not end cleanly.
    pub(crate) fn end(&mut self, broken: Option<Error>) {
        let outcome = self.outcome(broken);
        self.conclude(outcome);
    }

    fn outcome(&mut self, broken: Option<Error>) -> Result<()> {
        // Some servers leave out the last blank line. JSON that parses is whole, so it can be trusted without one.
        let before = self.reply.state;
        let last = self.framer.unclosed().map_or(Ok(()), |event| fold_event(self.dialect, &event, &mut self.reply));
        if last.is_err() && self.reply.state != State::Failed {
            // An event that was cut proves nothing, even if its finish reason came before the cut.
            self.reply.state = before;
        }
        let stray = self.framer.stray();
        match (self.reply.state, broken) {
            (State::Failed, _) => last,
            (State::Ended, _) => Ok(()),
            // Gemini writes an error that comes mid-stream as bare JSON.
            _ if failure::is_error(stray) => Err(failure::in_band(stray)),
            (State::Whole, _) => Ok(()),
            (_, Some(broken)) => Err(broken),
            (State::MaybeWhole, None) if last.is_ok() && stray.is_empty() => Ok(()),
            // The server ignored the request to stream. What is shorter than `data:` may be an event that was cut.
            (State::Unstarted, None) if stray.len() > "data:".len() => fold_body(self.dialect, stray, &mut self.reply),
            _ => Err(cut_short(&self.reply)),
        }
    }

    fn conclude(&mut self, outcome: Result<()>) {
        self.over = true;
        self.framer = Framer::default();
        match outcome {
            Ok(()) => {
                let response = Box::new(self.codec.respond(&self.model, &mut self.reply));
                let events = self.reply.events.get_or_insert_default();
                events.push_back(ProviderEvent::Event(StreamEvent::Done { response }));
            }
            Err(mut error) => {
                error.context.partial_text = Some(self.reply.text()).filter(|text| !text.is_empty());
                error.context.usage = spent(&self.reply);
                self.error = Some(error);
            }
        }
    }
}

#[inline]
fn fold_event(dialect: &dyn Dialect, event: &Event<'_>, reply: &mut Reply) -> Result<()> {
    if event.named_error {
        reply.state = State::Failed;
    } else if event.data == b"[DONE]" {
        if !(matches!(reply.state, State::Whole | State::MaybeWhole) || dialect.ends_at_done(reply)) {
            return Err(cut_short(reply));
        }
        reply.state = State::Ended;
    } else if !event.data.is_empty() {
        let folded = dialect.event(event.data, reply);
        if reply.state != State::Failed {
            return folded.map_err(|why| malformed(why, event.data));
        }
    }
    if reply.state == State::Failed { Err(failure::in_band(event.data)) } else { Ok(()) }
}

fn malformed(why: Malformed, event: &[u8]) -> Error {
    failure::unreadable(ErrorCode::StreamProtocol, "the stream", why, event)
}

fn cut_short(reply: &Reply) -> Error {
    if reply.has_output {
        Error::new(ErrorCode::StreamProtocol, "the stream ended with no sign that the reply is complete")
    } else {
        Error::new(ErrorCode::Transport, "the stream ended before any output")
    }
}
