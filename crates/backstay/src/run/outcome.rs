use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, ErrorCode, Result};
use crate::model::{Message, ResultStatus, ToolResult, Usage};
use crate::run::{SuspendedRun, since_last_answer};

/// A run that has its answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AgentRun {
    /// The run's id.
    pub run_id: String,
    /// The text of the model's last turn.
    pub output_text: String,
    /// The validated answer, if the run had an output schema.
    pub object: Option<Value>,
    /// `stop_when` ended the run, so the transcript ends in tool results and the model gave no final answer.
    pub stopped_early: bool,
    /// The model calls that it made.
    pub steps: u32,
    /// What it used, lost attempts and sub-agents included.
    pub usage_total: Usage,
    /// The input and all that followed, without the agent's instructions.
    pub transcript: Vec<Message>,
}

impl AgentRun {
    /// The results of calls that gave no answer on the way, as at a time-out. The model was told that they may have
    /// had their effect, and answered all the same, so look before you rely on what it says of them.
    pub fn unknown_outcomes(&self) -> Vec<&ToolResult> {
        let results = since_last_answer(&self.transcript).iter().flat_map(Message::tool_results);
        results.filter(|result| result.status == ResultStatus::Unknown).collect()
    }

    /// The validated answer as a `T`.
    pub fn object_as<T: DeserializeOwned>(&self) -> Result<T> {
        let invalid = |problem: &dyn std::fmt::Display| {
            Error::new(ErrorCode::InvalidResponse, format!("the run's answer is not of the requested type: {problem}"))
        };
        let object = self.object.as_ref().ok_or_else(|| invalid(&"it had no output schema, or was stopped early"))?;
        T::deserialize(object).map_err(|error| invalid(&error))
    }
}

/// Where a run that did not fail has come to.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// It has its answer.
    Finished(AgentRun),
    /// It waits for a person.
    Suspended(SuspendedRun),
}

impl Outcome {
    /// The answer. A suspended run has none, and is a `Waiting` error.
    pub fn finished(self) -> Result<AgentRun> {
        match self {
            Self::Finished(run) => Ok(run),
            Self::Suspended(run) => Err(run.into_error()),
        }
    }
}
