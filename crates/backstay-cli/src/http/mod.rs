//! The HTTP side of `serve`: the JSON API, `/healthz`, `/metrics` and the dashboard.

mod api;
mod connections;
mod dashboard;
mod guard;
mod problem;
mod token;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router, middleware};
use backstay::{Agent, CancellationToken, Result, Store};
use futures_util::future::{BoxFuture, FutureExt};
use problem::{Answer, Problem};
use serde_json::{Value, json};
use token::Token;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::failure::configuration;

/// Where `serve` listens unless told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7411";

/// The runs that the API may have started and not finished. Each may hold sockets and child processes.
const MOST_RUNS: usize = 256;

/// A server that has its port and its token, and has yet to answer.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    token_path: PathBuf,
    app: App,
}

/// What every request may use.
struct App {
    store: Store,
    agents: Box<dyn Fn() -> Vec<Agent> + Send + Sync>,
    metrics: Box<dyn Fn() -> BoxFuture<'static, Result<String>> + Send + Sync>,
    token: Token,
    /// Opens the dashboard's files and nothing else, because a browser cannot send a header for a script.
    assets_pass: Token,
    hosts: Vec<String>,
    run_slots: Arc<Semaphore>,
}

impl Server {
    /// Reads the token at `token_path`, or makes it. `agents` gives the agents as they are now, and `metrics` the
    /// text of `/metrics` in Prometheus's text format. The caller must keep [`Store::recover`] going, which is what
    /// continues a run once its calls are decided.
    pub fn new<F: Future<Output = Result<String>> + Send + 'static>(
        listener: TcpListener,
        store: Store,
        token_path: PathBuf,
        agents: impl Fn() -> Vec<Agent> + Send + Sync + 'static,
        metrics: impl Fn() -> F + Send + Sync + 'static,
    ) -> Result<Self> {
        let address = listener.local_addr().map_err(|error| configuration(format!("cannot listen: {error}")))?;
        let app = App {
            store,
            agents: Box::new(agents),
            metrics: Box::new(move || metrics().boxed()),
            token: Token::kept_at(&token_path)?,
            assets_pass: Token::random()?,
            hosts: Vec::new(),
            run_slots: Arc::new(Semaphore::new(MOST_RUNS)),
        };
        Ok(Self { listener, address, token_path, app })
    }

    /// Also answers to these host names, on any port. By itself it answers to `localhost` and to its own addresses.
    pub fn allow_hosts(mut self, names: impl IntoIterator<Item = String>) -> Self {
        self.app.hosts.extend(names.into_iter().map(|name| guard::host_of(&name).unwrap_or(name)));
        self
    }

    /// Where a browser on this machine finds it.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        format!("http://{address}")
    }

    /// The same with the token, in the part that a browser does not send. Keep it out of logs.
    pub fn sign_in_url(&self) -> String {
        format!("{}/#token={}", self.url(), self.app.token.expose())
    }

    pub fn token_path(&self) -> &Path {
        &self.token_path
    }

    /// Answers until `shutdown` fires, and then ends its streams and lets requests in flight finish. The runs that it
    /// started go on until the store is shut down.
    pub async fn run(self, shutdown: CancellationToken) -> Result<()> {
        let app = Arc::new(self.app);
        let router = Router::new()
            .route("/healthz", get(health))
            .route("/metrics", get(metrics))
            .merge(dashboard::routes())
            .nest("/api", api::routes(&app, shutdown.clone())?)
            .fallback(async || Problem::missing("there is nothing at this path"))
            .layer(middleware::from_fn_with_state(Arc::clone(&app), guard::guard))
            .with_state(app);
        connections::serve(self.listener, router, shutdown).await;
        Ok(())
    }
}

/// It needs no token, so it gives no reason.
async fn health(State(app): State<Arc<App>>) -> (StatusCode, Json<Value>) {
    let is_well = !app.store.is_shutting_down() && app.store.check_health().await.is_ok();
    let (status, word) =
        if is_well { (StatusCode::OK, "ok") } else { (StatusCode::SERVICE_UNAVAILABLE, "unavailable") };
    (status, Json(json!({ "status": word })))
}

async fn metrics(State(app): State<Arc<App>>) -> Answer<impl IntoResponse> {
    let media_type = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    Ok((media_type, (app.metrics)().await?))
}
