//! What follows a call of unknown outcome: the run waits for a person, or the call's tool is closed.

use super::executor::Executor;
use crate::error::{Error, ErrorCode};
use crate::model::{ToolCall, ToolResult};
use crate::run::{
    Decision, DecisionDetails, Details, Entry, OpenCall, Record, RunLog, UnknownCall, Verdict, WaitReason,
};
use crate::tool::{LinkedTool, ToolError, UnknownRules};

impl Executor {
    /// The rules for a call of `tool`. The tool's choice goes over its agent's.
    pub(super) fn unknown_rules(&self, tool: Option<&LinkedTool>) -> UnknownRules {
        let run = &self.0.unknown_rules;
        let chosen = tool.and_then(LinkedTool::on_unknown_outcome).or(run.chosen);
        UnknownRules { chosen, rerun_by: None, ..run.clone() }
    }

    /// Closes the tools whose effect `result` leaves unknown.
    pub(super) fn close_tools(&self, result: &ToolResult) {
        let closed = &self.0.unknown_rules.closed;
        closed.close(result.unknown_inside.iter().map(|call| call.name.as_str()));
        match self.tool(&result.name) {
            Some(tool) => closed.close(tool.effects()),
            // A sub-agent may have the tool that this agent lacks.
            None => closed.close([result.name.as_str()]),
        }
    }

    /// Fails if the call's tool is closed and no person has said to run the call.
    pub(super) fn check_not_closed(&self, log: &RunLog, open: &OpenCall, tool: &LinkedTool) -> Result<(), ToolError> {
        // This also runs for idempotent tools, as a sub-agent that is about to start needs the set to be whole.
        log.unknown_calls().for_each(|unknown| self.close_tools(&unknown.result));
        let is_closed = !tool.is_idempotent() && self.0.unknown_rules.closed.contains(tool.name());
        if is_closed && !open.is_allowed_by_person { Err(closed(tool.name())) } else { Ok(()) }
    }

    /// The record that ends a sub-agent's run where any other would wait. Only the outermost run waits for a person.
    pub(super) fn fail_for_outer_run(&self, log: &RunLog) -> Record {
        let describe = |(position, reason)| {
            let open: &OpenCall = log.open_calls().get(position)?;
            let problem = match (reason, &open.error) {
                (WaitReason::UnknownOutcome, Some(error)) => &error.message,
                (WaitReason::UnknownOutcome, None) => "the process that ran it was lost",
                _ => "the tool has changed since the model made the call",
            };
            Some(format!("tool `{}`: {problem}", open.call.name))
        };
        let calls: Vec<String> = log.machine().undecided().filter_map(describe).collect();
        self.failed(log, Error::new(ErrorCode::ToolExecutionFailed, calls.join("; ")))
    }

    /// The decisions that a person made on a sub-agent's calls, by saying to run the outer call again.
    pub(super) fn inherited_decisions(&self, log: &RunLog, resumed: &Record) -> Vec<Record> {
        let Some(by) = &self.0.unknown_rules.rerun_by else { return Vec::new() };
        let mut machine = log.machine().clone();
        machine.apply(&resumed.entry);
        let rerun = |(position, _)| {
            let decided = DecisionDetails { decision: Decision::Rerun, by: by.clone(), sealed: None };
            self.record(Entry::Decided(position, Verdict::Run)).with_details(Details::Decision(Box::new(decided)))
        };
        machine.undecided().filter(|&(_, reason)| reason != WaitReason::Approval).map(rerun).collect()
    }
}

/// The calls in a sub-agent's log, at any depth, that may have had an effect which nobody can confirm.
pub(in crate::agent) fn unknown_calls(log: &RunLog, has_effects: impl Fn(&str) -> bool) -> Vec<ToolCall> {
    let mut calls = Vec::new();
    for unknown in log.unknown_calls() {
        let UnknownCall { call, result } = unknown.into_owned();
        if has_effects(&call.name) {
            calls.push(call);
        }
        calls.extend(result.unknown_inside);
    }
    calls
}

pub(super) fn closed(tool: &str) -> ToolError {
    ToolError::failed(format!(
        "not run: an earlier call has an unknown outcome, and `{tool}` could repeat its effect, whatever the \
         arguments. Find out another way whether that call worked, or tell the user"
    ))
}
