use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;

use super::{ChatRequest, ChatResponse, EmbedRequest, EmbedResponse, StreamEvent};
use crate::error::{Error, ErrorCode, Result};
use crate::model::{Bound, EffectiveBound, Usage};
use crate::policy::Timeouts;
use crate::secret::{Redactor, Secret};

/// Performs one attempt of a call. Wrapped in a `Client`, it gets the bounds, retries, fallbacks and cancellation, so it
/// needs no timer or token of its own: it only has to stop when its future or stream is dropped.
pub trait Provider: Send + Sync + 'static {
    /// The name in errors, events and each message's origin.
    fn name(&self) -> &str;

    /// Asks for a whole reply.
    fn generate<'a>(&'a self, request: &'a ChatRequest, attempt: &'a Attempt) -> BoxFuture<'a, Result<ChatResponse>>;

    /// Asks for a streamed reply, and resolves when the headers are in. The stream ends with `Done` or an error.
    fn stream<'a>(&'a self, request: &'a ChatRequest, attempt: &'a Attempt) -> BoxFuture<'a, Result<ProviderStream>>;

    /// The provider that this one wraps. The methods below default to its, so that a wrapper keeps its embeddings, its
    /// prices and the redaction of its keys.
    fn inner(&self) -> Option<&dyn Provider> {
        None
    }

    /// Embeds at most [`max_embed_inputs`](Self::max_embed_inputs) texts.
    fn embed<'a>(&'a self, request: &'a EmbedRequest, attempt: &'a Attempt) -> BoxFuture<'a, Result<EmbedResponse>> {
        if let Some(inner) = self.inner() {
            return inner.embed(request, attempt);
        }
        let error = Error::new(ErrorCode::UnsupportedOperation, format!("{} has no embeddings", self.name()));
        Box::pin(std::future::ready(Err(error)))
    }

    /// How many texts one embedding request may hold.
    fn max_embed_inputs(&self) -> usize {
        self.inner().map_or(usize::MAX, Provider::max_embed_inputs)
    }

    /// How many bytes of text one embedding request may hold. A single longer text is sent alone.
    fn max_embed_bytes(&self) -> usize {
        self.inner().map_or(usize::MAX, Provider::max_embed_bytes)
    }

    /// What `usage` costs on `model` in US dollars, if the price is known.
    fn cost(&self, model: &str, usage: &Usage) -> Option<f64> {
        self.inner()?.cost(model, usage)
    }

    /// Knows the provider's credentials, so that the client can keep them out of errors and output.
    fn redactor(&self) -> Redactor {
        self.inner().map(Provider::redactor).unwrap_or_default()
    }
}

impl<P: Provider + ?Sized> Provider for Arc<P> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn generate<'a>(&'a self, request: &'a ChatRequest, attempt: &'a Attempt) -> BoxFuture<'a, Result<ChatResponse>> {
        (**self).generate(request, attempt)
    }

    fn stream<'a>(&'a self, request: &'a ChatRequest, attempt: &'a Attempt) -> BoxFuture<'a, Result<ProviderStream>> {
        (**self).stream(request, attempt)
    }

    fn embed<'a>(&'a self, request: &'a EmbedRequest, attempt: &'a Attempt) -> BoxFuture<'a, Result<EmbedResponse>> {
        (**self).embed(request, attempt)
    }

    fn max_embed_inputs(&self) -> usize {
        (**self).max_embed_inputs()
    }

    fn max_embed_bytes(&self) -> usize {
        (**self).max_embed_bytes()
    }

    fn cost(&self, model: &str, usage: &Usage) -> Option<f64> {
        (**self).cost(model, usage)
    }

    fn redactor(&self) -> Redactor {
        (**self).redactor()
    }
}

/// What a [`Provider`] must know about one attempt, beyond the request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// The one bound that only the provider can apply, as only it knows when it is connected.
    pub connect_timeout: EffectiveBound,
    /// A key to use in place of the provider's own.
    pub api_key: Option<Secret>,
}

/// The default `connect_timeout` and no key, for a test that calls a provider directly.
impl Default for Attempt {
    fn default() -> Self {
        Self { connect_timeout: Timeouts::default().get(Bound::Connect), api_key: None }
    }
}

/// The events of one streamed attempt.
pub type ProviderStream = BoxStream<'static, Result<ProviderEvent>>;

/// One item of a [`ProviderStream`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ProviderEvent {
    /// An event for the caller. Deltas count as output.
    Event(StreamEvent),
    /// Bytes came that hold no event. They restart `timeout`, but not `stall_timeout`.
    KeepAlive,
    /// The model produced output that callers do not see, such as a signature or a provider-run tool's input. It
    /// restarts `timeout` and `stall_timeout`, and leaves the attempt free to be retried.
    Progress,
}
