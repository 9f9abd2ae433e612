use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde::Serialize;

use crate::call::CallEvent;
use crate::error::Error;
use crate::model::{Message, ToolCall, ToolResult, Usage};
use crate::run::{AgentRun, Outcome, SuspendedRun};

/// Something that happened in a run. With a store, what an event tells of is committed before it is sent.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentEvent {
    /// The run began, or was taken up again.
    #[non_exhaustive]
    RunStarted {
        /// It had begun before.
        resumed: bool,
    },
    /// The model is being asked.
    #[non_exhaustive]
    StepStarted {
        /// Counted from 1.
        step: u32,
    },
    /// More of this step's text. Only streamed runs send deltas.
    TextDelta {
        /// The new text.
        text: String,
    },
    /// More of this step's reasoning.
    ReasoningDelta {
        /// The new text.
        text: String,
    },
    /// This step's reply starts over: drop its deltas. Sent only to runs that allow restarts.
    Restarted {
        /// Why the attempt failed.
        error: Error,
    },
    /// A retry, wait, failover or breaker change of this step's model call.
    Call {
        /// What happened.
        event: Box<CallEvent>,
    },
    /// The model has replied. The tools that it asks for run next.
    #[non_exhaustive]
    StepFinished {
        /// Counted from 1.
        step: u32,
        /// The reply.
        reply: Message,
        /// What the call used.
        usage: Usage,
    },
    /// A tool is starting.
    #[non_exhaustive]
    ToolStarted {
        /// The step that asked for it.
        step: u32,
        /// The call, without the arguments that the runtime fills.
        call: ToolCall,
    },
    /// A call has ended. One that did not run has no `ToolStarted`. A call of unknown outcome that waits for a person
    /// ends once more after their decision.
    #[non_exhaustive]
    ToolFinished {
        /// The step that asked for it.
        step: u32,
        /// The result, in the words that the model gets.
        result: ToolResult,
        /// Why it failed, if it did.
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<Error>,
    },
    /// The run waits for a person. This is its last event until it is resumed.
    Suspended {
        /// The run, to decide on and resume.
        run: SuspendedRun,
    },
    /// The run has its answer. This is its last event.
    Done {
        /// The answer, transcript and usage.
        run: Box<AgentRun>,
    },
    /// The run failed. This is its last event, which a stream gives as its `Err`.
    Failed {
        /// The failure, with the run so far.
        error: Error,
    },
}

impl AgentEvent {
    pub(crate) fn ending(outcome: Result<Outcome, Error>) -> Self {
        match outcome {
            Ok(Outcome::Finished(run)) => Self::Done { run: Box::new(run) },
            Ok(Outcome::Suspended(run)) => Self::Suspended { run },
            Err(error) => Self::Failed { error },
        }
    }

    /// Whether it is the last event of a run, or the last until it is resumed.
    pub fn is_last(&self) -> bool {
        matches!(self, Self::Done { .. } | Self::Suspended { .. } | Self::Failed { .. })
    }
}

type Listener = Arc<dyn Fn(&str, &AgentEvent) + Send + Sync>;

/// Those who hear of a run's events, with its id.
#[derive(Clone, Default)]
pub(crate) struct Listeners(Vec<Listener>);

impl Listeners {
    pub(crate) fn add(&mut self, listener: impl Fn(&str, &AgentEvent) + Send + Sync + 'static) {
        self.0.push(Arc::new(listener));
    }

    pub(crate) fn and(&self, more: &Self) -> Self {
        Self([self.0.as_slice(), more.0.as_slice()].concat())
    }

    /// The event is made only if someone listens.
    pub(crate) fn emit(&self, run_id: &str, event: impl FnOnce() -> AgentEvent) {
        if self.0.is_empty() {
            return;
        }
        let event = event();
        for listener in &self.0 {
            if catch_unwind(AssertUnwindSafe(|| listener(run_id, &event))).is_err() {
                tracing::error!(run_id, "a hook panicked; the run goes on");
            }
        }
    }
}
