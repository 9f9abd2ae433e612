//! The manifest: agents, their tools, MCP servers and jobs, in TOML.
//!
//! Loading checks all that the file alone can show. [`Assembly`] then reads variables and starts servers, for just the
//! agents that a command needs. Each kind of section has a module with its `read`.

mod agent;
mod assembly;
mod command;
mod job;
mod mcp;
mod model;
mod table;
mod tool;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use backstay::Result;
use toml::de::DeTable;

pub use agent::AgentSpec;
pub use assembly::{Assembly, in_section};
pub use job::{Hook, JobSpec};
use mcp::ServerSpec;
pub use table::nearest;
use table::{Problems, Table};
use tool::ToolSpec;

use crate::failure::configuration;
use crate::input;
use crate::model::ScriptedReply;

/// The manifest's name where `--config` gives none.
pub const DEFAULT_PATH: &str = "backstay.toml";

/// A checked manifest.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub path: PathBuf,
    pub agents: BTreeMap<String, AgentSpec>,
    pub jobs: BTreeMap<String, JobSpec>,
    tools: BTreeMap<String, ToolSpec>,
    servers: BTreeMap<String, ServerSpec>,
}

/// What a section may refer to.
struct Scope {
    /// Where commands run, and what paths are relative to.
    folder: PathBuf,
    agents: Names,
    tools: Names,
    servers: Names,
}

/// The names of the sections of one kind.
struct Names {
    section: &'static str,
    names: Vec<String>,
}

impl Manifest {
    pub fn load(path: &Path) -> Result<Self> {
        if !path.exists() {
            let advice = "`backstay init` writes one, and --config names another";
            return Err(configuration(format!("there is no manifest at {}: {advice}", path.display())));
        }
        let absolute =
            std::path::absolute(path).map_err(|error| configuration(format!("{}: {error}", path.display())))?;
        let folder = absolute.parent().unwrap_or(&absolute).to_owned();
        read_file(path, |top| Self::read(top, path, folder))
    }

    /// The agent of that name.
    pub fn agent(&self, name: &str) -> Result<&AgentSpec> {
        let missing = || Names { section: "agents", names: self.agents.keys().cloned().collect() }.missing(name);
        self.agents.get(name).ok_or_else(|| configuration(format!("{}: {}", self.path.display(), missing())))
    }

    /// A line for each tool, server or hook whose program cannot be started on this machine.
    pub fn missing_programs(&self) -> Vec<String> {
        let tools = self.tools.iter().filter_map(|(name, tool)| match &tool.action {
            Some(tool::Action::Command { command, .. }) => Some(("tools", name, command)),
            _ => None,
        });
        let servers = self.servers.iter().filter_map(|(name, server)| Some(("mcp", name, server.command.as_ref()?)));
        let hooks =
            self.jobs.iter().flat_map(|(name, job)| job.hooks.iter().map(move |(_, hook)| ("jobs", name, hook)));
        tools
            .chain(servers)
            .chain(hooks)
            .filter_map(|(kind, name, command)| Some(format!("[{kind}.{name}]: {}", command.fault()?)))
            .collect()
    }

    fn read(top: &mut Table<'_>, path: &Path, folder: PathBuf) -> Self {
        let names = |section| Names { section, names: top.names(section) };
        let scope = Scope { folder, agents: names("agents"), tools: names("tools"), servers: names("mcp") };
        JobSpec::check_names(top);
        Self {
            path: path.to_owned(),
            agents: top.named("agents", |table| AgentSpec::read(table, &scope)),
            jobs: top.named("jobs", |table| JobSpec::read(table, &scope)),
            tools: top.named("tools", |table| ToolSpec::read(table, &scope)),
            servers: top.named("mcp", |table| ServerSpec::read(table, &scope)),
        }
    }
}

/// Reads a file that holds only a `script`.
pub fn load_script(path: &Path) -> Result<Vec<ScriptedReply>> {
    read_file(path, |top| {
        top.insist(&["script"]);
        top.list("script", model::scripted_reply)
    })
}

fn read_file<T>(path: &Path, reader: impl FnOnce(&mut Table<'_>) -> T) -> Result<T> {
    let (text, problems) = (input::file(path)?, Problems::default());
    if text.trim().is_empty() {
        return Err(configuration(format!("{} is empty", path.display())));
    }
    let read = match DeTable::parse(&text) {
        Ok(document) => Some(Table::read(document.get_ref(), &problems, reader)),
        Err(error) => {
            problems.add(error.span().map_or(0, |span| span.start), error.message());
            None
        }
    };
    match (read, problems.describe(path.display(), &text)) {
        (Some(read), None) => Ok(read),
        (_, problems) => Err(configuration(problems.unwrap_or_default())),
    }
}

impl Names {
    /// Reads the name of one such section.
    fn one(&self, table: &mut Table<'_>, key: &'static str) -> Option<String> {
        table.parse(key, |name| self.check(name))
    }

    /// Reads a list of such names.
    fn several(&self, table: &mut Table<'_>, key: &'static str) -> Vec<String> {
        table.parse(key, |names: Vec<_>| names.into_iter().map(|name| self.check(name)).collect()).unwrap_or_default()
    }

    fn check(&self, name: String) -> Result<String, String> {
        if self.names.binary_search(&name).is_ok() { Ok(name) } else { Err(self.missing(&name)) }
    }

    fn missing(&self, name: &str) -> String {
        let nearest = nearest(name, self.names.iter().map(String::as_str));
        let hint = nearest.map(|nearest| format!("; the nearest is `{nearest}`")).unwrap_or_default();
        format!("there is no [{}.{name}]{hint}", self.section)
    }
}
