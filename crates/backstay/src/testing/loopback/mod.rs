//! A provider on a real socket.

mod anthropic;
mod chat;
mod dialect;
mod gemini;
mod http;
mod responses;
mod server;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::{fmt, io};

pub use http::HttpRequest;
use server::Server;
use tokio::net::TcpSocket;
use tokio_util::task::AbortOnDropHandle;

use super::Reply;
use super::script::Script;
use crate::policy::Config;
use crate::providers;

/// An HTTP server on 127.0.0.1 that plays [`Reply`]s in the protocol that each request's path asks for: OpenAI
/// Responses, Chat Completions, Anthropic Messages or Gemini. It takes any key.
///
/// It needs the real clock. Dropping it closes its connections, and panics if a reply was missing or is unused.
pub struct Loopback {
    address: SocketAddr,
    server: Arc<Server>,
    _accepting: AbortOnDropHandle<()>,
}

impl Loopback {
    /// The key that clients from [`builder`](Self::builder) send.
    pub const KEY: &str = "sk-loopback-0123456789";

    /// Serves these replies in order, one for each request. Panics if no port can be opened.
    pub async fn start(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::on_free_port(Script::of(replies))
    }

    /// Makes each reply from its request. Panics if no port can be opened.
    pub async fn from_fn(respond: impl Fn(&HttpRequest) -> Reply + Send + Sync + 'static) -> Self {
        Self::on_free_port(Script::from_fn(respond))
    }

    /// As [`from_fn`](Self::from_fn), on this port, or on a free one if it is 0.
    pub async fn on_port(
        port: u16,
        respond: impl Fn(&HttpRequest) -> Reply + Send + Sync + 'static,
    ) -> io::Result<Self> {
        Self::serve(port, Script::from_fn(respond))
    }

    /// Refuses requests over this rate with a 429 and a hint, allowing a burst of one second's worth. A refused
    /// request takes no reply and is not recorded.
    pub fn enforcing_rate(self, requests_per_minute: u32) -> Self {
        self.server.enforce_rate(requests_per_minute);
        self
    }

    /// Does not check the script when it is dropped.
    pub fn allow_unused(self) -> Self {
        self.server.script.skip_check();
        self
    }

    /// Counts requests but does not keep them, for tests of load.
    pub fn without_recording(self) -> Self {
        self.server.script.stop_recording();
        self
    }

    /// The `base_url` for a client of any protocol.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Starts a client of this server, with a made-up key, that ignores the `BACKSTAY_*` variables.
    /// `provider` is one of [`providers::names`], such as `anthropic`; any other panics.
    #[expect(clippy::expect_used, reason = "a test cannot go on without its client")]
    pub fn builder(&self, provider: &str) -> providers::Builder {
        let builder = providers::by_name(provider).expect("a provider's name");
        builder.base_url(self.url()).api_key(Self::KEY).config(Config::default())
    }

    /// Adds a reply to the end of the script.
    pub fn push(&self, reply: Reply) {
        self.server.script.push(reply);
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<HttpRequest> {
        self.server.script.requests()
    }

    /// How many requests took a reply.
    pub fn request_count(&self) -> usize {
        self.server.script.count()
    }

    /// How many requests were over the enforced rate.
    pub fn refused_count(&self) -> usize {
        self.server.counts.borrow().refused
    }

    /// Waits until this many requests in all have taken a reply.
    pub async fn received(&self, requests: usize) {
        let _ = self.server.counts.subscribe().wait_for(|counts| counts.received >= requests).await;
    }

    /// Waits until clients have closed this many connections in all before their reply was over.
    pub async fn hung_up(&self, connections: usize) {
        let _ = self.server.counts.subscribe().wait_for(|counts| counts.hung_up >= connections).await;
    }

    #[expect(clippy::expect_used, reason = "a test cannot go on without its server")]
    fn on_free_port(script: Script<HttpRequest>) -> Self {
        Self::serve(0, script).expect("a port on 127.0.0.1")
    }

    fn serve(port: u16, script: Script<HttpRequest>) -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        // So that a restart gets its port back at once. On Windows it would let two servers share the port.
        socket.set_reuseaddr(port != 0 && cfg!(unix))?;
        socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
        let (address, listener) = (socket.local_addr()?, socket.listen(4096)?);
        let server = Arc::new(Server::new(script));
        let accepting = AbortOnDropHandle::new(tokio::spawn(server.clone().accept(listener)));
        Ok(Self { address, server, _accepting: accepting })
    }
}

impl Drop for Loopback {
    fn drop(&mut self) {
        // The tasks outlive this by a moment, and a panic in them would fail no test.
        self.server.script.check_once();
    }
}

impl fmt::Debug for Loopback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loopback").field("address", &self.address).finish_non_exhaustive()
    }
}
