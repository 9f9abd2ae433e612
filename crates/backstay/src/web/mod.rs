//! Routes for an axum app: the events of runs and jobs as server-sent events, and chat for the Vercel AI SDK.
//!
//! [`mount_events`] adds them, and [`Events`] says from which store, with which agents and for whom.

mod access;
mod chat;
mod feed;
mod job;
mod refusal;
mod run;
mod shown;
mod sse;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use access::{Access, Grant};
use axum::Router;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::{get, post};
pub use chat::Chat;
use feed::Feed;
use futures_util::future::{BoxFuture, FutureExt};
use refusal::Refusal;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::store::{Store, WeakMap};

type Authorize = Box<dyn Fn(Parts, Access) -> BoxFuture<'static, Result<Grant, StatusCode>> + Send + Sync>;

/// What [`mount_events`] serves, and to whom.
#[must_use]
pub struct Events {
    store: Store,
    authorize: Authorize,
    chats: Vec<Chat>,
    keep_alive: Duration,
    until: CancellationToken,
}

impl Events {
    /// Serves the runs and jobs of `store`. `authorize` is asked about every request before anything is read or
    /// started, and answers with a [`Grant`] or the status to refuse it with.
    pub fn new<F>(store: Store, authorize: impl Fn(Parts, Access) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Grant, StatusCode>> + Send + 'static,
    {
        let authorize: Authorize = Box::new(move |request, access| authorize(request, access).boxed());
        Self { store, authorize, chats: Vec::new(), keep_alive: Duration::from_secs(15), until: Default::default() }
    }

    /// Lets browsers chat with an agent, or a [`Chat`], under the agent's name. It must have this store.
    pub fn chat(mut self, chat: impl Into<Chat>) -> Self {
        self.chats.push(chat.into());
        self
    }

    /// How long a stream may be silent before it sends a comment, so that proxies keep it open. The default is 15 s.
    pub fn keep_alive(mut self, every: Duration) -> Self {
        self.keep_alive = every;
        self
    }

    /// Ends every stream when `token` fires, a chat's with an error. Without that, a graceful shutdown waits for
    /// browsers that follow a job.
    pub fn until(mut self, token: CancellationToken) -> Self {
        self.until = token;
        self
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").field("store", &self.store).field("chats", &self.chats).finish_non_exhaustive()
    }
}

/// Adds these routes to `router`. To give them a prefix, mount them on a new router and `nest` that.
///
/// | route | gives |
/// |---|---|
/// | `GET /runs/{id}/events` | a run's events, from `Last-Event-ID` on |
/// | `GET /jobs/{name}/events` | a job's records as they change, from `Last-Event-ID` on |
/// | `POST /chat/{agent}` | the next turn of a chat, as a UI message stream |
/// | `GET /chat/{agent}/{chat}/stream` | the turn in progress, from its start |
/// | `GET /chat/{agent}/{chat}/messages` | the chat so far, as UI messages |
///
/// The chat routes are there only if a chat is.
pub fn mount_events<S: Clone + Send + Sync + 'static>(router: Router<S>, events: Events) -> Result<Router<S>> {
    let Events { store, authorize, chats, keep_alive, until } = events;
    if !(Duration::from_millis(10)..=Duration::from_secs(3600)).contains(&keep_alive) {
        return Err(Error::configuration(format!("keep_alive is from 10 ms to an hour, not {keep_alive:?}")));
    }
    store.own_agents(chats.iter().map(|chat| chat.agent.clone()))?;
    let chats: HashMap<_, _> = chats.into_iter().map(|chat| (chat.agent.name().to_owned(), chat)).collect();
    let mut routes =
        Router::new().route("/runs/{id}/events", get(run::events)).route("/jobs/{name}/events", get(job::events));
    if !chats.is_empty() {
        routes = routes
            .route("/chat/{agent}", post(chat::send))
            .route("/chat/{agent}/{chat}/stream", get(chat::rejoin))
            .route("/chat/{agent}/{chat}/messages", get(chat::messages));
    }
    let hub = Hub { store, authorize, chats, keep_alive, until, runs: WeakMap::default(), jobs: WeakMap::default() };
    Ok(router.merge(routes.with_state(Arc::new(hub))))
}

/// What the routes share.
struct Hub {
    store: Store,
    authorize: Authorize,
    chats: HashMap<String, Chat>,
    keep_alive: Duration,
    until: CancellationToken,
    runs: WeakMap<Feed<run::Journal>>,
    jobs: WeakMap<Feed<job::History>>,
}

impl Hub {
    async fn grant(&self, request: Parts, access: Access) -> Result<Grant, Refusal> {
        (self.authorize)(request, access).await.map_err(Refusal::not_allowed)
    }
}
