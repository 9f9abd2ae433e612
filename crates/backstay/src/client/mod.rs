//! One call from start to end: attempts, bounds, retries, fallbacks, structured output and embeddings.

mod builder;
mod call;
mod embed;
mod endpoint;
mod generate;
#[cfg(feature = "jobs")]
mod id;
mod object;
mod reading;
mod span;
mod stream;
mod watchdog;

use std::fmt;
use std::sync::Arc;

pub use builder::ClientBuilder;
use endpoint::{Endpoint, Fallback};
#[cfg(feature = "jobs")]
pub(crate) use id::ClientId;
use object::SchemaCache;
pub use object::{ObjectEvent, ObjectResponse, ObjectStream};
pub use stream::ChatStream;

use crate::call::{Observer, Provider};
use crate::error::{Error, Result};
use crate::model::{Origin, Usage};
use crate::policy::{Overrides, Timeouts};
use crate::secret::Redactor;

/// Makes model calls that are bounded, retried and cancellable, on any [`Provider`].
///
/// Clones are cheap, and share connections, rate limits, circuit breakers and the retry budget.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    endpoint: Arc<Endpoint>,
    fallbacks: Vec<Fallback>,
    /// The `Config` with the builder's settings over it.
    overrides: Overrides,
    max_retry_after: std::time::Duration,
    observers: Vec<Observer>,
    trace_content: bool,
    schemas: SchemaCache,
}

impl Client {
    /// Starts a client for your own provider, or for a wrapper around another client's [`provider`](Self::provider).
    pub fn builder<P: Provider>(provider: P) -> ClientBuilder<P> {
        ClientBuilder::new(provider)
    }

    #[cfg(feature = "jobs")]
    pub(crate) fn id(&self) -> ClientId {
        ClientId(Arc::<Shared>::downgrade(&self.0))
    }

    /// Each bound's value and source.
    pub fn timeouts(&self) -> Timeouts {
        self.0.overrides.timeouts()
    }

    /// How many attempts may follow the first of one call.
    pub fn max_retries(&self) -> u32 {
        self.0.overrides.retries()
    }

    /// What performs this client's attempts.
    pub fn provider(&self) -> Arc<dyn Provider> {
        self.0.endpoint.provider.clone()
    }

    /// The provider's name in errors, events and each message's origin.
    pub fn provider_name(&self) -> &str {
        &self.0.endpoint.name
    }

    pub(crate) fn overrides(&self) -> Overrides {
        self.0.overrides
    }

    /// Knows the keys of the provider and of the fallbacks. Keys may rotate, so ask for it anew.
    pub(crate) fn redactor(&self) -> Redactor {
        self.0.fallbacks.iter().fold(self.0.endpoint.redactor(), |all, next| all.and(&next.endpoint.redactor()))
    }

    /// Fails unless `model` and every fallback have a known price.
    pub(crate) fn require_prices(&self, model: &str) -> Result<()> {
        let fallbacks = self.0.fallbacks.iter().map(|fallback| (&fallback.endpoint, &*fallback.model));
        let mut all = [(&self.0.endpoint, model)].into_iter().chain(fallbacks);
        match all.find(|(endpoint, model)| endpoint.cost(model, &Usage::new(1, 1)).is_none()) {
            Some((endpoint, model)) => Err(Error::configuration(format!(
                "a money budget needs a price, and none is known for {model} on {}: set its `price`, or use a budget in tokens",
                endpoint.name
            ))),
            None => Ok(()),
        }
    }

    /// What `usage` costs at `origin`, which is this client's provider or a fallback.
    pub(crate) fn cost(&self, origin: &Origin, usage: &Usage) -> Option<f64> {
        let fallbacks = self.0.fallbacks.iter().filter(|fallback| *fallback.model == origin.model);
        let mut endpoints = fallbacks.map(|fallback| &fallback.endpoint).chain([&self.0.endpoint]);
        endpoints.find(|endpoint| endpoint.name == origin.provider)?.cost(&origin.model, usage)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Client").field("provider", &self.provider_name()))
            .field("fallbacks", &self.0.fallbacks)
            .field("timeouts", &self.timeouts())
            .finish_non_exhaustive()
    }
}
