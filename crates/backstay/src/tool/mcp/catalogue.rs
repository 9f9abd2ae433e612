//! Turns a server's list into the tools that the user asked for.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::handle::ServerHandle;
use super::names;
use crate::error::{Error, Result};
use crate::tool::{Tool, tool};

/// A tool that a server lists but that cannot be given to a model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SkippedTool {
    /// The server's name for it. Empty if it has none.
    pub name: String,
    /// What is wrong with it.
    pub reason: String,
}

/// Which of a server's marks on its tools are believed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum BelievedHints {
    None,
    /// Without this, a search that timed out would stop its run for a person.
    #[default]
    ReadOnly,
    All,
}

impl BelievedHints {
    fn say_idempotent(self, entry: &Value) -> bool {
        let is_marked = |hint| entry.get("annotations").and_then(|marks| marks.get(hint)) == Some(&Value::Bool(true));
        match self {
            Self::None => false,
            Self::ReadOnly => is_marked("readOnlyHint"),
            Self::All => is_marked("readOnlyHint") || is_marked("idempotentHint"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Selection {
    pub(super) prefix: String,
    pub(super) include: Option<BTreeSet<String>>,
    pub(super) exclude: BTreeSet<String>,
    pub(super) idempotent: BTreeSet<String>,
    pub(super) approval: BTreeSet<String>,
    pub(super) approval_for_all: bool,
    pub(super) hints: BelievedHints,
    pub(super) timeout: Option<Duration>,
}

impl Selection {
    pub(super) fn apply(
        &self,
        mut listed: Vec<Value>,
        handle: &Arc<ServerHandle>,
    ) -> Result<(Vec<Tool>, Vec<SkippedTool>)> {
        let misconfigured = |problem| Error::configuration(format!("MCP server {} {problem}", handle.label()));
        self.check_names(&listed).map_err(misconfigured)?;
        listed.retain(|entry| self.takes(name_of(entry)));

        let portable_names = names::portable(&self.prefix, &listed.iter().map(name_of).collect::<Vec<_>>());
        let mut tools = Vec::new();
        let mut skipped = Vec::new();
        let mut taken = HashSet::new();
        for (entry, portable) in listed.iter().zip(portable_names) {
            let name = name_of(entry);
            let reason = match self.define(entry, &portable, handle) {
                Ok(tool) if taken.insert(portable) => {
                    tools.push(tool);
                    continue;
                }
                Ok(_) => "its name is listed twice".to_owned(),
                Err(reason) if self.include.is_some() => {
                    return Err(misconfigured(format!("cannot supply the included tool {name:?}: {reason}")));
                }
                Err(reason) => reason,
            };
            tracing::warn!(server = handle.label(), tool = name, reason, "an MCP tool was skipped");
            skipped.push(SkippedTool { name: name.to_owned(), reason });
        }
        Ok((tools, skipped))
    }

    fn check_names(&self, listed: &[Value]) -> Result<(), String> {
        const MOST_SHOWN: usize = 50;
        let known: BTreeSet<&str> = listed.iter().map(name_of).collect();
        let mut named = self.include.iter().chain([&self.exclude, &self.idempotent, &self.approval]).flatten();
        let Some(unknown) = named.find(|name| !known.contains(name.as_str())) else { return Ok(()) };
        let shown: Vec<_> = known.iter().take(MOST_SHOWN).collect();
        Err(format!("has no tool {unknown:?}; its {} tools include {shown:?}", known.len()))
    }

    fn takes(&self, name: &str) -> bool {
        self.include.as_ref().is_none_or(|names| names.contains(name)) && !self.exclude.contains(name)
    }

    fn define(&self, entry: &Value, portable: &str, handle: &Arc<ServerHandle>) -> Result<Tool, String> {
        let name = name_of(entry);
        if name.is_empty() {
            return Err("it has no name".to_owned());
        }
        let description = ["description", "title"].iter().find_map(|field| entry.get(field)?.as_str());
        let mut tool = tool(portable).description(description.unwrap_or_default()).with_secrets(handle.secrets());
        if let Some(schema) = entry.get("inputSchema").filter(|schema| !schema.is_null()) {
            tool = tool.raw_schema(schema.clone());
        }
        if self.idempotent.contains(name) || self.hints.say_idempotent(entry) {
            tool = tool.idempotent();
        }
        if self.approval_for_all || self.approval.contains(name) {
            tool = tool.requires_approval();
        }
        if let Some(timeout) = self.timeout {
            tool = tool.timeout(timeout);
        }
        let handle = Arc::clone(handle);
        let name: Arc<str> = name.into();
        let tool = tool.handled_by(move |arguments, context| {
            let handle = Arc::clone(&handle);
            let name = Arc::clone(&name);
            async move { handle.call(&name, arguments, &context).await }
        });
        tool.signature().map_err(|error| error.message.clone())?;
        Ok(tool)
    }
}

fn name_of(entry: &Value) -> &str {
    entry.get("name").and_then(Value::as_str).unwrap_or_default()
}
