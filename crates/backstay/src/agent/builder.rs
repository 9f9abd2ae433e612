use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::answer::AnswerFormat;
use super::definition::{AgentDefinition, Variant};
use super::journal::Durability;
use super::private::PrivateSources;
use super::steering::{PrepareStep, StopCondition};
use super::{Agent, ContextOverflow, Progress, Step, ToolErrorPolicy};
use crate::call::{Settings, setting_setters};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::model::Message;
use crate::policy::{Budget, Overrides, bound_setters, run_bound_setters};
use crate::providers;
use crate::run::Listeners;
use crate::secret::Secret;
use crate::tool::{OnUnknownOutcome, Tool, Toolbox};

/// Builds an [`Agent`].
#[derive(Clone)]
#[must_use]
pub struct AgentBuilder {
    pub(crate) durability: Option<Arc<dyn Durability>>,
    pub(super) private: PrivateSources,
    pub(super) listeners: Listeners,
    pub(super) variant: Variant,
    client: Result<Client>,
    model: String,
    name: Option<String>,
    instructions: Option<String>,
    settings: Settings,
    tools: Vec<Tool>,
    overrides: Overrides,
    token: Option<CancellationToken>,
    max_steps: u32,
    max_concurrent_tools: usize,
    max_result_bytes: usize,
    max_repairs: u32,
    tool_error_policy: ToolErrorPolicy,
    on_unknown_outcome: Option<OnUnknownOutcome>,
    context_overflow: ContextOverflow,
    budget: Budget,
    format: Option<Result<Arc<AnswerFormat>>>,
    prepare_step: Option<PrepareStep>,
    stop_when: Vec<StopCondition>,
}

impl Client {
    /// Starts an agent that asks `model` through this client, sharing its connections, limits and breakers.
    pub fn agent(&self, model: impl Into<String>) -> AgentBuilder {
        AgentBuilder::new(Ok(self.clone()), model.into())
    }
}

impl Agent {
    /// Starts an agent that makes its own client, from a provider's [name](crate::providers::by_name) and a key. For a
    /// base URL, fallbacks or rate limits, build the client and call [`Client::agent`].
    pub fn builder(provider: &str, api_key: impl Into<Secret>, model: impl Into<String>) -> AgentBuilder {
        let client = providers::by_name(provider).and_then(|builder| builder.api_key(api_key).build());
        AgentBuilder::new(client, model.into())
    }
}

impl AgentBuilder {
    fn new(client: Result<Client>, model: String) -> Self {
        Self {
            durability: None,
            private: PrivateSources::default(),
            listeners: Listeners::default(),
            variant: Variant::default(),
            client,
            model,
            name: None,
            instructions: None,
            settings: Settings::default(),
            tools: Vec::new(),
            overrides: Overrides::default(),
            token: None,
            max_steps: 20,
            max_concurrent_tools: 8,
            max_result_bytes: 256 * 1024,
            max_repairs: 1,
            tool_error_policy: ToolErrorPolicy::default(),
            on_unknown_outcome: None,
            context_overflow: ContextOverflow::default(),
            budget: Budget::default(),
            format: None,
            prepare_step: None,
            stop_when: Vec::new(),
        }
    }

    /// Asks `model` through `client`, in place of those that the builder began with.
    pub fn model(mut self, client: &Client, model: impl Into<String>) -> Self {
        self.client = Ok(client.clone());
        self.model = model.into();
        self
    }

    /// Names the agent in traces and in a store, which finds its runs by this name after a restart.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets the system prompt. It is sent with every call, and is not part of the transcript.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.instructions = Some(text.into());
        self
    }

    /// Adds a tool.
    pub fn tool(self, tool: Tool) -> Self {
        self.tools([tool])
    }

    /// Adds tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Caps the model calls of a run. Tools that the last one asks for do not run. Default: 20.
    pub fn max_steps(mut self, steps: u32) -> Self {
        self.max_steps = steps;
        self
    }

    /// Caps how many calls of one step run at once. Default: 8.
    pub fn max_concurrent_tools(mut self, calls: usize) -> Self {
        self.max_concurrent_tools = calls;
        self
    }

    /// Caps how much of a tool's result the model is sent. Default: 256 KiB.
    pub fn max_result_bytes(mut self, bytes: usize) -> Self {
        self.max_result_bytes = bytes;
        self
    }

    /// Says what a run does when a tool call goes wrong.
    pub fn tool_error_policy(mut self, policy: ToolErrorPolicy) -> Self {
        self.tool_error_policy = policy;
        self
    }

    /// Says what follows a call of unknown outcome to a tool that is not idempotent. Default: a run that a store or
    /// Temporal keeps waits for a person, and any other tells the model.
    pub fn on_unknown_outcome(mut self, policy: OnUnknownOutcome) -> Self {
        self.on_unknown_outcome = Some(policy);
        self
    }

    /// Says what a run does when its prompt no longer fits the model.
    pub fn context_overflow(mut self, policy: ContextOverflow) -> Self {
        self.context_overflow = policy;
        self
    }

    /// Limits what each run may spend, its sub-agents and resumes included. Call it twice for tokens and money.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.budget = self.budget.and(budget);
        self
    }

    /// Makes every run answer with a `T`, which [`AgentRun::object_as`](super::AgentRun::object_as) gives.
    pub fn output<T: DeserializeOwned + JsonSchema>(mut self) -> Self {
        self.format = Some(AnswerFormat::of::<T>());
        self
    }

    /// Makes every run answer with JSON that fits `schema`.
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.format = Some(AnswerFormat::raw(schema));
        self
    }

    /// Sets how often an answer that does not fit its schema is sent back for repair. Default: 1.
    pub fn max_repairs(mut self, repairs: u32) -> Self {
        self.max_repairs = repairs;
        self
    }

    /// Lets `prepare` change each model call before it is sent. The transcript is not changed.
    pub fn prepare_step(mut self, prepare: impl Fn(&mut Step<'_>) + Send + Sync + 'static) -> Self {
        self.prepare_step = Some(Arc::new(prepare));
        self
    }

    /// Ends a run, as a success with `stopped_early` set, when `condition` holds after a step's tools have answered.
    pub fn stop_when(mut self, condition: impl Fn(&Progress<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.stop_when.push(Arc::new(condition));
        self
    }

    /// Stops all of the agent's runs and jobs when `token` fires.
    pub fn cancellation_token(mut self, token: CancellationToken) -> Self {
        self.token = Some(token);
        self
    }

    setting_setters!();
    bound_setters!(Agent, overrides);
    run_bound_setters!();

    /// Checks the settings, the tools' schemas and their dependencies.
    pub fn build(self) -> Result<Agent> {
        self.validate()?;
        let client = self.client?;
        if self.budget.usd.is_some() {
            client.require_prices(&self.model)?;
        }
        let tools = Arc::new(Toolbox::new(&self.tools)?);
        Ok(Agent::new(AgentDefinition {
            overrides: self.overrides,
            private: self.private.checked(&tools)?,
            client,
            tools,
            token: self.token,
            durability: self.durability,
            name: self.name.unwrap_or_else(|| self.model.clone()),
            model: self.model.into(),
            instructions: self.instructions.filter(|text| !text.trim().is_empty()).map(Message::system),
            settings: Arc::new(self.settings),
            max_steps: self.max_steps,
            max_concurrent_tools: self.max_concurrent_tools,
            max_result_bytes: self.max_result_bytes,
            max_repairs: self.max_repairs,
            tool_error_policy: self.tool_error_policy,
            on_unknown_outcome: self.on_unknown_outcome,
            context_overflow: self.context_overflow,
            budget: self.budget,
            format: self.format.transpose()?,
            prepare_step: self.prepare_step,
            stop_when: self.stop_when,
            listeners: self.listeners,
            variant: self.variant,
        }))
    }

    fn validate(&self) -> Result<()> {
        if self.model.trim().is_empty() {
            return Err(Error::invalid_request("the model's name is empty"));
        }
        let counts = [
            ("max_steps", self.max_steps as usize),
            ("max_concurrent_tools", self.max_concurrent_tools),
            ("max_result_bytes", self.max_result_bytes),
        ];
        if let Some((name, _)) = counts.into_iter().find(|&(_, count)| count == 0) {
            return Err(Error::configuration(format!("{name} must be above zero")));
        }
        if self.durability.is_some() && self.name.as_ref().is_none_or(|name| name.is_empty()) {
            return Err(Error::configuration("an agent with a store needs a name, by which its runs are found again"));
        }
        self.overrides.validate()?;
        self.settings.validate()?;
        self.budget.validate()
    }

    fn settings_mut(&mut self) -> &mut Settings {
        &mut self.settings
    }
}

impl fmt::Debug for AgentBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentBuilder").field("model", &self.model).field("tools", &self.tools).finish_non_exhaustive()
    }
}
