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
    /// A call's approval predicate has seen the arguments that its tool will get.
    ApprovalChecked {
        /// The call's position.
        call: usize,
        /// A person must approve it.
        needed: bool,
    },
    /// A person's edit of a call does not suit its tool. The call has the model's arguments again.
    EditRefused(usize),
    /// A tool is about to start.
    ToolStarted(usize),
    /// A call has ended, or is answered without running.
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

impl Entry {
    /// The position of the call that it is about, if it is about one.
    pub fn call(&self) -> Option<usize> {
        match *self {
            Self::ApprovalChecked { call, .. }
            | Self::EditRefused(call)
            | Self::ToolStarted(call)
            | Self::ToolFinished(call, _)
            | Self::Decided(call, _) => Some(call),
            _ => None,
        }
    }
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
    /// Which revision of the machine's rules applies from here on. A log of format 1 has 0, and replays as it ran.
    #[serde(default)]
    pub revision: u8,
}

impl Limits {
    /// Since 1, a call that is held for a person pauses the step's other side effects, and the repeat of a failed call
    /// takes its idempotency key.
    pub(crate) const REVISION: u8 = 1;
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
    /// The digest of the tool's name and the arguments.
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
    /// The digest of its schema, and of whether it asks for approval.
    pub schema: Digest,
    /// It may run twice.
    pub idempotent: bool,
    /// It has an approval predicate.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub asks_approval: bool,
    /// It or its agent chose to tell the model of an unknown outcome, so a resume asks nobody about one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tells_model: bool,
}

/// What a call must pass before it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    /// Nothing.
    #[default]
    Open,
    /// Its tool's approval predicate, once the calls that it depends on have finished.
    Unchecked,
    /// A person's approval.
    Approval,
    /// It cannot start, so nobody is asked.
    Rejected,
    /// It never starts, as the call at this position is identical.
    Duplicate(usize),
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
    /// It started and gave no answer, and the model is told so.
    Unknown,
    /// It started and gave no answer, and waits for a person. The model is not told.
    Held,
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
