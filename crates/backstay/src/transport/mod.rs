//! The one [`Provider`] over HTTP, for all protocols. It has no timer but `connect_timeout`: the client owns the rest.

mod buffer;
mod connect;
mod credentials;
mod destination;
mod events;
mod exchange;
mod prices;

use std::sync::Arc;

use buffer::ReusedBuffer;
pub use connect::HttpClient;
pub(crate) use connect::Network;
#[cfg(feature = "mcp")]
pub(crate) use connect::usual_client;
pub(crate) use credentials::{Credentials, Key, KeyHeader};
pub(crate) use destination::Destination;
use events::Events;
use exchange::{Exchange, read_whole};
use futures_util::future::BoxFuture;
pub use prices::Price;
pub(crate) use prices::Prices;

use crate::call::{Attempt, ChatRequest, ChatResponse, EmbedRequest, EmbedResponse, Provider, ProviderStream};
use crate::error::Result;
use crate::model::Usage;
use crate::secret::Redactor;
use crate::wire::{Codec, StreamDecoder, corrected, limits};

/// A provider's address, with all that is needed to talk to it.
pub(crate) struct HttpProvider {
    pub(crate) codec: Arc<Codec>,
    pub(crate) destination: Destination,
    pub(crate) credentials: Credentials,
    pub(crate) http: connect::Connections,
    pub(crate) prices: Prices,
    pub(crate) buffer: ReusedBuffer,
}

impl HttpProvider {
    async fn chat(
        &self,
        request: &ChatRequest,
        attempt: &Attempt,
        stream: bool,
    ) -> Result<(reqwest::Response, Exchange)> {
        let path = self.codec.path(request.model(), stream);
        let send = |body| self.send(&path, body, attempt, &request.control.redactor);
        match send(self.codec.encode_into(self.buffer.take(), request, stream)?).await {
            Err(error) => match corrected(request, &error) {
                Some(request) => Box::pin(send(self.codec.encode(&request, stream)?)).await,
                None => Err(error),
            },
            answered => answered,
        }
    }
}

impl Provider for HttpProvider {
    fn name(&self) -> &str {
        &self.codec.provider
    }

    fn generate<'a>(&'a self, request: &'a ChatRequest, attempt: &'a Attempt) -> BoxFuture<'a, Result<ChatResponse>> {
        Box::pin(async move {
            let (response, exchange) = self.chat(request, attempt, false).await?;
            let body = read_whole(response, limits::REPLY).await;
            let decoded = body.and_then(|body| self.codec.decode(request.model(), &body));
            let mut response = decoded.map_err(|error| exchange.explain(error))?;
            exchange.stamp(&mut response);
            Ok(response)
        })
    }

    fn stream<'a>(&'a self, request: &'a ChatRequest, attempt: &'a Attempt) -> BoxFuture<'a, Result<ProviderStream>> {
        Box::pin(async move {
            let (response, exchange) = self.chat(request, attempt, true).await?;
            let decoder = StreamDecoder::new(self.codec.clone(), request.model.clone());
            Ok(Box::pin(Events::new(response, decoder, exchange)) as ProviderStream)
        })
    }

    fn embed<'a>(&'a self, request: &'a EmbedRequest, attempt: &'a Attempt) -> BoxFuture<'a, Result<EmbedResponse>> {
        Box::pin(async move {
            let embeddings = self.codec.embeddings()?;
            let (path, body) = (embeddings.path(&request.model), embeddings.encode(request, &self.codec)?);
            let (response, exchange) = self.send(&path, body, attempt, &request.control.redactor).await?;
            let body = read_whole(response, limits::EMBEDDINGS).await;
            body.and_then(|body| embeddings.decode(&body, request.inputs.len()))
                .map_err(|error| exchange.explain(error))
        })
    }

    fn max_embed_inputs(&self) -> usize {
        self.codec.server.max_embed_inputs
    }

    fn max_embed_bytes(&self) -> usize {
        self.codec.server.max_embed_bytes
    }

    fn cost(&self, model: &str, usage: &Usage) -> Option<f64> {
        self.prices.cost(model, usage)
    }

    fn redactor(&self) -> Redactor {
        self.credentials.redactor()
    }
}
