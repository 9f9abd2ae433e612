use std::sync::Arc;
use std::time::Duration;

use super::McpServer;
use super::catalogue::{BelievedHints, Selection};
use super::connection::Connector;
use super::handle::ServerHandle;
use super::http::HttpServer;
use crate::error::{Error, Result};
use crate::model::Bound;
use crate::policy::Config;
use crate::process::Command;
use crate::secret::{Redactor, Secret};

/// How to reach a server, and which of its tools to take.
///
/// Tools are named here as the server names them, without the prefix. A name that the server does not list fails
/// `connect`, so that a typing error cannot leave a tool unguarded.
#[derive(Clone, Debug)]
#[must_use]
pub struct McpBuilder {
    target: Target,
    headers: Vec<(String, Secret)>,
    /// Knows the values of the headers that were declared secret.
    secrets: Redactor,
    start_timeout: Duration,
    config: Option<Config>,
    selection: Selection,
}

#[derive(Clone, Debug)]
pub(super) enum Target {
    Program(Command),
    Url(Secret),
}

impl McpBuilder {
    /// Leaves time for `npx` or `uvx` to download the server.
    const START_TIMEOUT: Duration = Duration::from_secs(60);

    pub(super) fn new(target: Target) -> Self {
        Self {
            target,
            headers: Vec::new(),
            secrets: Redactor::default(),
            start_timeout: Self::START_TIMEOUT,
            config: None,
            selection: Selection::default(),
        }
    }

    /// Puts this text, such as `files_`, before each tool's name, so that two servers' names do not clash.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.selection.prefix = prefix.into();
        self
    }

    /// Takes only these tools. By default all are taken.
    pub fn include(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.selection.include.get_or_insert_default().extend(tools.into_iter().map(Into::into));
        self
    }

    /// Leaves these tools out.
    pub fn exclude(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.selection.exclude.extend(tools.into_iter().map(Into::into));
        self
    }

    /// Declares these tools [idempotent](crate::Tool::idempotent).
    pub fn idempotent(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.selection.idempotent.extend(tools.into_iter().map(Into::into));
        self
    }

    /// Makes these tools [wait for a person](crate::Tool::requires_approval).
    pub fn requires_approval(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.selection.approval.extend(tools.into_iter().map(Into::into));
        self
    }

    /// Makes every tool wait for a person.
    pub fn requires_approval_for_all(mut self) -> Self {
        self.selection.approval_for_all = true;
        self
    }

    /// Also believes the server when it marks a tool as idempotent. By default only a tool that it marks as read-only
    /// is taken as idempotent. A wrong mark can repeat a side effect.
    pub fn trust_hints(mut self) -> Self {
        self.selection.hints = BelievedHints::All;
        self
    }

    /// Believes none of the server's marks, so only the tools named in [`idempotent`](Self::idempotent) are so.
    pub fn ignore_hints(mut self) -> Self {
        self.selection.hints = BelievedHints::None;
        self
    }

    /// Bounds the start, the handshake and the listing of tools together, also on a reconnection. 60 s by default.
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.start_timeout = timeout;
        self
    }

    /// Sets `tool_execution_timeout` for this server's tools.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.selection.timeout = Some(timeout);
        self
    }

    /// Takes `connect_timeout`, which bounds each HTTP connection, from this `Config` in place of the environment's.
    pub fn config(mut self, config: Config) -> Self {
        self.config = Some(config);
        self
    }

    /// Sends a header with every HTTP request. A value of 12 bytes or more is redacted from results and errors.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends a header with every HTTP request, whose value is redacted whatever its name and length.
    pub fn secret_header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        let value = value.into();
        self.secrets = self.secrets.with_value(value.expose());
        self.header(name, value)
    }

    /// Sends `Authorization: Bearer` and this token with every HTTP request.
    pub fn bearer_token(self, token: impl Into<Secret>) -> Self {
        self.secret_header("authorization", format!("Bearer {}", token.into().expose().trim()))
    }

    /// Starts or reaches the server and lists its tools. After a failure, or if the future is dropped, no child is left.
    pub async fn connect(self) -> Result<McpServer> {
        if self.start_timeout.is_zero() || self.selection.timeout.is_some_and(|timeout| timeout.is_zero()) {
            return Err(Error::configuration("an MCP server's `start_timeout` and `timeout` must be above zero"));
        }
        let connector = match self.target {
            Target::Url(url) => {
                let config = self.config.map_or_else(Config::from_env, Ok)?;
                config.overrides.validate()?;
                let mut server = HttpServer::new(&url, &self.headers, config.timeouts().get(Bound::Connect).value)?;
                server.redactor = server.redactor.and(&self.secrets);
                Connector::Http(server)
            }
            Target::Program(command) if self.headers.is_empty() => Connector::Stdio(command),
            Target::Program(command) => {
                return Err(Error::configuration(format!("MCP server {command:?} takes variables, not headers")));
            }
        };
        let handle = Arc::new(ServerHandle::new(connector, self.start_timeout));
        match handle.start().await.and_then(|listed| self.selection.apply(listed, &handle)) {
            Ok((tools, skipped)) => Ok(McpServer { handle, tools, skipped }),
            Err(error) => {
                handle.close().await;
                Err(error)
            }
        }
    }
}
