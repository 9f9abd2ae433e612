//! One line of a run's log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::details::{DecisionDetails, Details, StartDetails, Terms};
use crate::call::CallEvent;
use crate::error::Error;
use crate::model::{Message, Usage};
use crate::policy::Spend;
use crate::run::machine::{Entry, ReplyKind};

/// One line of a run's log: an entry for the state machine, and what goes with it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Record {
    /// What happened.
    pub entry: Entry,
    /// When.
    pub at: Timestamp,
    /// How much of its deadline the run had used, in milliseconds. Time spent suspended or dead does not count.
    pub elapsed_ms: u64,
    /// What the state machine does not need to see.
    pub body: Body,
}

/// The messages, usage and error that go with an entry. None of them holds a secret.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Body {
    /// The run's input, the model's reply or a tool's result. Each message is in the log once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Message>,
    /// What a model call or a sub-agent used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// What that usage counts against a budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spend: Option<Spend>,
    /// The retries, waits and failovers of a model call.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<TimedEvent>,
    /// Why a run, a reply or a tool failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// What only this kind of entry has.
    #[serde(flatten)]
    pub details: Details,
}

/// A [`CallEvent`] and its time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimedEvent {
    /// When it happened.
    pub at: Timestamp,
    /// What happened.
    pub event: CallEvent,
}

impl Record {
    /// A record with an empty body.
    pub fn new(entry: Entry, at: Timestamp, elapsed_ms: u64) -> Self {
        Self { entry, at, elapsed_ms, body: Body::default() }
    }

    pub(crate) fn with_details(mut self, details: Details) -> Self {
        self.body.details = details;
        self
    }

    /// Records of store format 1 do not mark the message that follows an answer which was sent back.
    pub(super) fn mark_repair_request(&mut self) {
        if self.entry == Entry::Replied(ReplyKind::Misfit)
            && let Some(request) = self.body.messages.last_mut().filter(|last| !last.asks_for_repair())
        {
            *request = request.clone().asking_for_repair();
        }
    }

    /// What the run began with, if this is its first record.
    pub fn start(&self) -> Option<&StartDetails> {
        if let Details::Start(start) = &self.body.details { Some(start) } else { None }
    }

    /// The terms that the run goes on under, if this record starts or resumes it.
    pub fn terms(&self) -> Option<&Terms> {
        match &self.body.details {
            Details::Start(start) => Some(&start.terms),
            Details::Resume(terms) => Some(terms),
            _ => None,
        }
    }

    /// A person's decision, if this record is one.
    pub fn decision(&self) -> Option<&DecisionDetails> {
        if let Details::Decision(decision) = &self.body.details { Some(decision) } else { None }
    }

    /// Whether this is the start of a run with `input`, whatever secrets were removed from it.
    #[cfg(feature = "web")]
    pub(crate) fn began_with(&self, input: &crate::run::input::Input) -> bool {
        self.start().is_some_and(|start| start.input_digest == input.digest(&start.context))
    }
}
