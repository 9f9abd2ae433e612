//! [`Tool`] and its setters.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::Value;

use super::definition::{Dependency, Pairing, PrivateArgument, ToolDefinition};
use super::signature::Signature;
use super::unknown::OnUnknownOutcome;
use crate::error::Result;
use crate::secret::Redactor;

/// Starts a tool. Give it a description and one of the `execute` methods; the agent's `build` checks it.
pub fn tool(name: impl Into<String>) -> Tool {
    let definition = ToolDefinition { name: name.into(), ..ToolDefinition::default() };
    Tool { definition: Arc::new(definition), signature: Arc::default() }
}

/// Something that an agent's model can call. Clones share the code and the compiled schema.
#[derive(Clone)]
#[must_use]
pub struct Tool {
    pub(super) definition: Arc<ToolDefinition>,
    signature: Arc<OnceLock<Result<Arc<Signature>>>>,
}

impl Tool {
    /// The name that the model calls it by.
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// Gives it another name, as when two sources of tools clash.
    pub fn renamed(mut self, name: impl Into<String>) -> Self {
        self.edit().name = name.into();
        self
    }

    /// Tells the model what it does and when to use it.
    pub fn description(mut self, text: impl Into<String>) -> Self {
        self.edit().description = text.into();
        self
    }

    /// Sets the JSON Schema of the arguments, in place of one derived from a type.
    pub fn raw_schema(mut self, schema: Value) -> Self {
        self.edit().schema = Some(schema);
        self
    }

    /// Declares that running the same call twice does no harm, so a call of unknown outcome may run again.
    pub fn idempotent(mut self) -> Self {
        self.edit().idempotent = true;
        self
    }

    /// Says what follows a call of this tool whose outcome is unknown, in place of the agent's choice.
    pub fn on_unknown_outcome(mut self, policy: OnUnknownOutcome) -> Self {
        self.edit().on_unknown_outcome = Some(policy);
        self
    }

    /// Takes [`idempotent`](Self::idempotent) back, as for a tool that its MCP server wrongly marks as read-only.
    pub fn not_idempotent(mut self) -> Self {
        self.edit().idempotent = false;
        self
    }

    /// Sets `tool_execution_timeout` for this tool alone.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.edit().timeout = Some(timeout);
        self
    }

    /// Suspends the run before each call, until a person decides.
    pub fn requires_approval(self) -> Self {
        self.requires_approval_if(|_| true)
    }

    /// Suspends the run before each call whose arguments satisfy `predicate`. It sees the arguments that the tool will
    /// get: results of upstream tools are filled in, and private data is redacted. If it panics, a person is asked.
    pub fn requires_approval_if(self, predicate: impl Fn(&Value) -> bool + Send + Sync + 'static) -> Self {
        self.requires_approval_when(move |arguments, _| predicate(arguments))
    }

    /// Like [`requires_approval_if`](Self::requires_approval_if), with the run's context as a second argument.
    pub fn requires_approval_when(
        mut self,
        predicate: impl Fn(&Value, &Value) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.edit().approval = Some(Arc::new(predicate));
        self
    }

    /// Fills `argument` with the whole result of `upstream`, and hides it from the model.
    ///
    /// The upstream call is the latest one that agrees with this call on every paired argument. Equal names pair,
    /// unless [`pair_arguments`](Self::pair_arguments) or [`use_latest`](Self::use_latest) says otherwise.
    pub fn depends_on_tool(mut self, upstream: impl Into<String>, argument: impl Into<String>) -> Self {
        self.edit().dependencies.push(Dependency { upstream: upstream.into(), argument: Some(argument.into()) });
        self
    }

    /// Runs only after a matching call of `upstream` has succeeded.
    pub fn after_tool(mut self, upstream: impl Into<String>) -> Self {
        self.edit().dependencies.push(Dependency { upstream: upstream.into(), argument: None });
        self
    }

    /// Matches calls of `upstream` by this tool's argument `own` and its argument `theirs`, in place of equal names.
    /// Call it once for each pair.
    pub fn pair_arguments(
        mut self,
        upstream: impl Into<String>,
        own: impl Into<String>,
        theirs: impl Into<String>,
    ) -> Self {
        self.edit().pairings.push(Pairing { upstream: upstream.into(), names: Some((own.into(), theirs.into())) });
        self
    }

    /// Takes the latest call of `upstream`, whatever its arguments.
    pub fn use_latest(mut self, upstream: impl Into<String>) -> Self {
        self.edit().pairings.push(Pairing { upstream: upstream.into(), names: None });
        self
    }

    /// Fills `argument` with the agent's private value named `key`, and hides both from the model.
    pub fn depends_on_private_data(mut self, key: impl Into<String>, argument: impl Into<String>) -> Self {
        self.edit().private_arguments.push(PrivateArgument { key: key.into(), argument: argument.into() });
        self
    }

    /// Makes `secrets` those of any agent that has this tool.
    pub(crate) fn with_secrets(mut self, secrets: &Redactor) -> Self {
        let definition = self.edit();
        definition.secrets = definition.secrets.and(secrets);
        self
    }

    pub(crate) fn running_sub_agent(mut self) -> Self {
        self.edit().is_sub_agent = true;
        self
    }

    /// Compiled on first use and then shared, so that building many agents from one tool compiles it once.
    pub(super) fn signature(&self) -> Result<Arc<Signature>> {
        self.signature.get_or_init(|| Signature::of(&self.definition).map(Arc::new)).clone()
    }

    /// Names the tools that are not idempotent in the sub-agent that this tool runs.
    pub(crate) fn with_inner_tools(mut self, names: Vec<String>) -> Self {
        self.edit().inner_tools = names;
        self
    }

    pub(super) fn edit(&mut self) -> &mut ToolDefinition {
        self.signature = Arc::default();
        Arc::make_mut(&mut self.definition)
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tool").field(&self.definition.name).finish()
    }
}
