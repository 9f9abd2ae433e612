//! Gives a tool a person's decision as it was written, and keeps its secrets out of the log.
//!
//! The process that recorded the decision removed the secrets that it knew. The driver that continues the run knows all.

use std::borrow::Cow;

use serde_json::Value;

use super::Executor;
use super::tool_result::ResultDraft;
use crate::run::{Decision, OpenCall, Record, RunLog};
use crate::tool::{Output, ToolError};

impl Executor {
    /// Removes the secrets from `log`'s decisions, and gives the numbers of the records that held any.
    pub(in crate::agent) fn seal_decisions(&self, log: &mut RunLog) -> Vec<usize> {
        let numbered = log.records().iter().enumerate();
        let sealed: Vec<_> = numbered.filter_map(|(number, record)| Some((number, self.sealed(record)?))).collect();
        let numbers = sealed.iter().map(|&(number, _)| number).collect();
        log.replace(sealed);
        numbers
    }

    /// `record` without the secrets in its decision, if that held any.
    pub fn sealed(&self, record: &Record) -> Option<Record> {
        record.with_decision_sealed(&self.0.secrets)
    }

    /// The arguments that a call runs with, a person's edit as they wrote it.
    pub(super) fn arguments_as_written<'a>(&self, open: &'a OpenCall) -> Result<Cow<'a, Value>, ToolError> {
        let sealed = open.edit.as_ref().and_then(|edit| edit.sealed.as_deref());
        match sealed.map(|sealed| Decision::unsealed(sealed, &self.0.secrets)) {
            None if open.edit.is_none() && open.call.lacks_data() => Err(ToolError::failed(
                "not run: an argument is one of this agent's secrets, or `[redacted]` in its place. You cannot give a tool \
                 a secret; if the call needs that value, tell the user",
            )),
            None => Ok(Cow::Borrowed(&open.call.arguments)),
            Some(Some(Decision::Edit { arguments })) => Ok(Cow::Owned(arguments)),
            Some(_) => Err(ToolError::failed("not run: a person's edit held a key, or a secret that has changed")),
        }
    }

    /// The record of a call whose result a person supplied. `shown` is that result as the log has it.
    pub(super) fn supplied(&self, mut draft: ResultDraft, open: &OpenCall, shown: &Value) -> Record {
        let result = match open.decided.as_ref().and_then(|decided| decided.as_written(&self.0.secrets)) {
            Some(Decision::Supply { result }) => result,
            // The model can still read the redacted copy, but no dependant may take it.
            _ => {
                draft.result.redacted = true;
                draft.feeds_another = false;
                shown.clone()
            }
        };
        draft.is_second_hand = true;
        self.result_record(draft, Ok(Output::Value(result)))
    }
}
