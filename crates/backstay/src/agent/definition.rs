//! An agent and its settings.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::answer::AnswerFormat;
use super::journal::Durability;
use super::private::PrivateSources;
use super::steering::{PrepareStep, StopCondition};
use crate::call::Settings;
use crate::client::Client;
use crate::error::Result;
use crate::model::Message;
use crate::policy::{Budget, Clock, Overrides, Timeouts};
use crate::run::Listeners;
use crate::tool::{OnUnknownOutcome, Toolbox};

/// A model with instructions, tools and limits. Clones are cheap, and any number of runs may share one.
#[derive(Clone)]
pub struct Agent(pub(crate) Arc<AgentDefinition>);

#[derive(Clone)]
pub(crate) struct AgentDefinition {
    pub(crate) client: Client,
    pub(crate) token: Option<CancellationToken>,
    pub(crate) durability: Option<Arc<dyn Durability>>,
    pub(crate) name: String,
    pub(crate) model: Arc<str>,
    pub(super) instructions: Option<Message>,
    pub(super) settings: Arc<Settings>,
    pub(super) tools: Arc<Toolbox>,
    /// The agent's own layer. It goes over the client's, or a fallback's.
    pub(super) overrides: Overrides,
    pub(super) max_steps: u32,
    pub(super) max_concurrent_tools: usize,
    pub(super) max_result_bytes: usize,
    pub(super) max_repairs: u32,
    pub(super) tool_error_policy: ToolErrorPolicy,
    pub(super) on_unknown_outcome: Option<OnUnknownOutcome>,
    pub(super) context_overflow: ContextOverflow,
    pub(super) budget: Budget,
    pub(super) format: Option<Arc<AnswerFormat>>,
    pub(super) private: PrivateSources,
    pub(super) prepare_step: Option<PrepareStep>,
    pub(super) stop_when: Vec<StopCondition>,
    pub(super) listeners: Listeners,
    pub(super) variant: Variant,
}

type Maker = dyn Fn(&Value) -> Result<Agent> + Send + Sync;

/// How an agent relates to others of its name.
#[derive(Clone, Default)]
pub(super) enum Variant {
    #[default]
    /// It is the only one.
    Plain,
    /// It differs from the usual one in this way.
    Is(Arc<Value>),
    /// It is the usual one, and can make the others.
    Makes(Arc<Maker>),
}

/// What a run does when a tool call goes wrong.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolErrorPolicy {
    /// An unknown tool, bad arguments, an error, a panic or a time-out becomes a result that the model can act on.
    #[default]
    #[serde(rename = "continue")]
    ContinueAsToolResult,
    /// The run stops with the matching code, and the step's other calls are cancelled.
    FailFast,
}

/// What a run does when its prompt no longer fits the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ContextOverflow {
    /// It fails with `ContextLengthExceeded`.
    #[default]
    Fail,
    /// It leaves the oldest tool results out of what it sends, and tries again. The transcript stays whole.
    DropOldestToolResults,
}

impl Agent {
    /// Also tells the agent's store of its secrets, so that they are removed from decisions on its runs.
    pub(crate) fn new(definition: AgentDefinition) -> Self {
        let agent = Self(Arc::new(definition));
        if let Some(store) = &agent.0.durability {
            store.secrets().register(&agent);
        }
        agent
    }

    /// The agent's name. Unless the builder set one, it is the model's.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Each bound's value and source.
    pub fn timeouts(&self) -> Timeouts {
        self.overrides().timeouts()
    }

    /// How many attempts may follow the first of one model call.
    pub fn max_retries(&self) -> u32 {
        self.overrides().retries()
    }

    /// Tells the hooks of a run that was failed in the store, while nobody was driving it.
    #[cfg(feature = "durable")]
    pub(crate) fn announce_failure(&self, run_id: &str, error: crate::error::Error) {
        self.0.listeners.emit(run_id, || super::AgentEvent::Failed { error });
    }

    pub(super) fn overrides(&self) -> Overrides {
        self.0.client.overrides().under(&self.0.overrides)
    }

    pub(super) fn clock(&self) -> Clock {
        self.0.durability.as_ref().map(|store| store.clock()).unwrap_or_default()
    }

    pub(super) fn answers_in(&self, format: &Arc<AnswerFormat>) -> bool {
        self.0.format.as_ref().is_some_and(|own| Arc::ptr_eq(own, format))
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent").field("name", &self.0.name).field("model", &self.0.model).finish_non_exhaustive()
    }
}
