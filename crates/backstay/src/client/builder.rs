use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Client, Endpoint, Fallback, Shared};
use crate::call::{CallEvent, Observer, Provider};
use crate::error::{Error, Result};
use crate::policy::{
    BreakerRule, Config, HealthByModel, Limiter, Overrides, RateLimits, bound_setters, run_bound_setters,
};

/// Builds a [`Client`]. `P` is the provider, or the settings from which one is made.
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder<P> {
    pub(crate) provider: P,
    config: Option<Config>,
    overrides: Overrides,
    max_retry_after: Duration,
    fallbacks: Vec<Fallback>,
    limits: RateLimits,
    breaker: Option<BreakerRule>,
    budgets_retries: bool,
    observers: Vec<Observer>,
    trace_content: bool,
}

impl<P> ClientBuilder<P> {
    pub(crate) fn new(provider: P) -> Self {
        Self {
            provider,
            config: None,
            overrides: Overrides::default(),
            max_retry_after: Duration::from_secs(60),
            fallbacks: Vec::new(),
            limits: RateLimits::default(),
            breaker: Some(BreakerRule::default()),
            budgets_retries: true,
            observers: Vec::new(),
            trace_content: false,
        }
    }

    /// Uses `config` in place of the `BACKSTAY_*` variables. What this builder sets still wins.
    pub fn config(mut self, config: Config) -> Self {
        self.config = Some(config);
        self
    }

    bound_setters!(Client, overrides);
    run_bound_setters!();

    /// Sets the longest wait that a provider may ask for. Past it, a call falls back or fails at once. Default: 60 s.
    pub fn max_retry_after(mut self, longest: Duration) -> Self {
        self.max_retry_after = longest;
        self
    }

    /// Adds a client and model to ask when those before it are down, throttled or out of credit. That client's own
    /// fallbacks follow it, and its limits and breakers are shared with its other callers.
    pub fn fallback(mut self, client: impl Into<Client>, model: impl Into<String>) -> Self {
        let Client(shared) = client.into();
        self.fallbacks.push(Fallback { endpoint: shared.endpoint.clone(), model: model.into().into() });
        self.fallbacks.extend_from_slice(&shared.fallbacks);
        self
    }

    /// Spaces requests evenly, retries included, to stay under this rate. Default: no limit.
    pub fn requests_per_minute(mut self, requests: u32) -> Self {
        self.limits.requests_per_minute = Some(requests);
        self
    }

    /// Limits input and output tokens together. A request is charged by estimate, then by its usage. Default: no limit.
    pub fn tokens_per_minute(mut self, tokens: u64) -> Self {
        self.limits.tokens_per_minute = Some(tokens);
        self
    }

    /// Limits the requests in flight. A stream counts until it ends or is dropped. Default: no limit.
    pub fn max_concurrency(mut self, requests: usize) -> Self {
        self.limits.max_concurrency = Some(requests);
        self
    }

    /// Limits the calls that wait for the limits above. One more falls back, or fails at once with `RateLimited`.
    /// Default: any number may wait, each until its deadline.
    pub fn max_queued(mut self, calls: usize) -> Self {
        self.limits.max_queued = Some(calls);
        self
    }

    /// Sets after how many failures in a row a model is skipped for a fallback, and how long it is between the single
    /// requests that probe it. Default: 5 and 30 s.
    pub fn breaker(mut self, failures: u32, cooldown: Duration) -> Self {
        self.breaker = Some(BreakerRule { failures, cooldown });
        self
    }

    /// Never skips this provider, so that in an outage every call spends its retries on it before it falls back.
    pub fn without_breaker(mut self) -> Self {
        self.breaker = None;
        self
    }

    /// Gives every call all of its retries, so that an outage multiplies the load on the provider.
    pub fn without_retry_budget(mut self) -> Self {
        self.budgets_retries = false;
        self
    }

    /// Adds an observer of each retry, wait, failover and breaker change, and of each call's end. It must not block.
    pub fn on_event(mut self, observer: impl Fn(&CallEvent) + Send + Sync + 'static) -> Self {
        self.observers.push(Observer(Arc::new(observer)));
        self
    }

    /// Records prompts and replies in each call's `tracing` span. Known secrets are removed, but nothing else is.
    pub fn trace_content(mut self) -> Self {
        self.trace_content = true;
        self
    }

    /// Checks the shared settings, and makes the provider from what the builder holds.
    pub(crate) fn finish<Q: Provider>(self, make: impl FnOnce(P) -> Result<Q>) -> Result<Client> {
        let overrides = self.config.map_or_else(Config::from_env, Ok)?.overrides.under(&self.overrides);
        overrides.validate()?;
        if self.breaker.is_some_and(|rule| rule.failures == 0 || rule.cooldown.is_zero()) {
            return Err(Error::configuration("a breaker's failures and cooldown must be above zero"));
        }
        if self.fallbacks.iter().any(|fallback| fallback.model.trim().is_empty()) {
            return Err(Error::configuration("the name of a fallback's model is empty"));
        }
        let limiter = Limiter::new(self.limits)?;
        let provider = make(self.provider)?;
        let endpoint = Endpoint {
            name: provider.name().to_owned(),
            provider: Arc::new(provider),
            overrides: self.overrides,
            limiter,
            breaker: self.breaker,
            budgets_retries: self.budgets_retries,
            health: HealthByModel::default(),
        };
        Ok(Client(Arc::new(Shared {
            endpoint: Arc::new(endpoint),
            fallbacks: self.fallbacks,
            overrides,
            max_retry_after: self.max_retry_after,
            observers: self.observers,
            trace_content: self.trace_content,
            schemas: Default::default(),
        })))
    }
}

impl<P: Provider> ClientBuilder<P> {
    /// Makes the client. A bad setting or variable is a `Configuration` error that names it.
    pub fn build(self) -> Result<Client> {
        self.finish(Ok)
    }
}

impl<P> fmt::Debug for ClientBuilder<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("ClientBuilder").field("timeouts", &self.overrides.timeouts()))
            .field("fallbacks", &self.fallbacks)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
