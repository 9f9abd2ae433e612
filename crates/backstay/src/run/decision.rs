//! What a person is asked about a tool call, and what they can answer.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::ToolCall;

/// A tool call that needs a person's decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PendingCall {
    /// Names this wait of this call within its run.
    pub id: String,
    /// The tool and its arguments. An approver sees those that the runtime fills too, with private data redacted.
    pub call: ToolCall,
    /// Why it waits.
    pub reason: WaitReason,
    /// The error that left its outcome unknown, or why an edit of it was refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

/// Why a call waits for a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitReason {
    /// Its tool requires approval.
    Approval,
    /// It started, gave no answer, and is not safe to run again.
    UnknownOutcome,
    /// Its tool has gone or changed since the model made the call.
    ToolChanged,
}

/// What a person says about a [`PendingCall`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// Run a call that waits for approval.
    Approve,
    /// Run it with other arguments. If they do not fit the tool, the call still waits. The model is told of them.
    Edit {
        /// The new arguments.
        arguments: Value,
    },
    /// Fail the call without running it. The run goes on.
    Deny {
        /// What the model is told.
        reason: String,
    },
    /// Run a call whose outcome is unknown, or whose tool has changed.
    Rerun,
    /// Answer the call without running it.
    Supply {
        /// What the model gets as the tool's result.
        result: Value,
    },
}
