use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::Preset;
use crate::client::{Client, ClientBuilder};
use crate::error::{BoxError, Error, ErrorCode, Result, look_up_failed};
use crate::secret::Secret;
use crate::transport::{Credentials, Destination, HttpClient, HttpProvider, Key, KeyHeader, Network, Price, Prices};
use crate::wire::{Codec, Compatibility, Protocol};

/// Builds a client for a provider that is reached over HTTP. `C` is the client's type.
pub type Builder<C = Client> = ClientBuilder<Http<C>>;

/// What a [`Builder`] knows of its provider.
pub struct Http<C = Client> {
    preset: &'static Preset,
    wrap: fn(Client) -> C,
    name: Option<String>,
    base_url: Option<Secret>,
    key: KeySource,
    headers: Vec<(String, Secret)>,
    secret_headers: Vec<(String, Secret)>,
    query: Vec<(String, Secret)>,
    network: Network,
    server: Compatibility,
    prices: HashMap<String, Price>,
}

enum KeySource {
    UsualVariables,
    Variable(String),
    Given(Key),
}

impl<C> Builder<C> {
    /// Sets the key.
    pub fn api_key(mut self, key: impl Into<Secret>) -> Self {
        self.provider.key = KeySource::Given(Key::Fixed(key.into()));
        self
    }

    /// Reads the key from this variable when the client is built. Default: the provider's usual variable.
    pub fn api_key_from_env(mut self, variable: impl Into<String>) -> Self {
        self.provider.key = KeySource::Variable(variable.into());
        self
    }

    /// Asks `provide` for the key before each attempt, within the attempt's `timeout`. It should cache what is costly.
    /// A backstay error from it keeps its code. Any other is `AuthFailed`, retried if it [is retryable](crate::error::is_retryable).
    pub fn api_key_provider<F, K, E>(mut self, provide: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<K, E>> + Send + 'static,
        K: Into<Secret>,
        E: Into<BoxError>,
    {
        self.provider.key = KeySource::Given(Key::Rotating(Arc::new(move || {
            let key = provide();
            Box::pin(async move {
                key.await
                    .map(K::into)
                    .map_err(|error| look_up_failed(ErrorCode::AuthFailed, "the API key", error.into()))
            })
        })));
        self
    }

    /// Builds with no key, for a gateway that adds its own, or for agents that bring one to each run.
    pub fn without_api_key(mut self) -> Self {
        self.provider.key = KeySource::Given(Key::Absent);
        self
    }

    /// Sets the URL that the protocol's paths are added to. A user name and password in it become basic authentication.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.provider.base_url = Some(url.into().into());
        self
    }

    /// Sets a header on every request. If it is named like a credential, its value is redacted.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.provider.headers.push((name.into(), value.into()));
        self
    }

    /// Sets a header on every request, whose value is redacted whatever its name and length.
    pub fn secret_header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.provider.secret_headers.push((name.into(), value.into()));
        self
    }

    /// Adds a query parameter to every request, such as Azure's `api-version`.
    pub fn query_param(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.provider.query.push((name.into(), value.into()));
        self
    }

    /// Sends requests with a `reqwest::ClientBuilder` or a `reqwest::Client` of your own. See [`HttpClient`].
    pub fn http_client(mut self, client: impl Into<HttpClient>) -> Self {
        self.provider.network.own_client = Some(client.into());
        self
    }

    /// Sends requests through this proxy, unless `NO_PROXY` lists the host. Default: `HTTPS_PROXY` and its kin.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.provider.network.proxy = Some(url.into().into());
        self
    }

    /// Ignores `HTTPS_PROXY`, `NO_PROXY` and their kin.
    pub fn ignore_proxy_variables(mut self) -> Self {
        self.provider.network.ignores_proxy_variables = true;
        self
    }

    /// Trusts the certificates in this PEM text as well as the system's.
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.provider.network.root_certificates.push(pem.into());
        self
    }

    /// Sets a model's price, in place of the listed one.
    pub fn price(mut self, model: impl Into<String>, price: Price) -> Self {
        self.provider.prices.insert(model.into(), price);
        self
    }

    /// Edits what is assumed of the server.
    pub fn compatibility(mut self, edit: impl FnOnce(&mut Compatibility)) -> Self {
        edit(&mut self.provider.server);
        self
    }

    /// Sets the provider's name in errors and in each message's origin. Signatures go back only to a provider of the
    /// same name, so give two servers or accounts that cannot read each other's different names.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.provider.name = Some(name.into());
        self
    }

    /// Makes the client. A missing key is `AuthFailed`, and any other bad setting is `Configuration`.
    pub fn build(self) -> Result<C> {
        let wrap = self.provider.wrap;
        self.finish(Http::into_provider).map(wrap)
    }
}

impl<C> Http<C> {
    pub(super) fn builder(preset: &'static Preset, wrap: fn(Client) -> C) -> Builder<C> {
        ClientBuilder::new(Self {
            preset,
            wrap,
            name: None,
            base_url: None,
            key: KeySource::UsualVariables,
            headers: preset.headers.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            secret_headers: Vec::new(),
            query: Vec::new(),
            network: Network::default(),
            server: preset.server,
            prices: HashMap::new(),
        })
    }

    fn into_provider(self) -> Result<HttpProvider> {
        let (key, advice) = self.key()?;
        let mut destination = Destination::new(self.base_url()?.expose(), &self.headers, &self.query)?;
        self.secret_headers.iter().try_for_each(|(name, value)| destination.set_secret_header(name, value))?;
        let mut secrets = destination.redactor.and(&self.network.proxy_secrets());
        if let Some(url) = self.base_url_in_variable() {
            secrets = secrets.with_secret_url(url.expose());
        }
        if self.server.max_embed_inputs == 0 || self.server.max_embed_bytes == 0 {
            return Err(Error::configuration("max_embed_inputs and max_embed_bytes must be above zero"));
        }
        let key_header = self.key_header(&key, &destination)?;
        let name = self.name.unwrap_or_else(|| self.preset.name.into());
        Ok(HttpProvider {
            buffer: Default::default(),
            codec: Arc::new(Codec::new(self.preset.protocol_at(destination.base_url.path()), name, self.server)),
            credentials: Credentials::new(key, key_header, advice, secrets)?,
            prices: Prices::new(self.prices, self.preset.priced_as)?,
            http: self.network.connections(&destination.base_url)?,
            destination,
        })
    }

    fn usual_variables(&self, suffix: &str) -> Vec<String> {
        self.preset.prefixes.iter().map(|prefix| format!("{prefix}_{suffix}")).collect()
    }

    /// The base URL, if it comes from one of the provider's usual variables.
    fn base_url_in_variable(&self) -> Option<Secret> {
        let variables = self.usual_variables("BASE_URL");
        variables.iter().filter(|_| self.base_url.is_none()).find_map(|name| read_variable(name))
    }

    fn base_url(&self) -> Result<Secret> {
        let given = self.base_url.clone().or_else(|| self.base_url_in_variable());
        let missing = || {
            let name = self.preset.name;
            let variables = self.usual_variables("BASE_URL").join(" or ");
            Error::configuration(format!("{name} needs a base URL: give base_url, or set {variables}"))
        };
        given.or(self.preset.base_url.map(Secret::from)).ok_or_else(missing)
    }

    /// The key, and what to do if the server refuses it.
    fn key(&self) -> Result<(Key, String)> {
        let usual = self.usual_variables("API_KEY");
        let (variables, needed) = match &self.key {
            KeySource::Given(key) => {
                let advice = format!("check the key that the client was given in place of {}", usual.join(" or "));
                return Ok((key.clone(), advice));
            }
            KeySource::Variable(name) => (vec![name.clone()], true),
            KeySource::UsualVariables => (usual, self.preset.needs_key),
        };
        let advice = format!("set {}", variables.join(" or "));
        match variables.iter().find_map(|name| Some((name, read_variable(name)?))) {
            Some((name, key)) => Ok((Key::Fixed(key), format!("check {name}"))),
            None if !needed => Ok((Key::Absent, advice)),
            None => {
                let mut error = Error::new(ErrorCode::AuthFailed, format!("the API key is missing or empty: {advice}"));
                error.provider = Some(self.preset.name.into());
                Err(error)
            }
        }
    }

    fn key_header(&self, key: &Key, destination: &Destination) -> Result<KeyHeader> {
        let is_azure_token = self.preset.name == "azure" && matches!(key, Key::Rotating(_));
        let must_hide = self.network.may_follow_redirects();
        let takes_bearer = is_azure_token || must_hide && self.preset.protocol == Protocol::Messages;
        let header = if takes_bearer { KeyHeader::Bearer } else { self.preset.key_header };
        let loose = match header {
            KeyHeader::Named(name) => Some(name),
            KeyHeader::Bearer => destination.loose_credential.as_deref(),
        };
        match loose.filter(|_| must_hide) {
            None => Ok(header),
            Some(name) => Err(Error::configuration(format!(
                "a built reqwest::Client could carry the credential {name} along a redirect: give http_client the \
                 reqwest::ClientBuilder instead"
            ))),
        }
    }
}

impl<C> fmt::Debug for Http<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http").field("preset", &self.preset.name).field("server", &self.server).finish_non_exhaustive()
    }
}

fn read_variable(name: &str) -> Option<Secret> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty()).map(Secret::from)
}
