use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::error::{Error, ErrorCode, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct RateLimits {
    pub(crate) requests_per_minute: Option<u32>,
    pub(crate) tokens_per_minute: Option<u64>,
    pub(crate) max_concurrency: Option<usize>,
    pub(crate) max_queued: Option<usize>,
}

/// Lets attempts through in the order of their arrival. One that is dropped while it waits has used nothing up.
#[derive(Debug)]
pub(crate) struct Limiter {
    slots: Arc<Semaphore>,
    /// Only the head of the queue watches the allowances, so a large request is never starved by small ones.
    head: tokio::sync::Mutex<()>,
    allowances: Mutex<Allowances>,
    refunded: Notify,
    queued: AtomicUsize,
    limits: RateLimits,
}

/// The right to make one attempt. Dropping it frees the slot.
#[derive(Debug)]
pub(crate) struct Permit {
    limiter: Arc<Limiter>,
    charged: u64,
    _slot: Option<OwnedSemaphorePermit>,
}

#[derive(Debug)]
struct Allowances {
    requests: Option<Allowance>,
    tokens: Option<Allowance>,
}

impl Limiter {
    /// `None` if nothing is limited.
    pub(crate) fn new(limits: RateLimits) -> Result<Option<Arc<Self>>> {
        let zeros = [
            ("requests_per_minute", limits.requests_per_minute == Some(0)),
            ("tokens_per_minute", limits.tokens_per_minute == Some(0)),
            ("max_concurrency", limits.max_concurrency == Some(0)),
        ];
        if let Some((name, _)) = zeros.iter().find(|(_, zero)| *zero) {
            return Err(Error::configuration(format!("{name} of 0 would hold every call: it must be above zero")));
        }
        if limits == RateLimits::default() {
            return Ok(None);
        }
        // Providers enforce a minute's limit over much shorter spans, so requests are spaced evenly. Their slack only
        // makes up for timers that fire late.
        let allowances = Allowances {
            requests: limits.requests_per_minute.map(|limit| Allowance::new(limit.into(), Duration::from_millis(20))),
            tokens: limits.tokens_per_minute.map(|limit| Allowance::new(limit, Duration::from_secs(1))),
        };
        let slots = limits.max_concurrency.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS);
        Ok(Some(Arc::new(Self {
            slots: Arc::new(Semaphore::new(slots)),
            head: tokio::sync::Mutex::new(()),
            allowances: Mutex::new(allowances),
            refunded: Notify::new(),
            queued: AtomicUsize::new(0),
            limits,
        })))
    }

    pub(crate) fn counts_tokens(&self) -> bool {
        self.limits.tokens_per_minute.is_some()
    }

    /// Waits for a slot, then for the rates. `on_wait` is called if that takes any time.
    pub(crate) async fn acquire(self: &Arc<Self>, tokens: u64, on_wait: impl FnOnce()) -> Result<Permit> {
        let mut turn = std::pin::pin!(tokio::task::coop::unconstrained(self.turn(tokens)));
        if let std::task::Poll::Ready(permit) = std::future::poll_fn(|cx| turn.as_mut().poll(cx).into()).await {
            return Ok(permit);
        }
        let ahead = self.queued.fetch_add(1, Ordering::Relaxed);
        let _place = Place(&self.queued);
        if let Some(most) = self.limits.max_queued.filter(|&most| ahead >= most) {
            let message = format!("the client's queue is full, at max_queued of {most}");
            return Err(Error::new(ErrorCode::RateLimited, message));
        }
        on_wait();
        Ok(turn.await)
    }

    async fn turn(self: &Arc<Self>, tokens: u64) -> Permit {
        let slot = self.slots.clone().acquire_owned().await.ok();
        if self.limits.requests_per_minute.is_some() || self.counts_tokens() {
            let _head = self.head.lock().await;
            while let Some(wait) = self.take(tokens) {
                let _ = tokio::time::timeout(wait, self.refunded.notified()).await;
            }
        }
        Permit { limiter: self.clone(), charged: tokens, _slot: slot }
    }

    /// Charges one request of `tokens`, or says how long to wait first.
    fn take(&self, tokens: u64) -> Option<Duration> {
        let (mut all, now) = (self.allowances(), Instant::now());
        let Allowances { requests, tokens: token_allowance } = &mut *all;
        let mut charges = [(requests, 1.0), (token_allowance, tokens as f64)];
        let wait = charges.iter_mut().filter_map(|(allowance, _)| allowance.as_mut()?.wait(now)).max();
        for (allowance, amount) in charges {
            if let (Some(allowance), None) = (allowance, wait) {
                allowance.charge(amount, now);
            }
        }
        wait
    }

    fn allowances(&self) -> MutexGuard<'_, Allowances> {
        self.allowances.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Permit {
    /// Replaces the estimate that was charged with the tokens that were really used.
    pub(crate) fn settle(self, used: u64) {
        if let Some(tokens) = &mut self.limiter.allowances().tokens {
            tokens.charge(used as f64 - self.charged as f64, Instant::now());
            self.limiter.refunded.notify_one();
        }
    }
}

struct Place<'a>(&'a AtomicUsize);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// A balance that refills steadily. A request may overdraw it, so that none is too large ever to pass, and the next
/// waits until the debt is repaid.
#[derive(Debug)]
struct Allowance {
    per_second: f64,
    most: f64,
    balance: f64,
    refilled: Option<Instant>,
}

impl Allowance {
    fn new(per_minute: u64, slack: Duration) -> Self {
        let per_second = per_minute as f64 / 60.0;
        let most = per_second * slack.as_secs_f64();
        Self { per_second, most, balance: most, refilled: None }
    }

    fn wait(&mut self, now: Instant) -> Option<Duration> {
        self.charge(0.0, now);
        let seconds = (-self.balance / self.per_second).min(3600.0);
        Duration::try_from_secs_f64(seconds).ok().filter(|wait| !wait.is_zero())
    }

    fn charge(&mut self, amount: f64, now: Instant) {
        let idle = self.refilled.replace(now).map_or(0.0, |then| (now - then).as_secs_f64());
        self.balance = ((self.balance + idle * self.per_second).min(self.most) - amount).min(self.most);
    }
}
