//! Reads a serialised record. Its body is one flat object, and its entry says which [`Details`] the fields make up.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::details::{ApprovalRequest, DecisionDetails, Details, StartDetails, Terms};
use super::record::{Body, Record, TimedEvent};
use crate::error::Error;
use crate::model::{Digest, EffectiveBound, Message, Usage};
use crate::policy::{Budget, Spend};
use crate::run::decision::Decision;
use crate::run::machine::Entry;
use crate::secret::Sealed;

#[derive(Deserialize)]
struct FlatRecord {
    entry: Entry,
    at: Timestamp,
    elapsed_ms: u64,
    body: FlatBody,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FlatBody {
    messages: Vec<Message>,
    usage: Option<Usage>,
    spend: Option<Spend>,
    events: Vec<TimedEvent>,
    error: Option<Error>,
    #[serde(deserialize_with = "some_even_if_null")]
    value: Option<Arc<Value>>,
    whole: Option<Arc<Sealed>>,
    budget: Option<Budget>,
    bound: Option<EffectiveBound>,
    output_schema: Option<Value>,
    variant: Option<Arc<Value>>,
    input_digest: Option<Digest>,
    request: Option<Arc<ApprovalRequest>>,
    decision: Option<Decision>,
    decided_by: Option<String>,
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let FlatRecord { entry, at, elapsed_ms, body } = FlatRecord::deserialize(deserializer)?;
        let body = body.of(&entry);
        Ok(Self { entry, at, elapsed_ms, body })
    }
}

impl FlatBody {
    fn of(self, entry: &Entry) -> Body {
        let terms = Terms { total: self.bound, budget: self.budget, variant: self.variant };
        let details = match entry {
            Entry::Started { .. } => Some(Details::Start(Box::new(StartDetails {
                context: self.value.unwrap_or_default(),
                input_digest: self.input_digest,
                output_schema: self.output_schema,
                terms,
            }))),
            Entry::Resumed { .. } => Some(Details::Resume(Box::new(terms))),
            Entry::Replied(_) => self.value.map(|object| Details::Answer { object }),
            Entry::ApprovalChecked { .. } => self.request.map(|request| Details::Approval { request }),
            Entry::ToolFinished(..) => self.whole.map(|whole| Details::ToolResult { whole }),
            Entry::Suspended(_) => self.bound.map(|bound| Details::Wait { bound }),
            Entry::Decided(..) => self.decision.map(|decision| {
                let by = self.decided_by.unwrap_or_default();
                Details::Decision(Box::new(DecisionDetails { decision, by, sealed: self.whole }))
            }),
            _ => None,
        };
        Body {
            messages: self.messages,
            usage: self.usage,
            spend: self.spend,
            events: self.events,
            error: self.error,
            details: details.unwrap_or_default(),
        }
    }
}

/// A validated answer can be `null`, which is not the same as no answer.
fn some_even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Arc<Value>>, D::Error> {
    Arc::deserialize(deserializer).map(Some)
}
