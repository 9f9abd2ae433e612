//! The parts of a record that belong to one kind of entry. Their serialised names are those of format 1.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Digest, EffectiveBound, JsonObject};
use crate::policy::Budget;
use crate::run::decision::Decision;
use crate::secret::Sealed;

/// What only one kind of entry has.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Details {
    /// The entry has nothing more.
    #[default]
    None,
    /// The run began.
    Start(Box<StartDetails>),
    /// The run was resumed.
    Resume(Box<Terms>),
    /// The model answered in the run's output schema.
    Answer {
        /// The validated answer.
        #[serde(rename = "value")]
        object: Arc<Value>,
    },
    /// A call needs a person's approval.
    Approval {
        /// What they decide on.
        request: Arc<ApprovalRequest>,
    },
    /// A tool gave a result that another tool takes, and the model's copy of it is cut or redacted.
    ToolResult {
        /// The result as the tool gave it.
        whole: Arc<Sealed>,
    },
    /// The run began to wait for a person.
    Wait {
        /// How long it waits.
        bound: EffectiveBound,
    },
    /// A person decided on a call.
    Decision(Box<DecisionDetails>),
}

/// What a run began with, besides its input.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct StartDetails {
    /// The run's context. `Null` if it has none.
    #[serde(rename = "value", skip_serializing_if = "Value::is_null")]
    pub context: Arc<Value>,
    /// The digest of the input and context as the caller gave them. It tells a repeated start from a clash of ids.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_digest: Option<Digest>,
    /// The schema that this run must answer in, where that is not its agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// The terms that it began under.
    #[serde(flatten)]
    pub terms: Terms,
}

/// What a start or a resume sets for the rest of the run.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Terms {
    /// The bound on the whole run. A resume has one only if it gives a failed run a fresh deadline.
    #[serde(rename = "bound", skip_serializing_if = "Option::is_none")]
    pub total: Option<EffectiveBound>,
    /// The budget that the run's caller set, over its agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    /// How the agent that has the run from here on differs from the usual agent of its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<Arc<Value>>,
}

/// What an approver needs to know of a call. It is in the log so that a process without the agent can show the call
/// and check an edit.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The arguments that the runtime fills, with secrets redacted.
    pub filled: JsonObject,
    /// The schema of the other arguments.
    pub schema: Value,
}

/// A person's decision as the log keeps it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DecisionDetails {
    /// The decision, with secrets redacted.
    pub decision: Decision,
    /// Who decided.
    #[serde(rename = "decided_by")]
    pub by: String,
    /// The decision as it was written, if a secret was redacted from it.
    #[serde(rename = "whole", skip_serializing_if = "Option::is_none")]
    pub sealed: Option<Arc<Sealed>>,
}
