//! An agent's hooks, each a view of its events.

use super::AgentBuilder;
use crate::error::Error;
use crate::model::{Message, ToolCall, ToolResult};
use crate::run::{AgentEvent, AgentRun, SuspendedRun};

/// Each hook gets the run's id first. Hooks run on the run's task, so they must not block; a panic in one is logged and
/// the run goes on. They do not fire again for what a resume replays.
impl AgentBuilder {
    /// Hears of every event of every run.
    pub fn on_event(mut self, hook: impl Fn(&str, &AgentEvent) + Send + Sync + 'static) -> Self {
        self.listeners.add(hook);
        self
    }

    /// Hears when a run begins or is resumed.
    pub fn on_run_start(self, hook: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_event(move |id, event| {
            if let AgentEvent::RunStarted { .. } = event {
                hook(id);
            }
        })
    }

    /// Hears of a run's answer or failure.
    pub fn on_run_finish(self, hook: impl Fn(&str, Result<&AgentRun, &Error>) + Send + Sync + 'static) -> Self {
        self.on_event(move |id, event| match event {
            AgentEvent::Done { run } => hook(id, Ok(run)),
            AgentEvent::Failed { error } => hook(id, Err(error)),
            _ => {}
        })
    }

    /// Hears a step's number before its model call.
    pub fn on_step_start(self, hook: impl Fn(&str, u32) + Send + Sync + 'static) -> Self {
        self.on_event(move |id, event| {
            if let AgentEvent::StepStarted { step } = event {
                hook(id, *step);
            }
        })
    }

    /// Hears a step's number and the model's reply.
    pub fn on_step_finish(self, hook: impl Fn(&str, u32, &Message) + Send + Sync + 'static) -> Self {
        self.on_event(move |id, event| {
            if let AgentEvent::StepFinished { step, reply, .. } = event {
                hook(id, *step, reply);
            }
        })
    }

    /// Hears of each tool call as it starts.
    pub fn on_tool_start(self, hook: impl Fn(&str, &ToolCall) + Send + Sync + 'static) -> Self {
        self.on_event(move |id, event| {
            if let AgentEvent::ToolStarted { call, .. } = event {
                hook(id, call);
            }
        })
    }

    /// Hears of each tool call's result.
    pub fn on_tool_finish(self, hook: impl Fn(&str, &ToolResult) + Send + Sync + 'static) -> Self {
        self.on_event(move |id, event| {
            if let AgentEvent::ToolFinished { result, .. } = event {
                hook(id, result);
            }
        })
    }

    /// Hears when a run begins to wait for a person. The run has the calls and their arguments.
    pub fn on_waiting(self, hook: impl Fn(&str, &SuspendedRun) + Send + Sync + 'static) -> Self {
        self.on_event(move |id, event| {
            if let AgentEvent::Suspended { run } = event {
                hook(id, run);
            }
        })
    }
}
