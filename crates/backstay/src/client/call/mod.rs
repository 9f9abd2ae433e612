//! The life of one call, whatever it asks for: `admit`, an attempt, then `succeeded` or `recover` and round again.

mod admission;
mod recovery;
mod route;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
pub(super) use recovery::Next;
use route::Route;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::endpoint::provider_panicked;
use super::{Client, span};
use crate::call::{Attempt, CallEvent, Control, Observer, Operation, Provider};
use crate::error::{Error, ErrorCode, FailedAttempt, Result};
use crate::model::{Bound, EffectiveBound, Usage};
use crate::policy::{BreakerState, Deadline, Overrides, Permit};
use crate::secret::{Redactor, Secret};

pub(super) struct Call {
    client: Client,
    operation: Operation,
    token: Option<CancellationToken>,
    observer: Option<Observer>,
    /// What the request and its agent set.
    overrides: Overrides,
    /// The caller's secrets and key.
    secrets: Redactor,
    in_run: bool,
    takes_unfinished: bool,
    started: Instant,
    total: Deadline,
    route: Route,
    /// The wait that must come before the next attempt.
    backoff: Duration,
    /// When the call began, or its last attempt failed.
    waiting_since: Instant,
    /// When the attempt in flight began.
    sent_at: Option<Instant>,
    permit: Option<Permit>,
    sent: u32,
    failures: Vec<FailedAttempt>,
    /// What was spent before the attempt in flight.
    earlier: Usage,
    span: Span,
    finished: bool,
}

impl Call {
    /// `total` is the deadline of a larger piece of work that this call is part of.
    pub(super) fn start(
        client: &Client,
        operation: Operation,
        model: &Arc<str>,
        control: &Control,
        total: Option<Deadline>,
    ) -> Self {
        let overrides = client.0.overrides.under(&control.overrides);
        let total = control
            .run_deadline
            .or(total)
            .unwrap_or_else(|| Deadline::after(overrides.timeouts().get(Bound::TotalExecution)));
        let in_run = control.run_deadline.is_some();
        let secrets = match &control.api_key {
            Some(key) => control.redactor.with_api_key(key.expose()),
            None => control.redactor.clone(),
        };
        let mut route = Route::enter(0, &client.0.endpoint, model, &overrides, total, in_run);
        route.api_key = control.api_key.clone();
        let now = Instant::now();
        Self {
            span: span::start(operation, client.provider_name(), model),
            client: client.clone(),
            operation,
            token: control.token.clone(),
            observer: control.observer.clone(),
            overrides: control.overrides,
            secrets,
            in_run,
            takes_unfinished: control.unfinished,
            started: now,
            total,
            route,
            backoff: Duration::ZERO,
            waiting_since: now,
            sent_at: None,
            permit: None,
            sent: 0,
            failures: Vec::new(),
            earlier: Usage::default(),
            finished: false,
        }
    }

    pub(super) fn provider(&self) -> &dyn Provider {
        &*self.route.endpoint.provider
    }

    /// Once the call has moved on to a fallback, its model, and its provider's name unless that is the first one's.
    pub(super) fn fallback(&self) -> Option<(Arc<str>, Option<&str>)> {
        let Route { position, endpoint, model, .. } = &self.route;
        (*position > 0)
            .then(|| (model.clone(), Some(&*endpoint.name).filter(|&name| name != self.client.provider_name())))
    }

    pub(super) fn attempt(&self) -> Attempt {
        Attempt { connect_timeout: self.bound(Bound::Connect), api_key: self.api_key().cloned() }
    }

    pub(super) fn bound(&self, name: Bound) -> EffectiveBound {
        self.route.timeouts.get(name)
    }

    /// The total deadline or, in a run, that of this provider's turn.
    pub(super) fn deadline(&self) -> Deadline {
        self.route.deadline
    }

    pub(super) fn token(&self) -> Option<&CancellationToken> {
        self.token.as_ref()
    }

    pub(super) fn in_run(&self) -> bool {
        self.in_run
    }

    pub(super) fn takes_unfinished(&self) -> bool {
        self.takes_unfinished
    }

    pub(super) fn span(&self) -> &Span {
        &self.span
    }

    pub(super) fn traces_content(&self) -> bool {
        self.client.0.trace_content && !self.span.is_disabled()
    }

    pub(super) fn redactor(&self) -> Redactor {
        self.client.redactor().and(&self.secrets)
    }

    /// Waits for the provider's code, within `timeout`. `what` completes "… within timeout of 2s".
    pub(super) async fn perform<T>(&self, what: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        let deadline = self.deadline().earlier(Deadline::after(self.bound(Bound::Wire)));
        let work = AssertUnwindSafe(work.instrument(self.span.clone())).catch_unwind();
        match self.within(deadline, what, work).await {
            Ok(outcome) => outcome.unwrap_or_else(|panic| Err(provider_panicked(panic))),
            Err(mut abandoned) => {
                // The provider may well bill work that nobody waited for.
                abandoned.context.usage = Some(Usage::unreported());
                Err(abandoned)
            }
        }
    }

    async fn within<T>(&self, deadline: Deadline, what: &str, work: impl Future<Output = T>) -> Result<T> {
        let cancelled = async {
            match &self.token {
                Some(token) => token.cancelled().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = cancelled => Err(Error::cancelled()),
            output = work => Ok(output),
            () = tokio::time::sleep_until(deadline.instant()) => Err(Error::timed_out(deadline.bound(), what)),
        }
    }

    /// Ends the call. It takes the last attempt's usage, and gives that of all attempts.
    pub(super) fn succeeded(&mut self, usage: Usage) -> Usage {
        let mut usage = self.settle(usage);
        self.answered();
        if self.earlier != Usage::default() {
            usage.incomplete |= usage.total_tokens().is_none();
            usage += self.earlier;
        }
        self.finish(usage, None);
        usage
    }

    /// Enters the answer to one part of a call that has more to ask. The next part has its own retries.
    pub(super) fn part_succeeded(&mut self, usage: Usage) {
        let usage = self.settle(usage);
        self.earlier += if usage.total_tokens().is_some() { usage } else { Usage::unreported() };
        self.answered();
        self.route.retries = 0;
        self.sent_at = None;
        self.waiting_since = Instant::now();
    }

    /// Ends a call whose caller has gone. `usage` is that of the attempt in flight.
    pub(super) fn abandon(&mut self, usage: Usage) {
        if !self.finished {
            let usage = if self.sent_at.is_some() { self.settle(usage) + self.earlier } else { self.earlier };
            self.finish(usage, Some(&Error::new(ErrorCode::Cancelled, "dropped by the caller")));
        }
    }

    /// Closes the attempt's account with the limiter, and prices it.
    fn settle(&mut self, mut usage: Usage) -> Usage {
        let used = usage.total_tokens();
        if let (Some(permit), Some(used), false) = (self.permit.take(), used, usage.incomplete) {
            permit.settle(used);
        }
        if usage.cost_usd.is_none() && used.is_some() {
            usage.cost_usd = self.route.endpoint.cost(&self.route.model, &usage);
        }
        usage
    }

    /// Notes that the provider is up, whatever its answer is worth.
    pub(super) fn answered(&self) {
        let change = {
            let mut health = self.route.health.lock();
            health.retries.answered();
            health.breaker.answered()
        };
        self.breaker_changed(change);
    }

    fn breaker_changed(&self, change: Option<BreakerState>) {
        if let Some(state) = change {
            self.emit(|| CallEvent::Breaker { origin: self.route.origin(), state });
        }
    }

    fn finish(&mut self, usage: Usage, error: Option<&Error>) {
        self.finished = true;
        self.permit = None;
        span::finish(&self.span, &self.route.endpoint.name, &self.route.model, &usage, self.sent, error);
        self.notify(|| CallEvent::Finished {
            operation: self.operation,
            origin: self.route.origin(),
            usage,
            duration: self.started.elapsed(),
            attempts: self.sent,
            error: error.cloned(),
        });
    }

    /// Logs an event that is off the happy path, and tells the observers.
    fn emit(&self, event: impl FnOnce() -> CallEvent) {
        let event = event();
        span::log(&self.span, &event);
        self.notify(|| event);
    }

    fn notify(&self, event: impl FnOnce() -> CallEvent) {
        let mut observers = self.observer.iter().chain(&self.client.0.observers).peekable();
        if observers.peek().is_some() {
            let event = event();
            observers.for_each(|observer| observer.notify(&event));
        }
    }

    fn api_key(&self) -> Option<&Secret> {
        self.route.api_key.as_ref()
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.abandon(Usage::unreported());
    }
}
