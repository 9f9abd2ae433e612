//! `[tools.NAME]`: a program or an agent that a model can call.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use backstay::tool::{OnUnknownOutcome, Tool};
use jsonschema::Validator;
use serde::Deserialize;
use serde_json::{Value, json};

use super::command::CommandSpec;
use super::{Scope, Table};
use crate::settings::Set;

#[derive(Clone, Debug)]
pub(super) struct ToolSpec {
    pub(super) description: String,
    /// `None` only in a manifest that has problems.
    pub(super) action: Option<Action>,
    pub(super) policy: Policy,
    pub(super) links: Links,
}

/// What a call does.
#[derive(Clone, Debug)]
pub(super) enum Action {
    Command { command: CommandSpec, parameters: Value },
    Agent(String),
}

/// How a tool's calls are run.
#[derive(Clone, Debug, Default)]
pub(super) struct Policy {
    idempotent: Option<bool>,
    on_unknown_outcome: Option<OnUnknownOutcome>,
    timeout: Option<Duration>,
    approval: Option<Approval>,
}

#[derive(Clone, Debug)]
enum Approval {
    Never,
    Always,
    /// Only arguments that fit go unasked, so a schema that overlooks a case errs on the safe side.
    Unless(Arc<Validator>),
}

/// What a tool takes from other tools and from the environment.
#[derive(Clone, Debug, Default)]
pub(super) struct Links {
    /// Each argument, and the tool whose result fills it.
    depends_on: BTreeMap<String, String>,
    after: Vec<String>,
    pair: BTreeMap<String, Pairing>,
    /// Each argument, and the variable that fills it.
    pub(super) private_data: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Latest {
    Latest,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = r#"expected "latest", or pairs like { own_argument = "upstream_argument" }"#)]
enum Pairing {
    Latest(Latest),
    Arguments(BTreeMap<String, String>),
}

impl ToolSpec {
    pub(super) fn read(table: &mut Table<'_>, scope: &Scope) -> Self {
        table.require_either("command", "agent");
        let parameters = schema(table, "parameters").map(|(schema, _)| schema);
        let command = CommandSpec::read(table, "command", scope).map(|command| {
            let parameters = parameters.unwrap_or_else(|| json!({ "type": "object", "properties": {} }));
            Action::Command { command, parameters }
        });
        let agent = scope.agents.one(table, "agent").map(Action::Agent);
        if agent.is_some() {
            table.only_with("command", &["parameters", "env", "env_from"]);
        }
        Self {
            description: table.or_default("description"),
            action: command.or(agent),
            policy: Policy::read(table),
            links: Links::read(table),
        }
    }
}

impl Policy {
    pub(super) fn read(table: &mut Table<'_>) -> Self {
        let plain = table.get("approval").map(|asked| if asked { Approval::Always } else { Approval::Never });
        let unless = schema(table, "approval_unless").map(|(_, validator)| Approval::Unless(Arc::new(validator)));
        table.at_most_one("approval", "approval_unless");
        Self {
            idempotent: table.get("idempotent"),
            on_unknown_outcome: on_unknown_outcome(table),
            timeout: table.duration("timeout"),
            approval: unless.or(plain),
        }
    }

    /// This policy, with `wider` filling what it leaves unset.
    pub(super) fn or(self, wider: &Self) -> Self {
        Self {
            idempotent: self.idempotent.or(wider.idempotent),
            on_unknown_outcome: self.on_unknown_outcome.or(wider.on_unknown_outcome),
            timeout: self.timeout.or(wider.timeout),
            approval: self.approval.or_else(|| wider.approval.clone()),
        }
    }

    pub(super) fn apply(&self, tool: Tool) -> Tool {
        let tool = tool.set(self.idempotent, |tool, is| if is { tool.idempotent() } else { tool.not_idempotent() });
        let tool = tool.set(self.timeout, Tool::timeout).set(self.on_unknown_outcome, Tool::on_unknown_outcome);
        match self.approval.clone() {
            None | Some(Approval::Never) => tool,
            Some(Approval::Always) => tool.requires_approval(),
            Some(Approval::Unless(safe)) => tool.requires_approval_if(move |arguments| !safe.is_valid(arguments)),
        }
    }
}

impl Links {
    /// Upstream names are checked when the agent is built, since an MCP server may supply them.
    pub(super) fn read(table: &mut Table<'_>) -> Self {
        Self {
            depends_on: table.or_default("depends_on"),
            after: table.or_default("after"),
            pair: table.or_default("pair"),
            private_data: table.or_default("private_data"),
        }
    }

    pub(super) fn upstreams(&self) -> impl Iterator<Item = &String> {
        self.depends_on.values().chain(&self.after)
    }

    /// A private value's key is the name of its variable.
    pub(super) fn apply(&self, tool: Tool) -> Tool {
        tool.set(&self.depends_on, |tool, (argument, upstream)| tool.depends_on_tool(upstream, argument))
            .set(&self.after, Tool::after_tool)
            .set(&self.private_data, |tool, (argument, variable)| tool.depends_on_private_data(variable, argument))
            .set(&self.pair, |tool, (upstream, pairing)| match pairing {
                Pairing::Latest(Latest::Latest) => tool.use_latest(upstream),
                Pairing::Arguments(pairs) => {
                    tool.set(pairs, |tool, (own, its)| tool.pair_arguments(upstream, own, its))
                }
            })
    }
}

/// Reads the key that an agent and a tool share.
pub(super) fn on_unknown_outcome(table: &mut Table<'_>) -> Option<OnUnknownOutcome> {
    table.choice("on_unknown_outcome", &[("wait", OnUnknownOutcome::Wait), ("tell_model", OnUnknownOutcome::TellModel)])
}

/// Reads a JSON Schema.
pub(super) fn schema(table: &mut Table<'_>, key: &'static str) -> Option<(Value, Validator)> {
    let schema = Value::Object(table.object(key)?);
    let invalid = |error| table.reject(key, format_args!("this is not a valid JSON Schema: {error}"));
    let validator = jsonschema::validator_for(&schema).map_err(invalid).ok()?;
    Some((schema, validator))
}
