//! Connections: proxies, roots, keep-alive, `connect_timeout`, and no redirects.

use std::net::IpAddr;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use reqwest::{Certificate, NoProxy, Proxy, Request, Response, Url, redirect};
use tower_service::Service;

use crate::error::{BoxError, Error, ErrorCode, Result, chain};
use crate::model::{Bound, EffectiveBound};
use crate::policy::Timeouts;
use crate::secret::{Redactor, Secret};

/// Under the shortest idle limit of common NATs, which drop a quiet connection without telling either end.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

tokio::task_local! {
    /// Carries an attempt's bound to the connector, which all attempts share.
    static CONNECT_TIMEOUT: EffectiveBound;
}

/// An HTTP client of your own. It converts from either of reqwest's types.
#[derive(Debug)]
#[non_exhaustive]
pub enum HttpClient {
    /// backstay finishes it: redirects are turned off and `connect_timeout` applies.
    Builder(Box<reqwest::ClientBuilder>),
    /// Used as it is, so its pool can be shared, and its own connect time-out applies. It may follow redirects, so it
    /// is accepted only if all credentials travel in `Authorization`, which reqwest never sends to another origin.
    Built(reqwest::Client),
}

impl From<reqwest::ClientBuilder> for HttpClient {
    fn from(builder: reqwest::ClientBuilder) -> Self {
        Self::Builder(Box::new(builder))
    }
}

impl From<reqwest::Client> for HttpClient {
    fn from(client: reqwest::Client) -> Self {
        Self::Built(client)
    }
}

/// How the server is reached.
#[derive(Default)]
pub(crate) struct Network {
    pub(crate) own_client: Option<HttpClient>,
    pub(crate) proxy: Option<Secret>,
    pub(crate) ignores_proxy_variables: bool,
    pub(crate) root_certificates: Vec<Vec<u8>>,
}

impl Network {
    pub(crate) fn may_follow_redirects(&self) -> bool {
        matches!(self.own_client, Some(HttpClient::Built(_)))
    }

    /// Knows the passwords of the proxy that was given, and of those that the environment names.
    pub(crate) fn proxy_secrets(&self) -> Redactor {
        let variables = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];
        let given = self.proxy.iter().map(|url| url.expose().to_owned());
        let named = variables.into_iter().filter(|_| !self.ignores_proxy_variables).flat_map(std::env::var);
        given.chain(named).fold(Redactor::default(), |redactor, url| redactor.with_url(&url))
    }

    pub(crate) fn connections(self, base_url: &Url) -> Result<Connections> {
        let mut builder = match self.own_client {
            Some(HttpClient::Built(client)) => {
                if self.proxy.is_some() || self.ignores_proxy_variables || !self.root_certificates.is_empty() {
                    return Err(Error::configuration("proxies and roots cannot be added to a built `http_client`"));
                }
                return Ok(Connections { client, may_follow_redirects: true });
            }
            Some(HttpClient::Builder(builder)) => *builder,
            None if self.uses_tls(base_url) => usual_client(base_url),
            // Reading the system's roots is most of a short program's start.
            None => usual_client(base_url).tls_certs_only([]),
        };
        if self.ignores_proxy_variables {
            builder = builder.no_proxy();
        }
        if let Some(url) = &self.proxy {
            let proxy = Proxy::all(url.expose()).map_err(|_| Error::configuration("the proxy's URL is not valid"))?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_env().filter(|_| !self.ignores_proxy_variables)));
        }
        for pem in &self.root_certificates {
            let certificates = Certificate::from_pem_bundle(pem).ok().filter(|all| !all.is_empty());
            let unreadable = || Error::configuration("the root certificates hold no certificate in PEM form");
            builder = builder.tls_certs_merge(certificates.ok_or_else(unreadable)?);
        }
        let builder = builder.redirect(redirect::Policy::none()).connector_layer(tower_layer::layer_fn(Bounded));
        let unusable = |error: reqwest::Error| {
            let message = format!("the HTTP client cannot be set up: {}", root_cause(&error));
            Error::configuration(message).with_source(error.without_url())
        };
        Ok(Connections { client: builder.build().map_err(unusable)?, may_follow_redirects: false })
    }

    fn uses_tls(&self, base_url: &Url) -> bool {
        let is_tls = |url: &str| url.trim_start().get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case("https:"));
        let variables = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];
        is_tls(base_url.as_str())
            || self.proxy.as_ref().is_some_and(|proxy| is_tls(proxy.expose()))
            || variables.iter().any(|name| std::env::var(name).is_ok_and(|proxy| is_tls(&proxy)))
    }
}

/// HTTP/2 would put all calls on one connection: those past the server's limit on streams would queue unseen until
/// they time out, and the retry of a call would meet the same broken connection.
pub(crate) fn usual_client(base_url: &Url) -> reqwest::ClientBuilder {
    let builder =
        reqwest::Client::builder().http1_only().tcp_keepalive(KEEP_ALIVE).tcp_keepalive_interval(KEEP_ALIVE / 2);
    // Retries are the client's, and reqwest would copy every request in case it made one.
    let builder = builder.retry(reqwest::retry::never());
    if is_loopback(base_url) { builder.no_proxy() } else { builder }
}

/// A proxy cannot reach such a server, and would be sent in clear text what was meant to stay on this machine.
fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// A pool of connections.
pub(crate) struct Connections {
    client: reqwest::Client,
    may_follow_redirects: bool,
}

impl Connections {
    pub(super) async fn execute(
        &self,
        mut request: Request,
        body: bytes::Bytes,
        connect: EffectiveBound,
    ) -> Result<Response> {
        let asked = self.may_follow_redirects.then(|| request.url().clone());
        let body = reqwest::Body::from(body);
        // A wrapped body cannot be sent twice, so no redirect takes the conversation elsewhere.
        *request.body_mut() = Some(if asked.is_some() { reqwest::Body::wrap(body) } else { body });
        let response = CONNECT_TIMEOUT.scope(connect, self.client.execute(request)).await.map_err(send_failed)?;
        if asked.is_some_and(|asked| asked != *response.url()) {
            return Err(Error::configuration(
                "the server answered with a redirect: set the base URL to the final address",
            ));
        }
        Ok(response)
    }
}

fn send_failed(error: reqwest::Error) -> Error {
    // An origin has no user name, password, path or query.
    let server = error.url().map_or_else(|| "the server".into(), |url| url.origin().ascii_serialization());
    let elapsed = chain(&error).find_map(|link| link.downcast_ref::<Error>()?.context.bound);
    match elapsed {
        Some(bound) => Error::timed_out(bound, format_args!("no connection to {server} was made")),
        None if error.is_connect() => failed(&format!("cannot connect to {server}"), error),
        None => failed(&format!("the connection to {server} broke before an answer came"), error),
    }
}

pub(super) fn failed(what: &str, error: reqwest::Error) -> Error {
    let error = error.without_url();
    let code = if error.is_timeout() { ErrorCode::Timeout } else { ErrorCode::Transport };
    Error::new(code, format!("{what}: {}", root_cause(&error))).with_source(error)
}

fn root_cause(error: &reqwest::Error) -> String {
    chain(error).last().map(ToString::to_string).unwrap_or_default()
}

/// A connector that gives up at the `connect_timeout` of the attempt that called it.
#[derive(Clone)]
struct Bounded<S>(S);

impl<S, Target> Service<Target> for Bounded<S>
where
    S: Service<Target, Error = BoxError, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<S::Response, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, target: Target) -> Self::Future {
        let connecting = self.0.call(target);
        // The pool may finish a connection after its attempt has taken another, and that needs a bound too.
        let bound = CONNECT_TIMEOUT.try_get().unwrap_or_else(|_| Timeouts::default().get(Bound::Connect));
        Box::pin(async move {
            let elapsed = |_| Error::timed_out(bound, "no connection was made");
            tokio::time::timeout(bound.value, connecting).await.map_err(elapsed)?
        })
    }
}
