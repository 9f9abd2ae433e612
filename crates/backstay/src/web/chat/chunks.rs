//! A run's items as chunks of a UI message. No I/O.

use std::collections::{BTreeMap, VecDeque};

use serde_json::{Value, json};

use crate::error::{Error, ErrorCode};
use crate::run::{CallOutcome, WaitReason};
use crate::web::run::{Call, Item, Kind, RunEvent};
use crate::web::shown::error_text;

/// How a stream ends.
pub(super) enum StreamEnd {
    Answered,
    Waiting,
    Failed(Error),
}

#[derive(Default)]
pub(super) struct Writer {
    pub(super) chunks: VecDeque<Value>,
    details: bool,
    step: Step,
    /// What the browser has of this step.
    reasoning: String,
    text: String,
    /// The calls without a result, each with its request for approval while that stands.
    open_calls: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Step {
    #[default]
    None,
    Writing,
    Replied,
}

impl Writer {
    pub(super) fn new(message_id: &str, details: bool) -> Self {
        Self { chunks: [json!({ "type": "start", "messageId": message_id })].into(), details, ..Self::default() }
    }

    pub(super) fn write(&mut self, item: Item) {
        match item {
            Item::Committed(_, event) => self.committed(&event),
            Item::Draft(_) => self.take_back(),
            Item::Reasoning(delta) => self.append("reasoning", &delta),
            Item::Text(delta) => self.append("text", &delta),
            Item::Incident(_) => {}
        }
    }

    pub(super) fn end(&mut self, ending: &StreamEnd) {
        self.close_parts();
        for (key, approval) in std::mem::take(&mut self.open_calls) {
            self.chunks.extend(match (ending, approval) {
                (StreamEnd::Waiting, Some(id)) => {
                    Some(json!({ "type": "tool-approval-request", "approvalId": id, "toolCallId": key }))
                }
                (StreamEnd::Failed(error), _) => Some(self.tool_error(&key, Some(error))),
                _ => None,
            });
        }
        self.finish_step();
        self.chunks.push_back(match ending {
            StreamEnd::Answered => json!({ "type": "finish", "finishReason": "stop" }),
            StreamEnd::Waiting => json!({ "type": "finish", "finishReason": "tool-calls" }),
            // Also for a cancellation: the SDK takes an `abort` chunk for a normal end.
            StreamEnd::Failed(error) => json!({ "type": "error", "errorText": error_text(error, self.details) }),
        });
    }

    fn committed(&mut self, event: &RunEvent) {
        match &event.kind {
            Kind::StepStarted { .. } => self.take_back(),
            Kind::StepFinished { text, reasoning, calls, .. } => {
                // The draft may have started over since the browser last heard of it.
                if !text.starts_with(&self.text) || !reasoning.starts_with(&self.reasoning) {
                    self.take_back();
                }
                self.start_step();
                self.append("reasoning", reasoning.get(self.reasoning.len()..).unwrap_or_default());
                self.append("text", text.get(self.text.len()..).unwrap_or_default());
                self.close_parts();
                for call in calls {
                    self.open_calls.insert(call.key.clone(), None);
                    self.chunks.push_back(tool_input(call));
                }
                self.step = Step::Replied;
            }
            Kind::ToolFinished { key, outcome, output, .. } => {
                self.open_calls.remove(key);
                self.chunks.push_back(match (outcome, output) {
                    (_, Some(output)) => {
                        json!({ "type": "tool-output-available", "toolCallId": key, "output": tool_output(output) })
                    }
                    (CallOutcome::Denied, _) => json!({ "type": "tool-output-denied", "toolCallId": key }),
                    _ => self.tool_error(key, event.error.as_ref()),
                });
            }
            // A call of unknown outcome is an operator's to settle, so the user is not asked about it.
            Kind::Waiting { pending, .. } => {
                for asked in pending.iter().filter(|pending| pending.reason == WaitReason::Approval) {
                    self.chunks.extend(asked.has_new_arguments.then(|| tool_input(&asked.call)));
                    self.open_calls.insert(asked.call.key.clone(), Some(asked.id.clone()));
                }
            }
            Kind::Decided { key, .. } => drop(self.open_calls.insert(key.clone(), None)),
            _ => {}
        }
    }

    fn tool_error(&self, key: &str, error: Option<&Error>) -> Value {
        json!({ "type": "tool-output-error", "toolCallId": key, "errorText": tool_error_text(error, self.details) })
    }

    fn append(&mut self, kind: &str, delta: &str) {
        if delta.is_empty() {
            return;
        }
        self.start_step();
        let sent = if kind == "text" { &mut self.text } else { &mut self.reasoning };
        if sent.is_empty() {
            self.chunks.push_back(json!({ "type": format!("{kind}-start"), "id": kind }));
        }
        sent.push_str(delta);
        self.chunks.push_back(json!({ "type": format!("{kind}-delta"), "id": kind, "delta": delta }));
    }

    fn close_parts(&mut self) {
        for (kind, sent) in [("reasoning", &mut self.reasoning), ("text", &mut self.text)] {
            if !std::mem::take(sent).is_empty() {
                self.chunks.push_back(json!({ "type": format!("{kind}-end"), "id": kind }));
            }
        }
    }

    /// Has the browser drop what it was sent of an attempt that failed.
    fn take_back(&mut self) {
        if !self.text.is_empty() || !self.reasoning.is_empty() {
            (self.text, self.reasoning) = Default::default();
            self.chunks.push_back(json!({ "type": "reset-step" }));
        }
    }

    fn start_step(&mut self) {
        if self.step != Step::Writing {
            self.finish_step();
            self.chunks.push_back(json!({ "type": "start-step" }));
            self.step = Step::Writing;
        }
    }

    fn finish_step(&mut self) {
        if std::mem::take(&mut self.step) != Step::None {
            self.chunks.push_back(json!({ "type": "finish-step" }));
        }
    }
}

fn tool_input(call: &Call) -> Value {
    json!({ "type": "tool-input-available", "toolCallId": call.key, "toolName": call.name, "input": call.arguments })
}

/// A result that is a JSON object or array is given as one. All else is text, which `007` and `1e3` must stay.
pub(super) fn tool_output(content: &str) -> Value {
    let structured = content.starts_with(['{', '[']).then(|| serde_json::from_str(content).ok());
    structured.flatten().unwrap_or_else(|| content.into())
}

pub(super) fn tool_error_text(error: Option<&Error>, details: bool) -> String {
    error_text(error.unwrap_or(&Error::new(ErrorCode::ToolExecutionFailed, "the tool failed")), details)
}
