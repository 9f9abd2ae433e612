//! Decides whether a call needs a person's approval, once the arguments that its tool will get are known.

use std::sync::Arc;

use serde_json::Value;

use super::executor::Executor;
use super::tool_step::PreparedCall;
use crate::model::JsonObject;
use crate::run::{ApprovalRequest, Decision, Details, Entry, OpenCall, Record, RunLog};
use crate::secret::REDACTED;
use crate::tool::{LinkedTool, ToolError};

impl Executor {
    /// Performs [`Action::CheckApproval`](crate::run::Action::CheckApproval).
    pub fn check_approval(&self, log: &RunLog, position: usize) -> Record {
        let decision = log.open_calls().get(position).and_then(OpenCall::decision);
        let checked = self.prepare(log, position).and_then(|call| call.tool.check_type(&call.arguments).map(|()| call));
        let call = match (checked, decision) {
            (Ok(call), _) => call,
            (Err(problem), Some(Decision::Edit { .. })) => return self.edit_refused(position, problem),
            // Nobody is asked to approve a call that cannot run.
            (Err(problem), _) => return self.finished(self.result_draft(log, position), Err(problem)),
        };
        let PreparedCall { open, tool, arguments: mut shown } = call;
        let numbers = count_numbers(&shown);
        self.0.secrets.in_model_text.redact_json(&mut shown);
        let filled = self.redact_filled(tool, &mut shown);
        let needed = match decision {
            Some(Decision::Approve) => false,
            // An edit can pair the call with another upstream call, whose result the approver has not seen.
            Some(Decision::Edit { .. }) if open.request.as_ref().is_none_or(|seen| seen.filled == filled) => false,
            // The approver wanted other arguments, so the model's own do not run unasked.
            None if open.is_edit_refused => true,
            // A number that equals a secret was redacted, and a predicate that compares it would let the call pass.
            _ if count_numbers(&shown) < numbers => true,
            _ => tool.needs_approval(&shown, &self.0.context),
        };
        let record = self.record(Entry::ApprovalChecked { call: position, needed });
        if !needed {
            return record;
        }
        let request = ApprovalRequest { filled, schema: tool.schema().clone() };
        record.with_details(Details::Approval { request: Arc::new(request) })
    }

    /// Redacts the arguments that the runtime filled, and gives a copy of them.
    fn redact_filled(&self, tool: &LinkedTool, arguments: &mut Value) -> JsonObject {
        let mut filled = JsonObject::new();
        for name in tool.filled_arguments() {
            let Some(value) = arguments.get_mut(name) else { continue };
            if tool.private_arguments().any(|(_, private)| private == name) {
                *value = REDACTED.into();
            } else {
                self.0.secrets.everywhere.redact_json(value);
            }
            filled.insert(name.clone(), value.clone());
        }
        filled
    }

    fn edit_refused(&self, position: usize, problem: ToolError) -> Record {
        let mut error = problem.error.redacted(&self.0.secrets.everywhere);
        error.message = format!("the edit was refused: {}", error.message);
        let mut record = self.record(Entry::EditRefused(position));
        record.body.error = Some(error);
        record
    }
}

fn count_numbers(value: &Value) -> usize {
    match value {
        Value::Number(_) => 1,
        Value::Array(items) => items.iter().map(count_numbers).sum(),
        Value::Object(fields) => fields.values().map(count_numbers).sum(),
        _ => 0,
    }
}
