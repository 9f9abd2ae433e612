//! `[mcp.NAME]`: a server that supplies tools.

use std::collections::BTreeMap;
use std::time::Duration;

use backstay::Result;
use backstay::tool::Tool;
use backstay::tool::mcp::{McpBuilder, McpServer};

use super::command::CommandSpec;
use super::tool::{Links, Policy};
use super::{Scope, Table, nearest};
use crate::failure::configuration;
use crate::settings::Set;
use crate::variables::Variables;

#[derive(Clone, Debug)]
pub(super) struct ServerSpec {
    pub(super) command: Option<CommandSpec>,
    url: String,
    headers: BTreeMap<String, String>,
    /// Each header, and the variable that fills it.
    headers_from: BTreeMap<String, String>,
    bearer_token_env: Option<String>,
    prefix: Option<String>,
    include: Option<Vec<String>>,
    exclude: Option<Vec<String>>,
    /// `None` believes `readOnlyHint` alone.
    trust_hints: Option<bool>,
    start_timeout: Option<Duration>,
    policy: Policy,
    /// By the name that the model sees.
    tools: BTreeMap<String, (Policy, Links)>,
}

impl ServerSpec {
    pub(super) fn read(table: &mut Table<'_>, scope: &Scope) -> Self {
        table.require_either("command", "url");
        if table.has("url") {
            table.only_with("command", &["env", "env_from"]);
        } else if table.has("command") {
            table.only_with("url", &["headers", "headers_from", "bearer_token_env"]);
        }
        Self {
            command: CommandSpec::read(table, "command", scope),
            url: table.or_default("url"),
            headers: table.or_default("headers"),
            headers_from: table.or_default("headers_from"),
            bearer_token_env: table.get("bearer_token_env"),
            prefix: table.get("prefix"),
            include: table.get("include"),
            exclude: table.get("exclude"),
            trust_hints: table.get("trust_hints"),
            start_timeout: table.duration("start_timeout"),
            policy: Policy::read(table),
            tools: table.named("tools", |tool| (Policy::read(tool), Links::read(tool))),
        }
    }

    pub(super) fn builder(&self, variables: &Variables) -> Result<McpBuilder> {
        let mut builder = match &self.command {
            Some(command) => McpServer::stdio(command.build(variables)?),
            None => McpServer::http(&self.url),
        };
        for (name, variable) in &self.headers_from {
            builder = builder.secret_header(name, variables.require(variable, format_args!("the header {name}"))?);
        }
        if let Some(variable) = &self.bearer_token_env {
            builder = builder.bearer_token(variables.require(variable, "an MCP server's bearer_token_env")?);
        }
        Ok(builder
            .set(
                self.trust_hints,
                |builder, trusts| if trusts { builder.trust_hints() } else { builder.ignore_hints() },
            )
            .set(&self.headers, |builder, (name, value)| builder.header(name, value))
            .set(&self.prefix, McpBuilder::prefix)
            .set(&self.include, McpBuilder::include)
            .set(&self.exclude, McpBuilder::exclude)
            .set(self.start_timeout, McpBuilder::start_timeout))
    }

    /// The server's tools, each with what the manifest says of it.
    pub(super) fn tools_of(&self, server: &McpServer) -> Result<Vec<Tool>> {
        let tools = server.tools();
        // A misspelt name would leave the real tool without its approval.
        if let Some(name) = self.tools.keys().find(|name| tools.iter().all(|tool| tool.name() != *name)) {
            let nearest = nearest(name, tools.iter().map(Tool::name)).map(|name| format!("; the nearest is `{name}`"));
            return Err(configuration(format!("the server has no tool `{name}`{}", nearest.unwrap_or_default())));
        }
        let configured = |tool: Tool| match self.tools.get(tool.name()) {
            Some((policy, links)) => links.apply(policy.clone().or(&self.policy).apply(tool)),
            None => self.policy.apply(tool),
        };
        Ok(tools.into_iter().map(configured).collect())
    }

    /// The variables whose values the server is given.
    pub(super) fn variables(&self) -> impl Iterator<Item = &String> {
        let of_command = self.command.iter().flat_map(CommandSpec::variables);
        of_command.chain(self.headers_from.values()).chain(&self.bearer_token_env)
    }

    pub(super) fn links(&self) -> impl Iterator<Item = &Links> {
        self.tools.values().map(|(_, links)| links)
    }
}
