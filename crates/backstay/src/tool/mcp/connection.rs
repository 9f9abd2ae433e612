//! One connection to a server, from its handshake to its end.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use rmcp::model::{
    CancelledNotificationParam, ClientRequest, ErrorCode as RpcCode, ListToolsRequest, PaginatedRequestParams,
    PingRequest, RequestId,
};
use rmcp::service::PeerRequestOptions;
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::sync::DropGuard;

use super::LARGEST_MESSAGE;
use super::fault::Fault;
use super::http::HttpServer;
use super::service::{self, Handshake, Lifetime};
use super::stdio::ServerProcess;
use crate::process::Command;

const MOST_PAGES: usize = 1000;

/// A session that has been quiet for this long is checked before a call is sent on it.
const QUIET: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

/// How to open a connection to a server.
pub(super) enum Connector {
    Stdio(Command),
    Http(HttpServer),
}

/// Dropping it ends the session or the process.
pub(super) struct Connection {
    peer: Peer<RoleClient>,
    pub(super) process: Option<Arc<ServerProcess>>,
    /// When the server last answered or was pinged. Only an HTTP session has it, as one can expire with no sign.
    last_heard: Option<Mutex<Instant>>,
    is_broken: AtomicBool,
    _stop: DropGuard,
}

impl Connection {
    /// `process` is set as soon as there is one, so that the caller can quote it after a failure or a time-out.
    pub(super) async fn open(
        connector: &Connector,
        handshake: Handshake,
        lifetime: Lifetime,
        process: &mut Option<Arc<ServerProcess>>,
    ) -> Result<Self, Fault> {
        let stop = lifetime.stop.clone().drop_guard();
        let peer = match connector {
            Connector::Stdio(command) => {
                let (started, transport) = ServerProcess::start(command, &lifetime).await?;
                *process = Some(started);
                service::start(|| transport, handshake, &lifetime).await?
            }
            Connector::Http(server) => {
                let server = server.clone();
                service::start(|| server.transport(), handshake, &lifetime).await?
            }
        };
        let may_expire = process.is_none() && handshake == Handshake::Initialize;
        let last_heard = may_expire.then(|| Mutex::new(Instant::now()));
        Ok(Self { peer, process: process.clone(), last_heard, is_broken: AtomicBool::new(false), _stop: stop })
    }

    /// Whether a call can be sent. A call is never sent twice, so an expired session is better found out by a ping.
    pub(super) async fn is_usable(&self) -> bool {
        let has_ended = self.process.as_ref().is_some_and(|process| process.exit_reason().is_some());
        if has_ended || self.is_broken.load(Ordering::Relaxed) || self.peer.is_transport_closed() {
            return false;
        }
        let is_quiet = |heard: &Mutex<Instant>| heard.lock().unwrap_or_else(PoisonError::into_inner).elapsed() >= QUIET;
        if !self.last_heard.as_ref().is_some_and(is_quiet) {
            return true;
        }
        let has_session = self.has_session().await;
        // Calls that waited behind this one need no ping of their own.
        self.note_contact();
        has_session
    }

    async fn has_session(&self) -> bool {
        // A server that is busy, or that knows no ping, still has the session and its state.
        let ping = self
            .peer
            .send_request_with_option(PingRequest::default().into(), PeerRequestOptions::with_timeout(PING_TIMEOUT));
        match async { ping.await?.await_response().await }.await {
            Ok(_) | Err(ServiceError::Timeout { .. }) => true,
            // Some servers reject an expired session with an error of their own in place of a 404.
            Err(ServiceError::McpError(error)) => error.code == RpcCode::METHOD_NOT_FOUND,
            Err(error) => !Fault::from(error).is_fatal,
        }
    }

    fn note_contact(&self) {
        if let Some(heard) = &self.last_heard {
            *heard.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
        }
    }

    /// Every page of the server's tools, as plain JSON, so that one malformed entry does not cost the others.
    pub(super) async fn list_tools(&self) -> Result<Vec<Value>, Fault> {
        let mut tools = Vec::new();
        let mut cursor = None;
        let mut seen_cursors = HashSet::new();
        let mut size = 0_usize;
        for _ in 0..MOST_PAGES {
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let mut page = self.request(request.into()).await?;
            size = size.saturating_add(page.to_string().len());
            if size > LARGEST_MESSAGE {
                return Err(Fault::invalid(format!("lists over {} MiB of tools", LARGEST_MESSAGE >> 20)));
            }
            let entries = page.get_mut("tools").and_then(Value::as_array_mut);
            tools.append(entries.ok_or_else(|| Fault::invalid("answered `tools/list` with no list of tools"))?);
            cursor = match page.get("nextCursor") {
                None | Some(Value::Null) => return Ok(tools),
                Some(Value::String(next)) if next.is_empty() => return Ok(tools),
                Some(Value::String(next)) if seen_cursors.insert(next.clone()) => Some(next.clone()),
                Some(Value::String(_)) => return Err(Fault::invalid("lists its tools in a loop: a cursor came twice")),
                Some(_) => return Err(Fault::invalid("gave a cursor that is not a string")),
            };
        }
        Err(Fault::invalid(format!("lists over {MOST_PAGES} pages of tools")))
    }

    /// Sends a request once. If the future is dropped, the server is told to stop.
    pub(super) async fn request(&self, request: ClientRequest) -> Result<Value, Fault> {
        let answer = self.exchange(request).await;
        match &answer {
            Ok(_) => self.note_contact(),
            Err(fault) if fault.is_fatal => self.is_broken.store(true, Ordering::Relaxed),
            Err(_) => {}
        }
        answer
    }

    async fn exchange(&self, request: ClientRequest) -> Result<Value, Fault> {
        let queued = self.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await;
        let handle = queued.map_err(|error| Fault::from(error).refusal())?;
        let mut cancel = CancelOnDrop { peer: &self.peer, id: Some(handle.id.clone()) };
        let answer = handle.await_response().await;
        cancel.id = None;
        serde_json::to_value(answer?).map_err(|error| Fault::invalid(format!("broke the protocol: {error}")))
    }
}

/// Cancels the request `id` when dropped.
struct CancelOnDrop<'a> {
    peer: &'a Peer<RoleClient>,
    id: Option<RequestId>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id.take() {
            let notice = CancelledNotificationParam::new(Some(id), Some("the client stopped waiting".to_owned()));
            // The first poll queues the notice, and the rest would only wait for it to be written.
            let _ = tokio::task::unconstrained(self.peer.notify_cancelled(notice)).now_or_never();
        }
    }
}
