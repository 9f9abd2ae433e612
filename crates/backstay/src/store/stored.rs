//! What a stored run's journal says.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::summary::RunSummary;
use crate::error::{Error, Result};
use crate::model::{EffectiveBound, Message, ToolCall};
use crate::run::{AgentRun, Decision, Entry, Outcome, PendingCall, Record, RunLog};

/// A stored run, read whole. For a turn of a conversation, only that turn.
#[derive(Clone, Debug)]
pub struct StoredRun {
    /// Its line in a list.
    pub summary: RunSummary,
    pub(crate) log: RunLog,
}

/// What a person decided on a call.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StoredDecision {
    /// When.
    pub at: Timestamp,
    /// Who.
    pub by: String,
    /// The call, as the model made it.
    pub call: ToolCall,
    /// What.
    pub decision: Decision,
}

impl StoredRun {
    /// The answer, the suspended run, or the error with the run so far. `None` while the run has more to do.
    pub fn outcome(&self) -> Option<Result<Outcome>> {
        let mut outcome = self.log.outcome(&self.summary.run_id);
        if let Some(Ok(Outcome::Suspended(run))) = &mut outcome {
            run.is_kept = true;
        }
        outcome
    }

    /// The answer, if the run has succeeded.
    pub fn answer(&self) -> Option<AgentRun> {
        self.outcome()?.and_then(Outcome::finished).ok()
    }

    /// The whole error, if the run has failed or was cancelled.
    pub fn error(&self) -> Option<&Error> {
        self.summary.error.as_ref().map(|brief| self.log.error().unwrap_or(brief))
    }

    /// The calls that wait for a decision.
    pub fn pending(&self) -> Vec<PendingCall> {
        self.log.pending()
    }

    /// The input, replies and results in the order of their commits. A call may have no result yet, or one for each try.
    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        self.log.records().iter().flat_map(|record| &record.body.messages)
    }

    /// The decisions that were made, oldest first.
    pub fn decisions(&self) -> Vec<StoredDecision> {
        let mut calls = Vec::new();
        let decisions = self.log.records().iter().filter_map(|record: &Record| {
            if let Entry::Replied(_) = record.entry {
                calls = record.body.messages.iter().flat_map(Message::tool_calls).collect();
            }
            let Entry::Decided(position, _) = record.entry else { return None };
            let call = calls.get(position).copied()?.clone();
            let decided = record.decision()?;
            Some(StoredDecision { at: record.at, by: decided.by.clone(), call, decision: decided.decision.clone() })
        });
        decisions.collect()
    }

    /// The run's [context](crate::agent::Run::context).
    pub fn context(&self) -> &Value {
        self.log.context()
    }

    /// The bound on the whole run, as it was set when the run began or was last reopened.
    pub fn total_bound(&self) -> Option<EffectiveBound> {
        self.log.total_bound()
    }

    /// How much of that bound has been used.
    pub fn elapsed(&self) -> Duration {
        self.log.elapsed()
    }
}
