use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::time::{Instant, Sleep};

use crate::error::Error;
use crate::model::{Bound, EffectiveBound};
use crate::policy::Deadline;

/// Applies every bound of a streamed attempt with one timer.
///
/// An event only sets a flag. The clock is read when the provider has nothing more to give, which is when its silence
/// begins, however long the consumer took over the events before. The timer is moved only when it fires too early.
pub(super) struct Watchdog {
    timer: Pin<Box<Sleep>>,
    deadline: Deadline,
    wire: EffectiveBound,
    stall: EffectiveBound,
    /// `None` when bytes have come since the clock was last read.
    silent_since: Option<Instant>,
    /// `None` when output has.
    stalled_since: Option<Instant>,
    /// When the consumer was handed an event that is not output.
    away_since: Option<Instant>,
    events: u8,
}

impl Watchdog {
    pub(super) fn new(deadline: Deadline, wire: EffectiveBound, stall: EffectiveBound) -> Self {
        let first = deadline.earlier(Deadline::after(wire)).earlier(Deadline::after(stall));
        let timer = Box::pin(tokio::time::sleep_until(first.instant()));
        Self { timer, deadline, wire, stall, silent_since: None, stalled_since: None, away_since: None, events: 0 }
    }

    pub(super) fn heard_bytes(&mut self) {
        self.silent_since = None;
    }

    pub(super) fn heard_output(&mut self) {
        self.stalled_since = None;
    }

    /// Stops the stall's clock until the consumer is back.
    pub(super) fn consumer_left(&mut self) {
        self.away_since = self.stalled_since.map(|_| Instant::now());
    }

    /// Called before each event, since a provider that is always ready would never let the timer be polled.
    pub(super) fn check(&mut self, cx: &mut Context<'_>) -> Result<(), Error> {
        if let Some(left) = self.away_since.take() {
            self.stalled_since = self.stalled_since.map(|since| since + left.elapsed());
        }
        let events = self.events;
        self.events = events.wrapping_add(1);
        if events == 0 {
            // A timer runs only once it has been polled.
            let _ = self.timer.as_mut().poll(cx);
        } else if !self.timer.is_elapsed() {
            return Ok(());
        }
        if self.deadline.remaining().is_zero() { Err(expired(self.deadline.bound())) } else { Ok(()) }
    }

    /// Called when the provider has nothing to give.
    pub(super) fn poll_expired(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        let (silent_since, stalled_since) = self.silent_since.zip(self.stalled_since).unwrap_or_else(|| {
            let now = Instant::now();
            (*self.silent_since.get_or_insert(now), *self.stalled_since.get_or_insert(now))
        });
        loop {
            ready!(self.timer.as_mut().poll(cx));
            let first = (self.deadline)
                .earlier(Deadline::starting_at(silent_since, self.wire))
                .earlier(Deadline::starting_at(stalled_since, self.stall));
            if first.remaining().is_zero() {
                return Poll::Ready(expired(first.bound()));
            }
            self.timer.as_mut().reset(first.instant());
        }
    }
}

fn expired(bound: EffectiveBound) -> Error {
    let what = match bound.name {
        Bound::Wire => "the stream went silent: no byte came",
        Bound::Stall => "the stream stalled: no output came",
        _ => "the stream did not end",
    };
    Error::timed_out(bound, what)
}
