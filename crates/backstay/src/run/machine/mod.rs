//! The run as a state machine: entries in, the next action out.
//!
//! Temporal keeps a serialised [`Machine`] and its entries in a workflow's history. So their serialised names stay, and
//! a new rule takes effect only through a new entry or a higher [`Limits::revision`].

mod action;
mod call_state;
mod entry;
mod repeats;
mod step;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Digest;
use crate::run::decision::WaitReason;
pub use action::{Action, Failure, RunStatus, SkipReason};
use call_state::{Call, State};
pub use entry::{CallOutcome, Entry, Gate, Limits, PlannedCall, ReplyKind, ToolFacts, Verdict};
use repeats::Repeats;
use step::Step;

/// Decides what a run does next. It has no clock, socket, task or user code, and its size does not grow with the
/// transcript.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    limits: Limits,
    steps: u32,
    /// The calls of the latest reply. A resume can open them again until the model has replied to their results.
    #[serde(rename = "calls")]
    step: Step,
    /// The calls of earlier replies whose outcome is unknown. An identical call does not run.
    unknown: BTreeSet<Digest>,
    /// The same for the latest reply. A resume clears it, because it decides anew on each of that reply's calls.
    newly_unknown: BTreeSet<Digest>,
    repeats: Repeats,
    malformed_in_a_row: u32,
    /// How many answers did not fit the output schema.
    misfits: u32,
    /// `Succeeded` or `Failed`, once that is settled. A failed run may still have tools to cancel.
    #[serde(rename = "ending")]
    result: Option<RunResult>,
    suspended_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum RunResult {
    Succeeded,
    Failed,
}

impl Machine {
    /// Takes the next entry of the log. An entry for a call that the latest reply lacks changes nothing.
    pub fn apply(&mut self, entry: &Entry) {
        match entry {
            Entry::Started { limits, unknown } => {
                *self = Self { limits: *limits, unknown: unknown.iter().copied().collect(), ..Self::default() };
            }
            Entry::Replied(reply) => self.replied(reply),
            Entry::Trimmed(_) | Entry::EditRefused(_) => {}
            Entry::ApprovalChecked { call, needed } => {
                self.change(*call, |call| call.plan.gate = if *needed { Gate::Approval } else { Gate::Open });
            }
            Entry::ToolStarted(call) => self.change(*call, Call::start),
            Entry::ToolFinished(call, outcome) => self.finished(*call, *outcome),
            Entry::Suspended(until) => self.suspended_until = Some(*until),
            Entry::Decided(call, verdict) => self.decided(*call, *verdict),
            Entry::Resumed { limits, tools, reopened } => self.resumed(*limits, tools, *reopened),
            Entry::Stopped => self.end(RunResult::Succeeded),
            Entry::Failed => self.end(RunResult::Failed),
        }
    }

    /// What to do now. It stays the same until the next entry.
    pub fn next(&self) -> Action {
        match self.status() {
            RunStatus::Running if self.result.is_some() => return Action::CancelTools,
            RunStatus::Running => {}
            rest => return Action::Rest(rest),
        }
        if let Some(failure) = self.failure() {
            return Action::Fail(failure);
        }
        let is_unknown = |digest| self.unknown.contains(&digest) || self.newly_unknown.contains(&digest);
        match self.step.next(self.limits, is_unknown) {
            Some(action) => action,
            None if self.running().next().is_some() => Action::AwaitTools,
            None if self.step.is_answered() => Action::CallModel,
            None => Action::Suspend,
        }
    }

    /// The run's status.
    pub fn status(&self) -> RunStatus {
        match self.result {
            Some(RunResult::Succeeded) => RunStatus::Succeeded,
            Some(RunResult::Failed) if self.running().next().is_none() => RunStatus::Failed,
            None if self.suspended_until.is_some() => RunStatus::Waiting,
            _ => RunStatus::Running,
        }
    }

    /// The model calls that have been completed.
    pub fn steps(&self) -> u32 {
        self.steps
    }

    /// Until when a suspended run waits.
    pub fn suspended_until(&self) -> Option<Timestamp> {
        self.suspended_until.filter(|_| self.result.is_none())
    }

    /// The calls that have started and not finished.
    pub fn running(&self) -> impl Iterator<Item = usize> {
        self.step.running()
    }

    /// The calls that `dependency_wait_timeout` applies to. A wait that only a person can end is not timed.
    pub fn blocked(&self) -> Vec<usize> {
        self.step.blocked(self.limits)
    }

    /// The calls that need a person's decision.
    pub fn undecided(&self) -> impl Iterator<Item = (usize, WaitReason)> {
        self.step.undecided()
    }

    /// Whether a call may be made twice, going by its tool when it was planned or last resumed.
    pub fn is_idempotent(&self, call: usize) -> bool {
        self.call(call).is_some_and(Call::is_idempotent)
    }

    pub(crate) fn limits(&self) -> Limits {
        self.limits
    }

    /// Whether the model was offered the call's tool.
    pub(crate) fn is_offered(&self, call: usize) -> bool {
        self.call(call).is_some_and(|call| call.plan.tool.is_some())
    }

    /// How the call ended, if it has its result.
    pub(crate) fn outcome(&self, call: usize) -> Option<CallOutcome> {
        if let State::Done(outcome) = self.call(call)?.state { Some(outcome) } else { None }
    }

    /// Whether the call may have had an effect that no result tells of. That is so while it runs, too.
    pub(crate) fn has_unknown_outcome(&self, call: usize) -> bool {
        self.call(call).is_some_and(Call::has_unknown_outcome)
    }

    /// Whether the call has an unknown outcome, and waits for a person's decision or for the model to be told.
    pub(crate) fn is_unresolved(&self, call: usize) -> bool {
        self.call(call).is_some_and(|call| matches!(call.state, State::Held(WaitReason::UnknownOutcome) | State::Lost))
    }

    /// Whether an earlier try of the call had an unknown outcome.
    pub(crate) fn had_unknown_try(&self, call: usize) -> bool {
        self.call(call).is_some_and(|call| call.was_unknown)
    }

    /// Whether a person has said to run the call again, and that try has yet to start.
    pub(crate) fn is_rerun(&self, call: usize) -> bool {
        self.call(call).is_some_and(|call| call.is_rerun)
    }

    /// Whether one more failure of this call is the last that the run tolerates.
    pub(crate) fn is_last_try(&self, call: usize) -> bool {
        self.call(call).is_some_and(|call| self.repeats.is_last_try(call))
    }

    pub(crate) fn is_repairing(&self) -> bool {
        self.misfits > 0
    }

    fn failure(&self) -> Option<Failure> {
        let failed = |call: &Call| matches!(call.state, State::Done(CallOutcome::Failed | CallOutcome::Unknown));
        if self.limits.fail_fast
            && let Some(call) = self.step.positions(|call| failed(call) && !call.is_duplicate()).next()
        {
            return Some(Failure::Tool(call));
        }
        if self.malformed_in_a_row > self.limits.max_retries || self.misfits > self.limits.max_repairs {
            return Some(Failure::BadReply);
        }
        if let Some(call) = self.repeats.one_too_many(&self.step.calls) {
            return Some(Failure::Repeated(call));
        }
        // The tools of the last step do not run: no model would read their results.
        (self.steps >= self.limits.max_steps).then_some(Failure::MaxSteps)
    }

    fn replied(&mut self, reply: &ReplyKind) {
        if *reply == ReplyKind::Malformed {
            self.malformed_in_a_row = self.malformed_in_a_row.saturating_add(1);
            return;
        }
        self.malformed_in_a_row = 0;
        self.steps = self.steps.saturating_add(1);
        self.unknown.append(&mut self.newly_unknown);
        self.repeats.count(&std::mem::take(&mut self.step.calls));
        match reply {
            ReplyKind::Answer => self.end(RunResult::Succeeded),
            ReplyKind::Misfit => self.misfits = self.misfits.saturating_add(1),
            ReplyKind::Paused | ReplyKind::Malformed => {}
            ReplyKind::Calls(plans) => self.step.calls = plans.iter().cloned().map(Call::new).collect(),
        }
    }

    fn finished(&mut self, position: usize, outcome: CallOutcome) {
        let Some(call) = self.step.calls.get_mut(position) else { return };
        call.finish(outcome);
        if outcome == CallOutcome::Unknown && !call.is_idempotent() {
            self.newly_unknown.extend(call.digests());
        }
    }

    fn decided(&mut self, position: usize, verdict: Verdict) {
        let Some((_, reason)) = self.undecided().find(|&(waiting, _)| waiting == position) else { return };
        let Some(call) = self.step.calls.get_mut(position) else { return };
        call.decide(verdict, reason);
        // The person did not say to run it again, so the model may not either.
        if verdict == Verdict::Deny && reason == WaitReason::UnknownOutcome {
            self.unknown.extend(call.digests());
        }
    }

    fn resumed(&mut self, limits: Limits, tools: &[Option<ToolFacts>], reopened: bool) {
        self.limits = limits;
        self.suspended_until = None;
        if self.result == Some(RunResult::Failed) && !reopened {
            // The driver died while it was cancelling the failed run's tools. Only their outcomes are left to enter.
            for position in self.running().collect::<Vec<_>>() {
                self.finished(position, CallOutcome::Unknown);
            }
            return;
        }
        if reopened {
            self.result = self.result.filter(|&result| result != RunResult::Failed);
            self.malformed_in_a_row = 0;
            self.repeats = Repeats::default();
            self.misfits = self.misfits.min(limits.max_repairs);
        }
        self.newly_unknown.clear();
        for (position, call) in self.step.calls.iter_mut().enumerate() {
            call.resume(tools.get(position).copied().flatten(), reopened);
        }
    }

    fn end(&mut self, result: RunResult) {
        self.result.get_or_insert(result);
    }

    fn call(&self, position: usize) -> Option<&Call> {
        self.step.calls.get(position)
    }

    fn change(&mut self, position: usize, change: impl FnOnce(&mut Call)) {
        if let Some(call) = self.step.calls.get_mut(position) {
            change(call);
        }
    }
}
