//! A run's events as browsers get them.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::call::{self, CallEvent};
use crate::error::Error;
use crate::model::{EffectiveBound, Message, Origin, Usage};
use crate::policy::BreakerState;
use crate::run::{CallOutcome, Decision, TimedEvent, WaitReason};

#[derive(Clone, Serialize)]
pub(in crate::web) struct RunEvent {
    #[serde(flatten)]
    pub(in crate::web) kind: Kind,
    pub(super) at: Timestamp,
    /// How much of its deadline the run had used. A call's incidents have only `at`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) elapsed_ms: Option<u64>,
    /// Shown as far as the grant allows.
    #[serde(skip)]
    pub(in crate::web) error: Option<Error>,
}

#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(in crate::web) enum Kind {
    RunStarted {
        prompt: String,
        bound: Option<EffectiveBound>,
        #[serde(skip)]
        message: Option<Message>,
    },
    RunResumed {
        /// It had failed, and has a fresh deadline.
        reopened: bool,
        bound: Option<EffectiveBound>,
    },
    StepStarted {
        step: u32,
    },
    Retry {
        origin: Origin,
        attempt: u32,
        wait_secs: f64,
    },
    Failover {
        from: Origin,
        to: Origin,
    },
    Wait {
        origin: Origin,
        reason: call::Holdup,
        wait_secs: Option<f64>,
    },
    Breaker {
        origin: Origin,
        state: BreakerState,
    },
    StepFinished {
        step: u32,
        origin: Option<Origin>,
        text: String,
        reasoning: String,
        calls: Vec<Call>,
        usage: Option<Usage>,
    },
    /// The call gave no reply that the run keeps.
    StepFailed {
        step: u32,
        usage: Option<Usage>,
    },
    ToolStarted {
        #[serde(flatten)]
        call: Call,
    },
    ToolFinished {
        key: String,
        name: String,
        outcome: CallOutcome,
        /// Only of a call that succeeded: a failure's text is its error's.
        output: Option<String>,
        usage: Option<Usage>,
    },
    Waiting {
        pending: Vec<Pending>,
        expires_at: Timestamp,
    },
    Decided {
        key: String,
        #[serde(flatten)]
        decision: Option<Decision>,
        by: Option<String>,
    },
    Succeeded {
        output_text: String,
        object: Option<Value>,
        steps: u32,
        usage: Usage,
    },
    Failed {
        steps: u32,
        usage: Usage,
    },
}

#[derive(Clone, Serialize)]
pub(in crate::web) struct Call {
    /// Names the call within its run. Models repeat their own ids from step to step.
    pub(in crate::web) key: String,
    pub(in crate::web) name: String,
    pub(in crate::web) arguments: Value,
}

#[derive(Clone, Serialize)]
pub(in crate::web) struct Pending {
    /// What a decision names.
    pub(in crate::web) id: String,
    #[serde(flatten)]
    pub(in crate::web) call: Call,
    pub(in crate::web) reason: WaitReason,
    /// Its arguments are not the model's alone, so a browser has yet to see them.
    #[serde(skip)]
    pub(in crate::web) has_new_arguments: bool,
}

impl RunEvent {
    pub(super) fn of_incident(incident: &TimedEvent) -> Option<Self> {
        let (kind, error) = match incident.event.clone() {
            CallEvent::Retry { origin, attempt, wait, error } => {
                (Kind::Retry { origin, attempt, wait_secs: wait.as_secs_f64() }, Some(error))
            }
            CallEvent::Failover { from, to, error } => (Kind::Failover { from, to }, Some(error)),
            CallEvent::Wait { origin, reason, wait } => {
                (Kind::Wait { origin, reason, wait_secs: wait.map(|wait| wait.as_secs_f64()) }, None)
            }
            CallEvent::Breaker { origin, state } => (Kind::Breaker { origin, state }, None),
            CallEvent::Finished { .. } => return None,
        };
        Some(Self { kind, at: incident.at, elapsed_ms: None, error })
    }
}
