//! What a stored run's journal says.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::summary::RunSummary;
use crate::error::{Error, Result};
use crate::model::{EffectiveBound, Message, ToolCall};
use crate::run::{AgentRun, Decision, Outcome, PendingCall, RunLog};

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

    /// Whether [`Store::decide`](crate::Store::decide) would take this decision, as the run stood when it was read. Use it
    /// to check decisions on several calls before recording any.
    pub fn check_decision(&self, call_id: &str, decision: &Decision) -> Result<()> {
        self.log.decision(call_id, decision.clone(), "", Timestamp::now()).map(drop)
    }

    /// How the agent that last had the run [differs](crate::agent::AgentBuilder::variant) from the usual one of its name.
    pub fn variant(&self) -> Option<&Value> {
        self.log.variant()
    }

    /// The schema that this run must answer in, where that is not its agent's.
    pub fn output_schema(&self) -> Option<&Value> {
        self.log.start()?.output_schema.as_ref()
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
