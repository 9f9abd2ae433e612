//! A stored run's journal, as events that a person can follow.

use jiff::Timestamp;
use serde::Serialize;

use super::stored::{StoredDecision, StoredRun};
use crate::call::CallEvent;
use crate::error::Error;
use crate::model::{Message, ToolCall, ToolResult};
use crate::run::{Decision, Entry, Record};

/// One thing that happened in a run, and when.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TimelineEntry {
    /// When it happened.
    pub at: Timestamp,
    /// What happened.
    #[serde(flatten)]
    pub event: TimelineEvent,
}

/// What happened at one point of a run's [timeline](StoredRun::timeline).
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum TimelineEvent {
    /// The model was given a message: the run's input, or a request to repair its answer.
    Input {
        /// The message.
        message: Message,
    },
    /// A model call was retried, waited or failed over.
    Call {
        /// What happened to the call.
        event: Box<CallEvent>,
    },
    /// The model replied.
    Reply {
        /// Its text and tool calls.
        message: Message,
    },
    /// A tool started.
    ToolStarted {
        /// The call, as the model made it.
        call: ToolCall,
    },
    /// A call ended, or was answered without running.
    ToolFinished {
        /// Its result.
        result: ToolResult,
    },
    /// The run began to wait for a person.
    Waiting {
        /// When the wait runs out.
        until: Timestamp,
    },
    /// A person decided on a call.
    Decided {
        /// Who decided.
        by: String,
        /// The call, as the model made it.
        call: ToolCall,
        /// The decision, with secrets redacted.
        decision: Decision,
    },
    /// A person's edit did not suit its tool, so the call waits again.
    EditRefused {
        /// What was wrong with it.
        error: Error,
    },
    /// A process took the run up again.
    Resumed,
    /// The run failed or was cancelled.
    Failed {
        /// Why.
        error: Error,
    },
}

impl StoredRun {
    /// All that the run has done, oldest first.
    pub fn timeline(&self) -> Vec<TimelineEntry> {
        let mut timeline = Vec::new();
        let mut latest_calls = Vec::new();
        for record in self.log.records() {
            if let Entry::Replied(_) = record.entry {
                latest_calls = record.body.messages.iter().flat_map(Message::tool_calls).collect();
            }
            for timed in &record.body.events {
                let event = TimelineEvent::Call { event: Box::new(timed.event.clone()) };
                timeline.push(TimelineEntry { at: timed.at, event });
            }
            let call = record.entry.call().and_then(|position| latest_calls.get(position).copied());
            let events = message_events(record).into_iter().chain(entry_event(record, call));
            timeline.extend(events.map(|event| TimelineEntry { at: record.at, event }));
        }
        timeline
    }

    /// The decisions that were made, oldest first.
    pub fn decisions(&self) -> Vec<StoredDecision> {
        let decided = |TimelineEntry { at, event }| match event {
            TimelineEvent::Decided { by, call, decision } => Some(StoredDecision { at, by, call, decision }),
            _ => None,
        };
        self.timeline().into_iter().filter_map(decided).collect()
    }
}

fn message_events(record: &Record) -> Vec<TimelineEvent> {
    let mut messages = record.body.messages.iter();
    let input = |message: &Message| TimelineEvent::Input { message: message.clone() };
    match record.entry {
        Entry::ToolFinished(..) => {
            let results = messages.flat_map(Message::tool_results);
            results.map(|result| TimelineEvent::ToolFinished { result: result.clone() }).collect()
        }
        Entry::Replied(_) => {
            let reply = messages.next().map(|message| TimelineEvent::Reply { message: message.clone() });
            reply.into_iter().chain(messages.map(input)).collect()
        }
        _ => messages.map(input).collect(),
    }
}

/// The event of a record that has no message. `call` is the call that the record is about.
fn entry_event(record: &Record, call: Option<&ToolCall>) -> Option<TimelineEvent> {
    Some(match record.entry {
        Entry::ToolStarted(_) => TimelineEvent::ToolStarted { call: call?.clone() },
        Entry::Suspended(until) => TimelineEvent::Waiting { until },
        Entry::Decided(..) => {
            let decided = record.decision()?;
            TimelineEvent::Decided { by: decided.by.clone(), call: call?.clone(), decision: decided.decision.clone() }
        }
        Entry::EditRefused(_) => TimelineEvent::EditRefused { error: record.body.error.clone()? },
        Entry::Resumed { .. } => TimelineEvent::Resumed,
        Entry::Failed => TimelineEvent::Failed { error: record.body.error.clone()? },
        _ => return None,
    })
}
