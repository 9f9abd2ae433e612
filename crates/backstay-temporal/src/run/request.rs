use std::time::Duration;

use backstay::agent::{Input, Run};
use backstay::internal::run::check_run_id;
use backstay::model::Digest;
use backstay::{Agent, Bound, Budget, Message, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fault::invalid;
use crate::objects::Key;

/// A run for a worker to perform. Its setters are those of a local [`Run`].
#[derive(Clone, Debug)]
#[must_use]
pub struct RunRequest {
    pub(super) agent: String,
    pub(super) id: String,
    pub(super) overrides: Overrides,
    input: Result<RunInput>,
}

/// The part of a request that is kept in an object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct RunInput {
    pub(super) input: Input,
    context: Value,
    output_schema: Option<Value>,
    budget: Option<Budget>,
}

/// The part that every step needs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Overrides {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    bounds: Vec<(Bound, Duration)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    max_retries: Option<u32>,
}

impl RunRequest {
    /// A run of the agent that the workers know by this name.
    pub fn new(agent: impl Into<String>, input: impl Into<Input>) -> Self {
        let input = RunInput { input: input.into(), context: Value::Null, output_schema: None, budget: None };
        Self { agent: agent.into(), id: Key::new().to_string(), overrides: Overrides::default(), input: Ok(input) }
    }

    /// Sets the run's id. An id that is there already gives that run. Default: a new UUID.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = id.into();
        self
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.id
    }

    /// Gives the run a [context](Run::context), which must hold no secret.
    pub fn context(mut self, context: impl Serialize) -> Self {
        let unwritable = |error| invalid(format!("the run's context cannot be written as JSON: {error}"));
        let context = serde_json::to_value(context).map_err(unwritable);
        self.input = self.input.and_then(|input| Ok(RunInput { context: context?, ..input }));
        self
    }

    /// Makes the run answer with JSON that fits `schema`.
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.input = self.input.map(|input| RunInput { output_schema: Some(schema), ..input });
        self
    }

    /// Limits what the run may spend, in place of the agent's limit of the same kind.
    pub fn budget(mut self, budget: Budget) -> Self {
        // JSON would turn a limit that is not a number into no limit.
        self.input = match budget.usd.is_none_or(f64::is_finite) {
            true => self.input.map(|input| RunInput { budget: Some(budget), ..input }),
            false => Err(crate::fault::configuration("a budget must be a number above zero")),
        };
        self
    }

    /// Sets a bound for this run.
    pub fn bound(mut self, name: Bound, value: Duration) -> Self {
        self.overrides.bounds.push((name, value));
        self
    }

    /// Sets how many attempts may follow the first of one model call.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.overrides.max_retries = Some(retries);
        self
    }

    pub(super) fn input(&self) -> Result<&RunInput> {
        check_run_id(&self.id)?;
        self.input.as_ref().map_err(Clone::clone)
    }
}

impl RunInput {
    /// This with the messages that its run started with, if a secret was redacted from those. The process that queued the
    /// run need not have known the agent's secrets.
    pub(super) fn redacted_as(&self, messages: &[Message]) -> Option<Self> {
        (self.input.messages() != messages).then(|| Self { input: messages.to_vec().into(), ..self.clone() })
    }

    /// Tells a repeated run from a clash of ids.
    pub(super) fn digest(&self) -> Digest {
        Digest::of(&serde_json::to_value((&self.input, &self.context)).unwrap_or_default())
    }

    pub(super) fn run(&self, agent: &Agent) -> Run {
        let run = agent.start(self.input.clone()).context(&self.context);
        let run = self.output_schema.iter().cloned().fold(run, Run::output_schema);
        self.budget.into_iter().fold(run, Run::budget)
    }
}

impl Overrides {
    pub(super) fn apply(&self, run: Run) -> Run {
        let run = self.bounds.iter().fold(run, |run, &(name, value)| run.bound(name, value));
        self.max_retries.into_iter().fold(run, Run::max_retries)
    }
}
