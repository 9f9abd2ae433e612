//! What follows a failure: a retry, a fallback or the end.

use std::time::Duration;

use tokio::time::Instant;

use super::{Call, Route};
use crate::call::{CallEvent, Operation};
use crate::client::Fallback;
use crate::error::{Error, ErrorCode, FailedAttempt, Result};
use crate::model::Usage;
use crate::policy::backoff;

/// What the caller of a failed attempt allows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::client) enum Next {
    /// Whatever the error calls for.
    AsClassified,
    /// Another attempt, though the code is not retryable: the fault was in this one reply.
    AskAgain,
    /// Nothing: output has been handed on, and cannot be taken back.
    Stop,
}

impl Call {
    /// Takes an attempt's failure. With `Ok`, which holds the same error for show, the call goes on to `admit`.
    pub(in crate::client) fn recover(&mut self, error: Error, next: Next) -> Result<Error> {
        let mut error = self.record(error);
        let again = next == Next::AskAgain || error.is_failed_turn;
        if next == Next::Stop || error.code == ErrorCode::Cancelled || self.total.remaining().is_zero() {
            return Err(self.fail(error));
        }
        // A provider that let a whole time-out pass will most likely do so again.
        let hurry = !self.fallbacks_left().is_empty() && error.code == ErrorCode::Timeout;
        if (error.retryable || again) && !hurry && !self.is_skipped(Instant::now()) {
            match self.plan_retry(&error) {
                Ok(wait) => {
                    self.backoff = wait;
                    self.route.retries += 1;
                    let attempt = self.sent.saturating_add(1);
                    self.emit(|| CallEvent::Retry { origin: self.route.origin(), attempt, wait, error: error.clone() });
                    return Ok(error);
                }
                Err(Some(why)) => error.message = format!("{} (not retried: {why})", error.message),
                Err(None) => {}
            }
        }
        let elsewhere = error.retryable || error.code.is_retryable() || error.code == ErrorCode::QuotaExceeded;
        if (elsewhere || again) && self.fail_over(&error) { Ok(error) } else { Err(self.fail(error)) }
    }

    /// Takes a failure that came before any request.
    pub(super) fn turned_away(&mut self, mut error: Error) -> Result<()> {
        if let Some(unused) = self.permit.take() {
            unused.settle(0);
        }
        error.provider = Some(self.route.endpoint.name.clone());
        let over = error.code == ErrorCode::Cancelled || self.total.remaining().is_zero();
        if !over && self.fail_over(&error) { Ok(()) } else { Err(self.fail(error)) }
    }

    /// Whether this provider's breaker is open while a fallback's is not.
    pub(super) fn is_skipped(&self, now: Instant) -> bool {
        let is_open = |next: &Fallback| next.endpoint.health.of(&next.model).lock().breaker.is_skipped(now);
        let left = self.fallbacks_left();
        !left.is_empty() && { self.route.health.lock().breaker.is_skipped(now) } && !left.iter().all(is_open)
    }

    pub(super) fn can_wait_for_hint(&self, hint: Duration) -> bool {
        hint <= self.client.0.max_retry_after && hint < self.deadline().remaining()
    }

    /// The wait before a retry; or else what forbids one, unless that is plain from `max_retries`.
    fn plan_retry(&self, error: &Error) -> Result<Duration, Option<String>> {
        let (deadline, longest) = (self.deadline(), self.client.0.max_retry_after);
        if self.route.retries >= self.route.max_retries || deadline.remaining().is_zero() {
            return Err(None);
        }
        let hint = error.retry_after();
        let wait = hint.unwrap_or_else(|| backoff(self.route.retries, fastrand::f64()));
        if hint.is_some_and(|hint| hint > longest) {
            return Err(Some(format!("the provider asked for {wait:?}, over max_retry_after of {longest:?}")));
        }
        if wait >= deadline.remaining() {
            return Err(Some(format!("a wait of {wait:.1?} would pass {}", deadline.bound())));
        }
        // A throttled caller who returns when it was told to is no part of a storm.
        let invited = error.code == ErrorCode::RateLimited && hint.is_some_and(|hint| !hint.is_zero());
        if self.route.endpoint.budgets_retries && !invited && !self.route.health.lock().retries.spend() {
            return Err(Some("so many calls are failing that the retry budget is spent".to_owned()));
        }
        Ok(wait)
    }

    /// Vectors of different models cannot be compared, so embeddings never fall back.
    fn fallbacks_left(&self) -> &[Fallback] {
        match self.operation {
            Operation::Chat => self.client.0.fallbacks.get(self.route.position..).unwrap_or_default(),
            Operation::Embeddings => &[],
        }
    }

    fn fail_over(&mut self, error: &Error) -> bool {
        let Some(Fallback { endpoint, model }) = self.fallbacks_left().first() else { return false };
        let overrides = self.client.0.overrides.under(&endpoint.overrides).under(&self.overrides);
        let next = Route::enter(self.route.position + 1, endpoint, model, &overrides, self.total, self.in_run);
        self.emit(|| CallEvent::Failover { from: self.route.origin(), to: next.origin(), error: error.clone() });
        self.route = next;
        self.backoff = Duration::ZERO;
        true
    }

    /// Cleans the error, and enters it in the call's accounts and in what all callers know of the provider.
    fn record(&mut self, error: Error) -> Error {
        let mut error = error.redacted(&self.redactor());
        error.provider.get_or_insert_with(|| self.route.endpoint.name.clone());
        let refused = error.status.is_some_and(|status| status >= 400) && error.context.usage.is_none();
        if let Some(unused) = self.permit.take_if(|_| refused) {
            unused.settle(0);
        }
        let spent = self.settle(error.context.usage.unwrap_or_default());
        self.earlier += spent;

        let now = Instant::now();
        let sent_at = self.sent_at.take().unwrap_or(now);
        self.failures.push(FailedAttempt {
            provider: self.route.endpoint.name.clone(),
            model: self.route.model.to_string(),
            waited: sent_at - std::mem::replace(&mut self.waiting_since, now),
            took: now - sent_at,
            code: error.code,
            status: error.status,
            message: error.message.clone(),
        });

        if let (ErrorCode::RateLimited, true, Some(hint)) = (error.code, error.retryable, error.retry_after()) {
            self.route.health.lock().pause(self.api_key(), hint, now);
        }
        if let Some(rule) = self.route.endpoint.breaker.filter(|_| self.shows_outage(&error)) {
            let change = self.route.health.lock().breaker.failed(rule, now);
            self.breaker_changed(change);
        }
        error
    }

    /// Whether other callers would fail alike. One caller's short deadline or empty account says nothing of theirs.
    fn shows_outage(&self, error: &Error) -> bool {
        match error.code {
            ErrorCode::ProviderServerError | ErrorCode::Transport | ErrorCode::StreamProtocol => true,
            ErrorCode::Timeout => error.context.bound != Some(self.total.bound()),
            ErrorCode::QuotaExceeded => self.api_key().is_none(),
            _ => false,
        }
    }

    fn fail(&mut self, mut error: Error) -> Error {
        error.context.attempts = std::mem::take(&mut self.failures);
        error.context.usage = (self.earlier != Usage::default()).then_some(self.earlier);
        self.finish(self.earlier, Some(&error));
        error
    }
}
