//! What `prepare_step` and `stop_when` see and may change.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde_json::Value;

use crate::call::{ChatRequest, Settings};
use crate::error::{Error, Result, panic_text};
use crate::model::{Message, Role, ToolResult, Usage};

pub(super) type PrepareStep = Arc<dyn Fn(&mut Step<'_>) + Send + Sync>;
pub(super) type StopCondition = Arc<dyn Fn(&Progress<'_>) -> bool + Send + Sync>;

/// A run between two steps.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The model calls completed so far.
    pub steps: u32,
    /// The conversation so far.
    pub transcript: &'a [Message],
    /// What the run has used.
    pub usage: Usage,
    /// The run's context.
    pub context: &'a Value,
}

impl<'a> Progress<'a> {
    /// The successful result of `tool` in the latest step, if there is one.
    pub fn result_of(&self, tool: &str) -> Option<&'a ToolResult> {
        let latest = self.transcript.iter().rev().take_while(|message| message.role() == Role::Tool);
        latest
            .flat_map(Message::tool_results)
            .find(|result| result.name == tool && !result.is_error() && !result.duplicate)
    }
}

/// The model call that a run is about to make. Changes hold for this call alone.
#[derive(Debug)]
pub struct Step<'a> {
    /// The run so far.
    pub progress: Progress<'a>,
    pub(super) request: &'a mut ChatRequest,
}

impl Step<'_> {
    /// Asks another model of the same client.
    pub fn set_model(&mut self, model: impl Into<String>) {
        self.request.model = model.into().into();
    }

    /// What is sent, the instructions first. Keep calls and results paired.
    pub fn messages_mut(&mut self) -> &mut Vec<Message> {
        Arc::make_mut(&mut self.request.messages)
    }

    /// The sampling settings and the tool choice.
    pub fn settings_mut(&mut self) -> &mut Settings {
        Arc::make_mut(&mut self.request.settings)
    }

    /// Offers only the tools whose names pass. A call of any other is answered as one of an unknown tool.
    pub fn retain_tools(&mut self, keep: impl Fn(&str) -> bool) {
        Arc::make_mut(&mut self.request.tools).retain(|tool| keep(&tool.name));
    }
}

/// Runs the user's code, so that its panic fails the run and leaves a transcript.
pub(super) fn guarded<T>(name: &str, code: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(code))
        .map_err(|panic| Error::configuration(format!("{name} panicked: {}", panic_text(&panic))))
}
