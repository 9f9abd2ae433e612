//! Everything that a call waits for before an attempt: its back-off, a provider's pause and the client's limits.

use std::time::Duration;

use tokio::time::Instant;

use super::Call;
use crate::call::{CallEvent, Holdup};
use crate::error::{Error, ErrorCode, Result};

const NOT_SENT: &str = "the request did not get its turn";

impl Call {
    /// Waits until an attempt may start, here or on a fallback. An error ends the call.
    pub(in crate::client) async fn admit(&mut self, estimate_tokens: &(impl Fn() -> u64 + Sync)) -> Result<()> {
        loop {
            let admitted = match self.check() {
                Ok(None) if self.backoff.is_zero() && self.route.endpoint.limiter.is_none() => Ok(()),
                // Boxed, so that calls which never wait stay small.
                Ok(_) => Box::pin(self.wait(estimate_tokens)).await,
                Err(error) => Err(error),
            };
            match admitted {
                Ok(()) => break,
                Err(error) => self.turned_away(error)?,
            }
        }
        let now = Instant::now();
        self.sent_at = Some(now);
        self.sent = self.sent.saturating_add(1);
        let change = self.route.endpoint.breaker.and_then(|rule| self.route.health.lock().breaker.sending(rule, now));
        self.breaker_changed(change);
        Ok(())
    }

    async fn wait(&mut self, estimate_tokens: &(impl Fn() -> u64 + Sync)) -> Result<()> {
        let backoff = std::mem::take(&mut self.backoff);
        if !backoff.is_zero() {
            self.sleep(backoff).await?;
        }
        loop {
            match (self.check()?, &self.route.endpoint.limiter) {
                (Some(pause), _) => {
                    // A pause that began during the wait in the queue must not release that queue as one burst.
                    if let Some(unused) = self.permit.take() {
                        unused.settle(0);
                    }
                    self.waits(Holdup::Paused, Some(pause));
                    self.sleep(pause).await?;
                }
                (None, Some(limiter)) if self.permit.is_none() => {
                    let tokens = if limiter.counts_tokens() { estimate_tokens() } else { 0 };
                    let turn = limiter.acquire(tokens, || self.waits(Holdup::Queued, None));
                    self.permit = Some(self.within(self.deadline(), NOT_SENT, turn).await??);
                }
                (None, _) => return Ok(()),
            }
        }
    }

    /// Fails if this provider must not be asked, and otherwise gives what is left of its pause.
    fn check(&self) -> Result<Option<Duration>> {
        if self.token.as_ref().is_some_and(|token| token.is_cancelled()) {
            return Err(Error::cancelled());
        }
        let now = Instant::now();
        if now >= self.deadline().instant() {
            return Err(Error::timed_out(self.deadline().bound(), NOT_SENT));
        }
        if self.is_skipped(now) {
            let message = "the circuit breaker is open after repeated failures";
            return Err(Error::new(ErrorCode::ProviderServerError, message));
        }
        let pause = self.route.health.lock().pause_left(self.api_key(), now);
        match pause {
            Some(left) if !self.can_wait_for_hint(left) => {
                let message = format!("the provider asked for a pause, of which {left:.0?} is left");
                Err(Error::new(ErrorCode::RateLimited, message).with_retry_after(left))
            }
            _ => Ok(pause),
        }
    }

    async fn sleep(&self, time: Duration) -> Result<()> {
        self.within(self.deadline(), NOT_SENT, tokio::time::sleep(time)).await
    }

    fn waits(&self, reason: Holdup, wait: Option<Duration>) {
        self.emit(|| CallEvent::Wait { origin: self.route.origin(), reason, wait });
    }
}
