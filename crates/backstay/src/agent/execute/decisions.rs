//! Secrets that a person typed into a decision.
//!
//! Whoever records a decision may not know the run's secrets. The driver that continues the run does, so it takes them
//! out of the log, and fills them in again only for the tool.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::Executor;
use super::tool_result::Slot;
use crate::run::{Decision, DecisionDetails, Details, OpenCall, Record, RunLog};
use crate::secret::Sealed;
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

    /// The arguments that a call runs with, a person's edit as they wrote it.
    pub(super) fn arguments_as_written<'a>(&self, open: &'a OpenCall) -> Result<Cow<'a, Value>, ToolError> {
        match open.edit.as_ref().and_then(|edit| edit.sealed.as_deref()).map(|sealed| self.opened(sealed)) {
            None => Ok(Cow::Borrowed(&open.call.arguments)),
            Some(Some(Decision::Edit { arguments })) => Ok(Cow::Owned(arguments)),
            Some(_) => Err(ToolError::failed("not run: a person's edit held a key, or a secret that has changed")),
        }
    }

    /// The record of a call whose result a person supplied. `shown` is that result as the log has it.
    pub(super) fn supplied(&self, mut slot: Slot, open: &OpenCall, shown: &Value) -> Record {
        let result =
            match open.decided.as_ref().and_then(|decided| decided.sealed.as_deref()).map(|sealed| self.opened(sealed))
            {
                None => shown.clone(),
                Some(Some(Decision::Supply { result })) => result,
                Some(_) => {
                    (slot.result.redacted, slot.feeds_another) = (true, false);
                    shown.clone()
                }
            };
        self.finished(slot, Ok(Output::Value(result)))
    }

    fn opened(&self, sealed: &Sealed) -> Option<Decision> {
        serde_json::from_value(sealed.open(&self.0.secrets)?).ok()
    }

    /// `record` without the secrets in its decision, if that held any.
    pub fn sealed(&self, record: &Record) -> Option<Record> {
        let written = record.decision().filter(|decided| decided.sealed.is_none())?;
        let (secrets, mut clean) = (&self.0.secrets, written.decision.clone());
        let held_a_secret = match &mut clean {
            Decision::Edit { arguments } => secrets.in_model_text.redact_json(arguments),
            Decision::Supply { result } => secrets.everywhere.redact_json(result),
            Decision::Deny { reason } => secrets.everywhere.redact_string(reason),
            Decision::Approve | Decision::Rerun => false,
        };
        held_a_secret.then(|| {
            let whole = serde_json::to_value(&written.decision)
                .ok()
                .and_then(|written| Sealed::new(&written, &secrets.everywhere));
            let sealed = Some(Arc::new(whole.unwrap_or_else(Sealed::lost)));
            let decided = DecisionDetails { decision: clean, by: written.by.clone(), sealed };
            record.clone().with_details(Details::Decision(Box::new(decided)))
        })
    }
}
