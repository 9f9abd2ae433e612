//! Makes working agents from a manifest.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use backstay::agent::AgentBuilder;
use backstay::policy::Config;
use backstay::tool::mcp::McpServer;
use backstay::tool::{Tool, tool};
use backstay::{Agent, Bound, Error, Result, Store};

use super::mcp::ServerSpec;
use super::tool::{Action, ToolSpec};
use super::{AgentSpec, Manifest};
use crate::console::Console;
use crate::console::text::one_line;
use crate::failure::configuration;
use crate::model::{Clients, Made};
use crate::settings::Set;
use crate::telemetry::metrics;
use crate::variables::Variables;

/// How deep agents may be one another's tools.
const DEEPEST: usize = 16;

/// Builds the agents of one manifest. They share clients, tools and MCP servers, so [close](Self::close) it last.
pub struct Assembly<'a> {
    manifest: &'a Manifest,
    console: &'a Console,
    variables: &'a Variables,
    store: Option<Store>,
    clients: Clients<'a>,
    tools: HashMap<&'a str, Tool>,
    /// By name and, over HTTP, by `connect_timeout`, so that no agent gets another's.
    servers: HashMap<(&'a str, Option<Duration>), McpServer>,
    /// The agents being built, each waiting for the next as its tool.
    callers: Vec<String>,
}

impl<'a> Assembly<'a> {
    /// With [`Variables::for_checking`], it starts no server and its agents must not be run.
    pub fn new(manifest: &'a Manifest, console: &'a Console, variables: &'a Variables) -> Self {
        let clients = Clients::new(console, variables);
        Self {
            manifest,
            console,
            variables,
            store: None,
            clients,
            tools: HashMap::new(),
            servers: HashMap::new(),
            callers: Vec::new(),
        }
    }

    /// Makes the runs of every agent durable, those of sub-agents too.
    pub fn with_store(self, store: &Store) -> Self {
        Self { store: Some(store.clone()), ..self }
    }

    /// The agent of that name.
    pub async fn agent(&mut self, name: &str) -> Result<Agent> {
        self.agent_with(name, self.manifest.agent(name)?, |builder| builder).await
    }

    /// An agent from `spec`, with what `adjust` adds or overrides.
    pub async fn agent_with(
        &mut self,
        name: &str,
        spec: &AgentSpec,
        adjust: impl FnOnce(AgentBuilder) -> AgentBuilder,
    ) -> Result<Agent> {
        self.builder_with(name, spec, adjust).await?.build().map_err(|error| in_section("agents", name, error))
    }

    /// The complete builder of [that agent](Self::agent_with), its tools included.
    pub async fn builder_with(
        &mut self,
        name: &str,
        spec: &AgentSpec,
        adjust: impl FnOnce(AgentBuilder) -> AgentBuilder,
    ) -> Result<AgentBuilder> {
        if self.callers.len() == DEEPEST || self.callers.iter().any(|caller| caller == name) {
            let fault = if self.callers.len() == DEEPEST { "more than 16 deep" } else { "in a circle" };
            let problem = format!("agents call each other {fault}: {} → {name}", self.callers.join(" → "));
            return Err(in_section("agents", name, configuration(problem)));
        }
        self.callers.push(name.to_owned());
        let builder = self.builder(name, spec, adjust).await;
        self.callers.pop();
        builder
    }

    /// The clients made so far, for agents that are built later to share.
    pub fn clients(&self) -> Made {
        self.clients.made()
    }

    /// Stops the servers.
    pub async fn close(self) {
        futures_util::future::join_all(self.servers.values().map(McpServer::close)).await;
    }

    /// Leaves the stopping of the servers to the caller.
    pub fn into_servers(self) -> Vec<McpServer> {
        self.servers.into_values().collect()
    }

    async fn builder(
        &mut self,
        name: &str,
        spec: &AgentSpec,
        adjust: impl FnOnce(AgentBuilder) -> AgentBuilder,
    ) -> Result<AgentBuilder> {
        let in_agent = |error| in_section("agents", name, error);
        let client = self.clients.of(&spec.model, &spec.fallbacks).map_err(in_agent)?;
        let sub_agent = (self.callers.len() > 1).then_some(name);
        let builder = spec.builder(name, &client).on_event(self.console.agent_observer(sub_agent));
        let mut builder = builder.set(self.store.clone(), AgentBuilder::store);
        if let Some(metrics) = metrics::active() {
            let name = name.to_owned();
            builder = builder.on_event(move |_, event| metrics.agent_event(&name, event));
        }
        builder = adjust(builder);
        // Only a built agent says which of the flags, the manifest and the environment wins.
        let connect_timeout = builder.clone().build().map_err(in_agent)?.timeouts().get(Bound::Connect).value;
        let own: Vec<_> = spec.tools.iter().filter_map(|name| self.manifest.tools.get_key_value(name)).collect();
        // Only a running server can say whether an upstream is one of its tools.
        let links_are_unknown = self.variables.is_checking()
            && !spec.servers.is_empty()
            && own.iter().flat_map(|(_, tool)| tool.links.upstreams()).any(|name| !spec.tools.contains(name));
        let mut links = Vec::new();
        for (name, spec) in own {
            let tool = self.tool(name, spec).await?;
            builder = builder.tool(if links_are_unknown { tool } else { spec.links.apply(tool) });
            links.push(&spec.links);
        }
        for (name, spec) in spec.servers.iter().filter_map(|name| self.manifest.servers.get_key_value(name)) {
            let served = self.served(name, spec, connect_timeout).await;
            builder = builder.tools(served.map_err(|error| in_section("mcp", name, error))?);
            links.extend(spec.links());
        }
        for variable in links.iter().flat_map(|links| links.private_data.values()).collect::<BTreeSet<_>>() {
            let value = self.variables.require(variable, "a tool's private_data").map_err(in_agent)?;
            builder = builder.private_data(variable, value);
        }
        Ok(builder.set(self.other_secrets(name, spec), AgentBuilder::secret))
    }

    /// The agent's secrets that none of its tools need bring along: those of its jobs' hooks, and of its servers, which a
    /// check does not start.
    fn other_secrets(&self, name: &str, spec: &AgentSpec) -> Vec<String> {
        let jobs = self.manifest.jobs.values().filter(|job| job.agent == name);
        let of_hooks = jobs.flat_map(|job| &job.hooks).flat_map(|(_, command)| command.variables());
        let servers = spec.servers.iter().filter_map(|name| self.manifest.servers.get(name));
        of_hooks.chain(servers.flat_map(ServerSpec::variables)).filter_map(|name| self.variables.get(name)).collect()
    }

    async fn served(&mut self, name: &'a str, spec: &ServerSpec, connect_timeout: Duration) -> Result<Vec<Tool>> {
        let key = (name, spec.command.is_none().then_some(connect_timeout));
        if let Some(server) = self.servers.get(&key) {
            return spec.tools_of(server);
        }
        let builder = spec.builder(self.variables)?.config(Config::default().connect_timeout(connect_timeout));
        if self.variables.is_checking() {
            return Ok(Vec::new());
        }
        self.console.status(&format!("starting the MCP server {name}"));
        let server = builder.connect().await?;
        for skipped in server.skipped() {
            let tool = one_line(&skipped.name, 80);
            let reason = one_line(&skipped.reason, 200);
            self.console.warn(&format!("! [mcp.{name}]: the tool {tool} is left out: {reason}"));
        }
        spec.tools_of(self.servers.entry(key).or_insert(server))
    }

    async fn tool(&mut self, name: &'a str, spec: &ToolSpec) -> Result<Tool> {
        if let Some(tool) = self.tools.get(name) {
            return Ok(tool.clone());
        }
        let in_tool = |error| in_section("tools", name, error);
        let plain = match &spec.action {
            Some(Action::Command { command, parameters }) => {
                let command = command.build(self.variables).map_err(in_tool)?;
                tool(name).raw_schema(parameters.clone()).execute_command(command)
            }
            // An error in the sub-agent names that agent's own section.
            Some(Action::Agent(agent)) => Box::pin(self.agent(agent)).await?.as_tool(name).map_err(in_tool)?,
            None => tool(name),
        };
        let tool = spec.policy.apply(plain.description(&spec.description));
        self.tools.insert(name, tool.clone());
        Ok(tool)
    }
}

/// Says which section of the manifest an error is about.
pub fn in_section(kind: &str, name: &str, mut error: Error) -> Error {
    error.message = format!("[{kind}.{name}]: {}", error.message);
    error
}
