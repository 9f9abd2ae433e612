//! One server across its connections: calls, reconnection and closing.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{CallToolRequest, CallToolRequestParams, ClientRequest, GetMeta};
use serde_json::Value;
use tokio::sync::Mutex;

use super::connection::{Connection, Connector};
use super::content;
use super::fault::Fault;
use super::service::{Handshake, Lifetime};
use super::stdio::ServerProcess;
use crate::error::{Error, ErrorCode, Result};
use crate::process::ShortageBackoff;
use crate::secret::Redactor;
use crate::tool::{Reply, ToolContext, ToolError};

// Keys of a call's `_meta`. MCP asks for a prefix of labels that is not one of its own, a slash and a name.
const RUN_ID: &str = "backstay/run-id";
const IDEMPOTENCY_KEY: &str = "backstay/idempotency-key";

/// How much of a server's own words an error quotes.
const LONGEST_QUOTE: usize = 4 * 1024;

/// Bounds `close` when nothing drives the runtime that owns the child. Otherwise each step ends sooner.
const LONGEST_CLOSE: Duration = Duration::from_secs(10);

pub(super) struct ServerHandle {
    connector: Connector,
    label: String,
    /// The credentials that the server was given.
    secrets: Redactor,
    start_timeout: Duration,
    /// Held while reconnecting, so that concurrent calls start one server. Calls in flight keep their own connection.
    current: Mutex<Option<Arc<Connection>>>,
    lifetime: Lifetime,
}

impl ServerHandle {
    pub(super) fn new(connector: Connector, start_timeout: Duration) -> Self {
        let (label, secrets) = match &connector {
            Connector::Stdio(command) => (format!("{command:?}"), command.secrets().clone()),
            Connector::Http(server) => (server.origin.clone(), server.redactor.clone()),
        };
        Self { connector, label, secrets, start_timeout, current: Mutex::new(None), lifetime: Lifetime::default() }
    }

    /// Names the server and holds no credential.
    pub(super) fn label(&self) -> &str {
        &self.label
    }

    pub(super) fn secrets(&self) -> &Redactor {
        &self.secrets
    }

    /// Makes the first connection, and gives the server's tools.
    pub(super) async fn start(&self) -> Result<Vec<Value>> {
        let (connection, mut tools) = self.connect(&self.secrets).await?;
        *self.current.lock().await = Some(connection);
        let secrets = self.secrets.for_schemas();
        for tool in &mut tools {
            secrets.redact_json(tool);
        }
        Ok(tools)
    }

    pub(super) async fn call(&self, name: &str, arguments: Value, context: &ToolContext) -> Reply {
        let secrets = self.secrets.and(&context.site().redactor);
        let unsent = |error| ToolError::definite(as_tool_failure(error, "the call was not sent: "));
        let connection = self.connection(&secrets).await.map_err(unsent)?;
        let mut call = CallToolRequestParams::new(name.to_owned());
        if let Value::Object(arguments) = arguments {
            call.arguments = Some(arguments);
        }
        let mut request = ClientRequest::from(CallToolRequest::new(call));
        let meta = request.get_meta_mut();
        meta.insert(RUN_ID.to_owned(), context.run_id().into());
        meta.insert(IDEMPOTENCY_KEY.to_owned(), context.idempotency_key().into());
        let guarded = connection.process.as_ref().map(|process| process.guard_call(context.deadline().remaining()));
        let unguarded =
            |error| ToolError::failed(format!("the call was not sent: cannot start the child guard: {error}"));
        let _guarded = guarded.transpose().map_err(unguarded)?;
        match connection.request(request).await {
            // Secrets stay in a result, for dependants. The run removes them before the model reads it.
            Ok(result) => content::reply_of(&result),
            Err(fault) => {
                let unknown = !fault.is_refusal;
                let process = connection.process.as_deref().filter(|_| fault.is_fatal);
                Err(ToolError { error: as_tool_failure(self.explain(fault, process, &secrets).await, ""), unknown })
            }
        }
    }

    pub(super) async fn close(&self) {
        self.lifetime.stop.cancel();
        self.lifetime.tasks.close();
        let _ = tokio::time::timeout(LONGEST_CLOSE, self.lifetime.tasks.wait()).await;
    }

    async fn connection(&self, secrets: &Redactor) -> Result<Arc<Connection>> {
        let mut current = self.current.lock().await;
        if self.lifetime.stop.is_cancelled() {
            return Err(Error::configuration(format!("MCP server {} has been closed", self.label)));
        }
        if let Some(connection) = &*current
            && connection.is_usable().await
        {
            return Ok(Arc::clone(connection));
        }
        *current = None;
        tracing::warn!(server = self.label, "reconnecting to an MCP server");
        // Listing again matters too: rmcp learns from the list which arguments it must copy into headers.
        let (connection, _) = self.connect(secrets).await?;
        Ok(Arc::clone(current.insert(connection)))
    }

    async fn connect(&self, secrets: &Redactor) -> Result<(Arc<Connection>, Vec<Value>)> {
        let mut process = None;
        let attempt = async {
            let mut backoff = ShortageBackoff::within(self.start_timeout);
            let connection = loop {
                match self.open(&mut process).await {
                    Err(fault) if fault.is_shortage && backoff.wait().await => {}
                    opened => break opened?,
                }
            };
            let tools = connection.list_tools().await?;
            Ok((Arc::new(connection), tools))
        };
        let late = |_| {
            let what = format!("was not ready within start_timeout of {:?}", self.start_timeout);
            Err(Fault::new(ErrorCode::Timeout, what))
        };
        match tokio::time::timeout(self.start_timeout, attempt).await.unwrap_or_else(late) {
            Ok(connected) => Ok(connected),
            Err(fault) => Err(self.explain(fault, process.as_deref(), secrets).await),
        }
    }

    /// The older handshake goes first, because old servers may ignore the newer one or die of it.
    async fn open(&self, process: &mut Option<Arc<ServerProcess>>) -> Result<Connection, Fault> {
        let was_rejected = |fault: &Fault| fault.is_refusal && fault.code == ErrorCode::InvalidResponse;
        match Connection::open(&self.connector, Handshake::Initialize, self.lifetime.child(), process).await {
            Err(first) if was_rejected(&first) || first.status == Some(400) => {
                let second =
                    Connection::open(&self.connector, Handshake::Discover, self.lifetime.child(), &mut None).await;
                second.map_err(|second| if second.is_shortage { second } else { first })
            }
            opened => opened,
        }
    }

    async fn explain(&self, fault: Fault, process: Option<&ServerProcess>, secrets: &Redactor) -> Error {
        let mut what = fault.what.as_str();
        if let Some(process) = process.filter(|_| fault.code == ErrorCode::Transport) {
            process.wait_for_exit().await;
            what = process.exit_reason().unwrap_or(what);
        }
        let mut what = secrets.redact(what).into_owned();
        what.truncate(what.floor_char_boundary(LONGEST_QUOTE));
        let mut message = format!("MCP server {} {what}", self.label);
        if let Some(said) = process.map(|process| process.stderr(secrets)).filter(|said| !said.is_empty()) {
            message.push_str(&format!("; its standard error ends: {said}"));
        }
        let mut error = Error::new(fault.code, message);
        error.status = fault.status;
        error
    }
}

/// A run must not take a tool's trouble for the provider's, and retry as if nothing had happened.
fn as_tool_failure(cause: Error, lead: &str) -> Error {
    let mut error = Error::new(ErrorCode::ToolExecutionFailed, format!("{lead}{}", cause.message));
    error.status = cause.status;
    error
}
