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
            (Err(problem), _) => return self.result_record(self.result_draft(log, position), Err(problem)),
        };
        let PreparedCall { open, tool, arguments: mut shown } = call;
        let is_partly_hidden = self.redact(tool, &mut shown);
        let filled = tool.filled_arguments().iter().filter_map(|name| Some((name.clone(), shown.get(name)?.clone())));
        let filled: JsonObject = filled.collect();
        let needed = match decision {
            Some(Decision::Approve) => false,
            // An edit can pair the call with another upstream call, whose result the approver has not seen.
            Some(Decision::Edit { .. }) if open.request.as_ref().is_none_or(|seen| seen.filled == filled) => false,
            // The approver wanted other arguments, so the model's own do not run unasked.
            None if open.is_edit_refused => true,
            // The predicate could be looking for the very value that was redacted, and would let the call pass.
            _ if is_partly_hidden => true,
            _ => tool.needs_approval(&shown, &self.0.context),
        };
        let record = self.record(Entry::ApprovalChecked { call: position, needed });
        if !needed {
            return record;
        }
        let request = ApprovalRequest { filled, schema: tool.schema().clone() };
        record.with_details(Details::Approval { request: Arc::new(request) })
    }

    /// Redacts a call's arguments, and says whether that hid anything but the private data that the tool asks for.
    fn redact(&self, tool: &LinkedTool, arguments: &mut Value) -> bool {
        let mut is_partly_hidden = false;
        for (name, value) in arguments.as_object_mut().into_iter().flatten() {
            if tool.private_arguments().any(|(_, private)| private == name) {
                *value = REDACTED.into();
            } else if tool.filled_arguments().contains(name) {
                is_partly_hidden |= self.0.secrets.everywhere.redact_json(value);
            } else {
                is_partly_hidden |= self.0.secrets.in_model_text.redact_json(value);
            }
        }
        is_partly_hidden
    }

    fn edit_refused(&self, position: usize, problem: ToolError) -> Record {
        let mut error = problem.error.redacted(&self.0.secrets.everywhere);
        error.message = format!("the edit was refused: {}", error.message);
        let mut record = self.record(Entry::EditRefused(position));
        record.body.error = Some(error);
        record
    }
}
