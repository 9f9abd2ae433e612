use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::call::CallEvent;
use crate::error::Error;
use crate::model::{Digest, EffectiveBound, Message, Usage};
use crate::policy::{Budget, Spend};
use crate::run::{Decision, Entry};
use crate::secret::Sealed;

/// One line of a run's log: an entry for the state machine, and what goes with it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// What happened.
    pub entry: Entry,
    /// When.
    pub at: Timestamp,
    /// How much of its deadline the run had used, in milliseconds. Time spent suspended or dead does not count.
    pub elapsed_ms: u64,
    /// The details.
    pub body: Body,
}

impl Record {
    /// A record with an empty body.
    pub fn new(entry: Entry, at: Timestamp, elapsed_ms: u64) -> Self {
        Self { entry, at, elapsed_ms, body: Body::default() }
    }

    /// Whether this is the start of a run with `input`, whatever secrets were removed from it.
    #[cfg(feature = "web")]
    pub(crate) fn began_with(&self, input: &crate::run::Input) -> bool {
        self.body.input_digest == input.digest(self.body.value.as_deref().unwrap_or(&Value::Null))
    }
}

/// The details of a [`Record`]. Which are there depends on its entry. None holds a secret.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Body {
    /// The run's input, the model's reply or a tool's result. Each message is in the log once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Message>,
    /// What a model call or a sub-agent used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// What that counts against a budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spend: Option<Spend>,
    /// The retries, waits and failovers of a model call.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<TimedEvent>,
    /// Why a run, a reply or a tool failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// The run's context, or a validated answer.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "even_if_null")]
    pub value: Option<Arc<Value>>,
    /// The whole of a result that another tool takes, or of a decision, where the plain copy is cut or redacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole: Option<Arc<Sealed>>,
    /// The budget that the run was given, over its agent's. It holds for every later resume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    /// The bound that begins here: a run's total, or a suspended run's wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound: Option<EffectiveBound>,
    /// The schema that this run, unlike its agent's others, must answer in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Box<Value>>,
    /// How the agent that takes the run up here differs from the usual one of its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<Arc<Value>>,
    /// Of the input and context as the caller gave them, to tell a repeated run from a clash of ids.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_digest: Option<Digest>,
    /// A person's decision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Box<Decision>>,
    /// Who decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided_by: Option<String>,
}

fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Arc<Value>>, D::Error> {
    Arc::deserialize(deserializer).map(Some)
}

/// A [`CallEvent`] and its time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimedEvent {
    /// When it happened.
    pub at: Timestamp,
    /// What happened.
    pub event: CallEvent,
}
