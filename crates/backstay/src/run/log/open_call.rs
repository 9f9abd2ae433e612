//! What the log knows of one tool call of the latest reply.

use std::sync::Arc;

use serde_json::Value;

use super::details::{ApprovalRequest, DecisionDetails};
use crate::error::Error;
use crate::model::{Message, ResultStatus, ToolCall, ToolResult};
use crate::run::decision::Decision;
use crate::secret::Sealed;
use crate::tool::CallKey;

#[derive(Clone, Debug)]
pub(crate) struct OpenCall {
    /// The call, with a person's arguments if they edited the model's.
    pub(crate) call: ToolCall,
    pub(crate) key: CallKey,
    /// What the approver was shown, besides the call.
    pub(crate) request: Option<Arc<ApprovalRequest>>,
    /// The latest decision on it.
    pub(crate) decided: Option<DecisionDetails>,
    /// A person said to run it, and no call of its step has had an unknown outcome since.
    pub(crate) is_allowed_by_person: bool,
    /// The edit in force. A later `Rerun` does not undo it.
    pub(crate) edit: Option<Edit>,
    /// An edit was refused, so a person must be asked again.
    pub(crate) is_edit_refused: bool,
    /// The result that the model reads.
    pub(crate) result: Option<Message>,
    /// The result of unknown outcome that is kept from the model until a person decides.
    pub(super) held_result: Option<Message>,
    /// Who was shown the calls of unknown outcome in this call's sub-agent, and said to run them again.
    pub(crate) inside_rerun_by: Option<String>,
    /// Why its latest try failed, or why a person's edit was refused.
    pub(crate) error: Option<Error>,
}

#[derive(Clone, Debug)]
pub(crate) struct Edit {
    /// The edit as it was written, if a secret was redacted from it.
    pub(crate) sealed: Option<Arc<Sealed>>,
    /// The model's arguments and their key, to go back to if the edit is refused.
    before: (Value, CallKey),
}

impl OpenCall {
    pub(super) fn new(call: ToolCall, key: CallKey) -> Self {
        Self {
            call,
            key,
            request: None,
            decided: None,
            is_allowed_by_person: false,
            edit: None,
            is_edit_refused: false,
            result: None,
            held_result: None,
            inside_rerun_by: None,
            error: None,
        }
    }

    pub(crate) fn decision(&self) -> Option<&Decision> {
        self.decided.as_ref().map(|decided| &decided.decision)
    }

    pub(crate) fn tool_result(&self) -> Option<&ToolResult> {
        self.result.as_ref()?.tool_results().next()
    }

    /// The call with the arguments that its tool will get, as far as a person may see them.
    pub(super) fn shown(&self) -> ToolCall {
        let mut call = self.call.clone();
        if let (Some(request), Value::Object(arguments)) = (&self.request, &mut call.arguments) {
            arguments.extend(request.filled.clone());
        }
        call
    }

    /// The result that stands for the call while its outcome is unknown and it has no other.
    pub(crate) fn unknown_result(&self) -> ToolResult {
        let held = self.held_result.iter().flat_map(Message::tool_results).next().cloned();
        held.unwrap_or_else(|| {
            let text = "The run stopped during this call. Its outcome is unknown: it may have had its effect.";
            ToolResult::new(&self.call, ResultStatus::Unknown, text)
        })
    }

    pub(super) fn decide(&mut self, decided: &DecisionDetails) {
        match &decided.decision {
            Decision::Edit { arguments } => {
                let replaced = std::mem::replace(&mut self.call.arguments, arguments.clone());
                let before = self.edit.take().map_or((replaced, self.key), |earlier| earlier.before);
                self.edit = Some(Edit { sealed: decided.sealed.clone(), before });
            }
            Decision::Rerun => {
                let was_shown_inside = !self.unknown_result().unknown_inside.is_empty();
                self.inside_rerun_by = was_shown_inside.then(|| decided.by.clone());
                self.held_result = None;
            }
            _ => {}
        }
        self.is_allowed_by_person =
            matches!(decided.decision, Decision::Approve | Decision::Edit { .. } | Decision::Rerun);
        self.decided = Some(decided.clone());
        self.error = None;
    }

    pub(super) fn refuse_edit(&mut self, error: Option<Error>) {
        if let Some(edit) = self.edit.take() {
            (self.call.arguments, self.key) = edit.before;
        }
        self.decided = None;
        self.is_allowed_by_person = false;
        self.is_edit_refused = true;
        self.error = error;
    }
}
