//! Secrets that a person typed into a decision. The record keeps the decision without them, and sealed for the tool.

use std::sync::Arc;

use jiff::Timestamp;

use super::RunLog;
use super::details::{DecisionDetails, Details};
use super::record::Record;
use crate::error::Result;
use crate::run::decision::Decision;
use crate::secret::{Redactor, Sealed, Secrets};

impl Decision {
    /// Whether it holds anything that a person typed: a reason, a result or arguments.
    pub fn has_text(&self) -> bool {
        match self {
            Self::Edit { .. } | Self::Supply { .. } => true,
            Self::Deny { reason } => !reason.is_empty(),
            Self::Approve | Self::Rerun => false,
        }
    }

    /// The decision that was sealed. `None` if it held a provider's key, or a secret that has changed since.
    pub(crate) fn unsealed(sealed: &Sealed, secrets: &Secrets) -> Option<Self> {
        serde_json::from_value(sealed.open(secrets)?).ok()
    }

    /// Removes the secrets, and says whether there were any.
    fn redact(&mut self, redactor: &Redactor) -> bool {
        match self {
            Self::Edit { arguments: value } | Self::Supply { result: value } => redactor.redact_json(value),
            Self::Deny { reason } => redactor.redact_string(reason),
            Self::Approve | Self::Rerun => false,
        }
    }
}

impl DecisionDetails {
    /// The decision as the person wrote it, if it can be [unsealed](Decision::unsealed).
    pub(crate) fn as_written(&self, secrets: &Secrets) -> Option<Decision> {
        match &self.sealed {
            None => Some(self.decision.clone()),
            Some(sealed) => Decision::unsealed(sealed, secrets),
        }
    }
}

impl Record {
    /// This record without the secrets in its decision. `None` if it holds none.
    ///
    /// The process that decided may have known only some of the secrets, so a sealed decision may be sealed again.
    pub(crate) fn with_decision_sealed(&self, secrets: &Secrets) -> Option<Self> {
        let stored = self.decision()?;
        let mut decision = stored.decision.clone();
        if !decision.redact(&secrets.everywhere) {
            return None;
        }
        let written = stored.as_written(secrets).and_then(|written| serde_json::to_value(written).ok());
        let sealed = written.and_then(|written| Sealed::new(&written, &secrets.everywhere));
        let sealed = Some(Arc::new(sealed.unwrap_or_else(Sealed::lost)));
        let details = DecisionDetails { decision, by: stored.by.clone(), sealed };
        Some(self.clone().with_details(Details::Decision(Box::new(details))))
    }
}

impl RunLog {
    /// As [`decision`](Self::decision), with `redactor`'s secrets removed from the record or the error.
    pub fn redacted_decision(
        &self,
        id: &str,
        decision: Decision,
        by: &str,
        now: Timestamp,
        redactor: &Redactor,
    ) -> Result<Record> {
        let record = self.decision(id, decision, by, now).map_err(|error| error.redacted(redactor))?;
        let mut secrets = Secrets::default();
        secrets.add(redactor);
        Ok(record.with_decision_sealed(&secrets).unwrap_or(record))
    }
}
