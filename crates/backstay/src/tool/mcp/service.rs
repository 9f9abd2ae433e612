//! Runs rmcp's client on a thread of its own, where nothing is logged.
//!
//! rmcp logs whole messages and URLs, which hold private data and credentials, from tasks that it spawns itself. Only a
//! thread's subscriber reaches those.

use std::time::Duration;

use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, serve_client_with_lifecycle_and_ct};
use rmcp::transport::Transport;
use rmcp::{Peer, RoleClient};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::subscriber::{NoSubscriber, with_default};

use super::fault::Fault;

/// How long a stopped client may take to end its session.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

/// How a connection is opened.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Handshake {
    /// `initialize`, which opens a session. Revisions up to 2025-11-25.
    Initialize,
    /// `server/discover`, with no session. Revisions from 2026-07-28.
    Discover,
}

/// What ends a connection, and what `close` waits on.
#[derive(Clone, Default)]
pub(super) struct Lifetime {
    pub(super) stop: CancellationToken,
    pub(super) tasks: TaskTracker,
}

impl Lifetime {
    /// Ends with this one, or earlier.
    pub(super) fn child(&self) -> Self {
        Self { stop: self.stop.child_token(), tasks: self.tasks.clone() }
    }
}

/// Performs the handshake. The client then runs until `lifetime` stops, and stops it if the connection ends first.
pub(super) async fn start<T: Transport<RoleClient> + 'static>(
    transport: impl FnOnce() -> T + Send + 'static,
    handshake: Handshake,
    lifetime: &Lifetime,
) -> Result<Peer<RoleClient>, Fault> {
    let (ready, opened) = oneshot::channel();
    let stop = lifetime.stop.clone();
    let running = lifetime.tasks.token();
    let host = move || {
        let _until_done = (stop.clone().drop_guard(), running);
        match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                runtime.block_on(async { serve(transport(), handshake, ready, stop).await });
                // A name look-up that hangs must not hold up `close`.
                runtime.shutdown_background();
            }
            Err(error) => drop(ready.send(Err(Fault::unstartable(error)))),
        }
    };
    let thread = std::thread::Builder::new().name("backstay-mcp".to_owned());
    thread.spawn(|| with_default(NoSubscriber::new(), host)).map_err(Fault::unstartable)?;
    opened.await.unwrap_or_else(|_| Err(Fault::disconnected()))
}

async fn serve(
    transport: impl Transport<RoleClient> + 'static,
    handshake: Handshake,
    ready: oneshot::Sender<Result<Peer<RoleClient>, Fault>>,
    stop: CancellationToken,
) {
    let identity = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
    let config = ClientConfig::new(ClientCapabilities::default(), identity);
    let (config, mode) = match handshake {
        Handshake::Initialize => {
            (config.with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE), ClientLifecycleMode::Initialize)
        }
        Handshake::Discover => {
            (config, ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] })
        }
    };
    let client = match serve_client_with_lifecycle_and_ct(config, transport, mode, stop.child_token()).await {
        Ok(client) => client,
        Err(error) => return drop(ready.send(Err(error.into()))),
    };
    let _ = ready.send(Ok(client.peer().clone()));
    let overdue = async {
        stop.cancelled().await;
        tokio::time::sleep(SHUTDOWN_TIMEOUT).await;
    };
    tokio::select! {
        _ = client.waiting() => {}
        () = overdue => {}
    }
}
