//! What the state machine is told. Entries hold no message, argument or result.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Digest;

/// One fact in a run's life. A `call` is a position among the tool calls of the latest reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Entry {
    /// The run began.
    Started {
        /// Its limits.
        limits: Limits,
        /// The calls of unknown outcome in the turn that its input continues.
        unknown: Vec<Digest>,
    },
    /// The model replied.
    Replied(ReplyKind),
    /// The prompt did not fit, so from now on this many of the oldest tool results are left out of it.
    Trimmed(usize),
    /// A tool is about to start.
    ToolStarted(usize),
    /// A call has its result.
    ToolFinished(usize, CallOutcome),
    /// Nothing can go on without a person, who has until this time.
    Suspended(Timestamp),
    /// A person decided on a call.
    Decided(usize, Verdict),
    /// A driver took the run up again.
    Resumed {
        /// The limits from now on.
        limits: Limits,
        /// For each call of the latest reply, its tool as it is now.
        tools: Vec<Option<ToolFacts>>,
        /// The run had failed, and gets another try.
        reopened: bool,
    },
    /// The agent's `stop_when` held.
    Stopped,
    /// The run failed or was cancelled.
    Failed,
}

/// The limits that the state machine enforces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Limits {
    /// The most model calls.
    pub max_steps: u32,
    /// The most tools at once.
    pub max_concurrent_tools: usize,
    /// How often a turn that the provider marks as failed is asked again.
    pub max_retries: u32,
    /// How often an answer that does not fit its schema is sent back.
    pub max_repairs: u32,
    /// A tool's failure ends the run.
    pub fail_fast: bool,
}

/// What kind of reply the model gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReplyKind {
    /// The final answer.
    Answer,
    /// Tool calls.
    Calls(Vec<PlannedCall>),
    /// The provider paused the turn.
    Paused,
    /// An answer that does not fit the schema.
    Misfit,
    /// The provider marked the turn as failed. It is discarded.
    Malformed,
}

/// The driver's verdicts on one tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlannedCall {
    /// Of the tool's name and the arguments.
    pub digest: Digest,
    /// The tool, unless the model was offered none of that name.
    pub tool: Option<ToolFacts>,
    /// What it must pass before it starts.
    #[serde(default, skip_serializing_if = "Gate::is_open")]
    pub gate: Gate,
    /// The calls of the same reply that it depends on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<usize>,
}

/// What the state machine knows of a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolFacts {
    /// Of its schema, and of whether it asks for approval.
    pub schema: Digest,
    /// It may run twice.
    pub idempotent: bool,
}

/// What a call must pass before it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    /// Nothing.
    #[default]
    Open,
    /// A person's approval.
    Approval,
    /// It cannot start, so nobody is asked.
    Rejected,
}

impl Gate {
    fn is_open(&self) -> bool {
        *self == Self::Open
    }
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallOutcome {
    /// It gave its result.
    Succeeded,
    /// It failed or could not start.
    Failed,
    /// It started and gave no answer.
    Unknown,
    /// A person refused it. That is no failure of the tool, so it neither trips `FailFast` nor is tried again.
    Denied,
}

/// A person's decision, without its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Run it.
    Run,
    /// Run it with other arguments, which have this digest.
    RunEdited(Digest),
    /// Do not run it, and tell the model so.
    Deny,
    /// Do not run it, and give the model the person's result.
    Supply,
}
