//! Makes the client for a [`Model`].

use std::sync::{Arc, Mutex, PoisonError};

use backstay::client::ClientBuilder;
use backstay::model::Role;
use backstay::providers::{self, Builder};
use backstay::testing::ScriptedModel;
use backstay::{ChatRequest, Client, ErrorCode, Result};

use super::{Breaker, Model, SCRIPTED, Script, compatibility};
use crate::console::Console;
use crate::input;
use crate::settings::Set;
use crate::telemetry::{metrics, traces};
use crate::variables::Variables;

/// Those who ask for the same model with the same fallbacks get the same client, and so share its limits and breaker.
pub struct Clients<'a> {
    console: &'a Console,
    variables: &'a Variables,
    made: Made,
}

/// The clients so far. Its clones share them.
#[derive(Clone, Default)]
pub struct Made(Arc<Mutex<Vec<Entry>>>);

type Entry = (Model, Vec<Model>, Client);

impl Made {
    fn find(&self, model: &Model, fallbacks: &[Model]) -> Option<Client> {
        let made = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        made.iter().find(|(first, rest, _)| first == model && rest == fallbacks).map(|(.., client)| client.clone())
    }

    /// Gives the one to use, which is another thread's if that was first.
    fn add(&self, model: &Model, fallbacks: &[Model], client: Client) -> Client {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push((model.clone(), fallbacks.to_vec(), client.clone()));
        self.find(model, fallbacks).unwrap_or(client)
    }
}

impl<'a> Clients<'a> {
    pub fn new(console: &'a Console, variables: &'a Variables) -> Self {
        Self { console, variables, made: Made::default() }
    }

    /// With the clients that another has [made](Self::made), or will.
    pub fn sharing(self, made: Made) -> Self {
        Self { made, ..self }
    }

    pub fn made(&self) -> Made {
        self.made.clone()
    }

    /// The client that asks `model`, and then each of `fallbacks`.
    pub fn of(&mut self, model: &Model, fallbacks: &[Model]) -> Result<Client> {
        if let Some(client) = self.made.find(model, fallbacks) {
            return Ok(client);
        }
        let client = if model.endpoint.provider == SCRIPTED {
            self.limited(Client::builder(scripted(model)), model, fallbacks)?.build()?
        } else {
            match self.limited(self.over_http(model)?, model, fallbacks)?.build() {
                Err(error) if error.code == ErrorCode::AuthFailed => {
                    let key = self.variables.stand_in(error)?;
                    self.limited(self.over_http(model)?.api_key(key), model, fallbacks)?.build()?
                }
                built => built?,
            }
        };
        Ok(self.made.add(model, fallbacks, client))
    }

    fn over_http(&self, model: &Model) -> Result<Builder> {
        let endpoint = &model.endpoint;
        let mut builder = providers::by_name(&endpoint.provider)?
            // The changes were checked when they were read.
            .compatibility(|server| {
                *server = compatibility::changed(*server, &endpoint.compatibility).unwrap_or(*server)
            })
            .set(&endpoint.base_url, Builder::base_url)
            .set(&endpoint.api_key_env, Builder::api_key_from_env)
            .set(&endpoint.headers, |builder, (name, value)| builder.header(name, value))
            .set(&endpoint.query, |builder, (name, value)| builder.query_param(name, value))
            .set(&endpoint.proxy, Builder::proxy)
            .set(endpoint.ca_cert.as_deref().map(input::file).transpose()?, Builder::root_certificates)
            .set(model.price, |builder, price| builder.price(&model.name, price));
        for (name, variable) in &endpoint.headers_from {
            builder = builder.secret_header(name, self.variables.require(variable, format_args!("the header {name}"))?);
        }
        Ok(builder)
    }

    fn limited<P>(
        &mut self,
        builder: ClientBuilder<P>,
        model: &Model,
        fallbacks: &[Model],
    ) -> Result<ClientBuilder<P>> {
        let (limits, console) = (&model.limits, self.console.clone());
        let mut builder = (builder.on_event(move |event| console.call_event(event)))
            .set(limits.max_retry_after, ClientBuilder::max_retry_after)
            .set(limits.requests_per_minute, ClientBuilder::requests_per_minute)
            .set(limits.tokens_per_minute, ClientBuilder::tokens_per_minute)
            .set(limits.max_concurrency, ClientBuilder::max_concurrency)
            .set(limits.max_queued, ClientBuilder::max_queued);
        if let Some(metrics) = metrics::active() {
            builder = builder.on_event(|event| metrics.call_event(event));
        }
        if traces::include_content() {
            builder = builder.trace_content();
        }
        if limits.retry_budget == Some(false) {
            builder = builder.without_retry_budget();
        }
        for fallback in fallbacks {
            builder = builder.fallback(self.of(fallback, &[])?, &fallback.name);
        }
        Ok(match limits.breaker {
            Breaker::Default => builder,
            Breaker::Off => builder.without_breaker(),
            Breaker::After { failures, cooldown } => builder.breaker(failures, cooldown),
        })
    }
}

fn scripted(model: &Model) -> ScriptedModel {
    let script = Script::new(model.endpoint.script.clone());
    let respond = move |request: &ChatRequest| {
        let earlier = request.messages().iter().filter(|message| message.role() == Role::Assistant).count();
        let (reply, fault) = script.play(earlier);
        reply.set(fault, |reply, fault| fault.spoil(reply))
    };
    let played = ScriptedModel::from_fn(respond).without_recording();
    played.set(model.price, |played, price| played.priced(price.input, price.output))
}
