//! A stored turn as the UI messages that its stream would have built.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::chunks::{tool_error_text, tool_output};
use crate::error::Error;
use crate::model::{Content, File, FileSource, JsonObject, Message};
use crate::run::{CallOutcome, Record, WaitReason};
use crate::web::run::{Kind, Narrator, RunEvent};
use crate::web::shown::error_json;

#[derive(Default)]
pub(super) struct StoredTurn {
    question: Option<Message>,
    parts: Vec<Value>,
    /// Where each call is among the parts.
    calls: HashMap<String, usize>,
    error: Option<Error>,
    details: bool,
}

impl StoredTurn {
    pub(super) fn of(records: Vec<Record>, details: bool) -> Self {
        let (mut turn, mut narrator) = (Self { details, ..Self::default() }, Narrator::default());
        records.into_iter().flat_map(|record| narrator.tell(record)).for_each(|event| turn.add(event));
        if let Some(error) = &turn.error {
            let failed = json!({ "state": "output-error", "errorText": tool_error_text(Some(error), details) });
            let is_open = |part: &&mut Value| {
                part.get("state").is_some_and(|state| state == "input-available" || state == "approval-requested")
            };
            turn.parts.iter_mut().filter(is_open).for_each(|part| set_state(part, failed.clone()));
        }
        turn
    }

    /// The user's message, with the id that the browser gave it, if one did.
    pub(super) fn question(&self, id: Option<&str>) -> Option<Value> {
        let parts = self.question.as_ref()?.parts().iter().filter_map(|part| match &part.content {
            Content::Text(text) => Some(json!({ "type": "text", "text": text })),
            Content::File(file) => Some(file_part(file)),
            _ => None,
        });
        let id = id.map_or_else(|| uuid::Uuid::now_v7().to_string(), str::to_owned);
        Some(json!({ "id": id, "role": "user", "parts": parts.collect::<Vec<_>>() }))
    }

    /// A turn that failed says so, as its parts may look like a whole answer.
    pub(super) fn answer(self, id: &str) -> Option<Value> {
        let metadata = self.error.map(|error| ("metadata", json!({ "error": error_json(&error, self.details) })));
        let fields = [("id", id.into()), ("role", "assistant".into()), ("parts", self.parts.into())];
        self.question.map(|_| fields.into_iter().chain(metadata).collect())
    }

    fn add(&mut self, event: RunEvent) {
        match event.kind {
            Kind::RunStarted { message, .. } => self.question = message,
            Kind::RunResumed { .. } | Kind::Failed { .. } => self.error = event.error,
            Kind::StepFinished { text, reasoning, calls, .. } => {
                self.parts.push(json!({ "type": "step-start" }));
                let written =
                    [("reasoning", reasoning), ("text", text)].into_iter().filter(|(_, text)| !text.is_empty());
                self.parts.extend(written.map(|(kind, text)| json!({ "type": kind, "text": text, "state": "done" })));
                for call in calls {
                    let kind = format!("tool-{}", call.name);
                    self.calls.insert(call.key.clone(), self.parts.len());
                    self.parts.push(json!({
                        "type": kind, "toolCallId": call.key, "state": "input-available", "input": call.arguments,
                    }));
                }
            }
            Kind::Waiting { pending, .. } => {
                for it in pending.into_iter().filter(|it| it.reason == WaitReason::Approval) {
                    let state = json!({ "state": "approval-requested", "approval": { "id": it.id }, "input": it.call.arguments });
                    self.update(&it.call.key, state);
                }
            }
            Kind::Decided { key, .. } => self.update(&key, json!({ "state": "input-available" })),
            Kind::ToolFinished { key, outcome, output, .. } => {
                let state = match (outcome, output) {
                    (_, Some(output)) => json!({ "state": "output-available", "output": tool_output(&output) }),
                    (CallOutcome::Denied, _) => {
                        json!({ "state": "output-denied", "approval": { "id": key, "approved": false } })
                    }
                    _ => {
                        let text = tool_error_text(event.error.as_ref(), self.details);
                        json!({ "state": "output-error", "errorText": text })
                    }
                };
                self.update(&key, state);
            }
            _ => {}
        }
    }

    fn update(&mut self, key: &str, state: Value) {
        if let Some(part) = self.calls.get(key).and_then(|&position| self.parts.get_mut(position)) {
            set_state(part, state);
        }
    }
}

/// The SDK's types allow each state only its own fields.
fn set_state(part: &mut Value, state: Value) {
    if let (Value::Object(part), Value::Object(state)) = (part, state) {
        part.retain(|name, _| matches!(name.as_str(), "type" | "toolCallId" | "input"));
        part.extend(state);
    }
}

fn file_part(file: &File) -> Value {
    let url = match &file.source {
        FileSource::Base64(data) => format!("data:{};base64,{data}", file.media_type),
        FileSource::Url(url) => url.clone(),
    };
    let fields = [("type", "file"), ("mediaType", &file.media_type), ("url", &url)].into_iter();
    let fields = fields.chain(file.name.as_deref().map(|name| ("filename", name)));
    fields.map(|(name, value)| (name.to_owned(), value.into())).collect::<JsonObject>().into()
}
