use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio_util::sync::WaitForCancellationFutureOwned;

use super::call::Call;
use super::endpoint::provider_panicked;
use super::watchdog::Watchdog;
use crate::call::{ChatResponse, ProviderEvent, ProviderStream, StreamEvent};
use crate::error::{Error, ErrorCode, Result};
use crate::model::{Bound, Usage};
use crate::secret::{Redactor, StreamRedactor, StreamTail};

/// One streamed attempt, from its headers on: bounded, cleaned of secrets, and watched for what an error must report.
pub(super) struct Reading {
    events: ProviderStream,
    watchdog: Watchdog,
    cancelled: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
    secrets: StreamRedactor,
    text_tail: StreamTail,
    reasoning_tail: StreamTail,
    argument_tails: BTreeMap<usize, StreamTail>,
    text: String,
    usage: Usage,
    /// The model has produced something.
    pub(super) began: bool,
    /// The caller has been handed some of it.
    pub(super) delivered: bool,
}

impl Reading {
    /// How many events that the caller never sees are taken in one poll, before other tasks get their turn.
    const MOST_UNSEEN: usize = 256;

    pub(super) fn new(call: &Call, events: ProviderStream) -> Self {
        Self {
            events,
            watchdog: Watchdog::new(call.deadline(), call.bound(Bound::Wire), call.bound(Bound::Stall)),
            cancelled: call.token().map(|token| Box::pin(token.clone().cancelled_owned())),
            secrets: StreamRedactor::new(call.redactor().for_model_text()),
            text_tail: StreamTail::default(),
            reasoning_tail: StreamTail::default(),
            argument_tails: BTreeMap::new(),
            text: String::new(),
            usage: Usage::default(),
            began: false,
            delivered: false,
        }
    }

    /// The next event for the caller. After `Done` or an error, the attempt is over.
    pub(super) fn poll_event(&mut self, call: &Call, cx: &mut Context<'_>) -> Poll<Result<StreamEvent>> {
        if call.token().is_some_and(|token| token.is_cancelled()) {
            return Poll::Ready(Err(Error::cancelled()));
        }
        for _ in 0..Self::MOST_UNSEEN {
            self.watchdog.check(cx)?;
            let polled = catch_unwind(AssertUnwindSafe(|| self.events.as_mut().poll_next(cx)));
            let Poll::Ready(item) = polled.map_err(provider_panicked)? else { return self.poll_stopped(cx).map(Err) };
            self.watchdog.heard_bytes();
            match item.ok_or_else(|| self.ended_early())?? {
                ProviderEvent::Event(event) => {
                    if let Some(event) = self.pass(event) {
                        return Poll::Ready(Ok(event));
                    }
                }
                ProviderEvent::Progress => self.watchdog.heard_output(),
                ProviderEvent::KeepAlive => {}
            }
        }
        cx.waker().wake_by_ref();
        self.poll_stopped(cx).map(Err)
    }

    pub(super) fn redactor(&self) -> &Redactor {
        self.secrets.redactor()
    }

    /// What the attempt is known to have spent, were it to end now.
    pub(super) fn usage_so_far(&self) -> Usage {
        self.usage + Usage::unreported()
    }

    /// Adds the partial text and the usage to the error that ended the attempt.
    pub(super) fn explain(&mut self, mut error: Error) -> Error {
        error.context.partial_text = Some(std::mem::take(&mut self.text)).filter(|text| !text.is_empty());
        let abandoned = matches!(error.code, ErrorCode::Timeout | ErrorCode::Cancelled);
        if error.context.usage.is_none() && (self.began || abandoned || self.usage != Usage::default()) {
            error.context.usage = Some(self.usage_so_far());
        }
        error
    }

    /// The events that close the stream of an accepted reply.
    pub(super) fn last_events(&mut self, response: Box<ChatResponse>) -> VecDeque<Result<StreamEvent>> {
        let (reasoning, text) = if self.began {
            (self.secrets.finish(&mut self.reasoning_tail), self.secrets.finish(&mut self.text_tail))
        } else {
            // A server that ignored the request to stream gave no deltas.
            let whole = |text: &String| (!text.is_empty()).then(|| text.clone());
            (whole(&response.reasoning_text), whole(&response.output_text))
        };
        let mut events = VecDeque::new();
        events.extend(reasoning.map(|text| Ok(StreamEvent::ReasoningDelta { text })));
        events.extend(text.map(|text| Ok(StreamEvent::TextDelta { text })));
        for (&index, tail) in &mut self.argument_tails {
            let rest = self.secrets.finish(tail);
            events.extend(rest.map(|arguments| Ok(StreamEvent::ToolCallDelta { index, name: None, arguments })));
        }
        events.extend(response.tool_calls.iter().map(|call| Ok(StreamEvent::ToolCall { call: call.clone().into() })));
        events.push_back(Ok(StreamEvent::Done { response }));
        events
    }

    /// Notes one of the provider's events, and gives what the caller may see of it now.
    fn pass(&mut self, mut event: StreamEvent) -> Option<StreamEvent> {
        let empty = match &mut event {
            StreamEvent::TextDelta { text } | StreamEvent::ReasoningDelta { text } if text.is_empty() => return None,
            StreamEvent::TextDelta { text } => {
                self.secrets.filter(&mut self.text_tail, text);
                self.text.push_str(text);
                text.is_empty()
            }
            StreamEvent::ReasoningDelta { text } => {
                self.secrets.filter(&mut self.reasoning_tail, text);
                text.is_empty()
            }
            StreamEvent::ToolCallDelta { name: None, arguments, .. } if arguments.is_empty() => return None,
            StreamEvent::ToolCallDelta { index, name, arguments } => {
                if !self.secrets.redactor().is_empty() {
                    self.secrets.filter(self.argument_tails.entry(*index).or_default(), arguments);
                    name.iter_mut().for_each(|name| _ = self.secrets.redactor().redact_string(name));
                }
                name.is_none() && arguments.is_empty()
            }
            StreamEvent::Usage { usage } => {
                self.usage = **usage;
                self.watchdog.consumer_left();
                return Some(event);
            }
            StreamEvent::Done { .. } => return Some(event),
            // Whole calls are taken from the response, once that has been checked. Only the client restarts.
            StreamEvent::ToolCall { .. } | StreamEvent::Restarted { .. } => return None,
        };
        self.began = true;
        self.watchdog.heard_output();
        self.delivered |= !empty;
        (!empty).then_some(event)
    }

    fn poll_stopped(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        if self.cancelled.as_mut().is_some_and(|cancelled| cancelled.as_mut().poll(cx).is_ready()) {
            return Poll::Ready(Error::cancelled());
        }
        self.watchdog.poll_expired(cx)
    }

    fn ended_early(&self) -> Error {
        if self.began {
            Error::new(ErrorCode::StreamProtocol, "the stream ended with no sign that the reply was whole")
        } else {
            Error::new(ErrorCode::Transport, "the stream ended before any output")
        }
    }
}
