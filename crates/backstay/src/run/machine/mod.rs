//! The run as a state machine: entries in, the next action out.

mod action;
mod call_state;
mod entry;
mod repeats;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Digest;
use crate::run::WaitReason;
pub use action::{Action, Failure, RunStatus, SkipReason};
use call_state::{Call, State};
pub use entry::{CallOutcome, Entry, Gate, Limits, PlannedCall, ReplyKind, ToolFacts, Verdict};
use repeats::Repeats;

/// Decides what a run does next. It has no clock, socket, task or user code, and its size does not grow with the
/// transcript.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    limits: Limits,
    steps: u32,
    /// The calls of the latest reply. They stay open to a resume until the model has replied to their results.
    calls: Vec<Call>,
    /// Calls that must not be repeated, from before the latest reply.
    unknown: BTreeSet<Digest>,
    /// The same for the latest reply. A resume clears it, as it asks a person about each.
    newly_unknown: BTreeSet<Digest>,
    repeats: Repeats,
    malformed_in_a_row: u32,
    misfits: u32,
    ending: Option<Ending>,
    suspended_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Ending {
    Succeeded,
    Failed,
}

impl Machine {
    /// Takes the next entry of the log. One that names no call of the latest reply changes nothing.
    pub fn apply(&mut self, entry: &Entry) {
        match entry {
            Entry::Started { limits, unknown } => {
                *self = Self { limits: *limits, unknown: unknown.iter().copied().collect(), ..Self::default() };
            }
            Entry::Replied(turn) => self.replied(turn),
            Entry::Trimmed(_) => {}
            Entry::ToolStarted(call) => self.set_state(*call, State::Running),
            Entry::ToolFinished(call, outcome) => self.set_state(*call, State::Done(*outcome)),
            Entry::Suspended(until) => self.suspended_until = Some(*until),
            Entry::Decided(call, verdict) => self.decided(*call, *verdict),
            Entry::Resumed { limits, tools, reopened } => self.resumed(*limits, tools, *reopened),
            Entry::Stopped => self.end(Ending::Succeeded),
            Entry::Failed => self.end(Ending::Failed),
        }
    }

    /// What to do now. It stays the same until the next entry.
    pub fn next(&self) -> Action {
        match self.status() {
            RunStatus::Running if self.ending.is_some() => return Action::CancelTools,
            RunStatus::Running => {}
            rest => return Action::Rest(rest),
        }
        if let Some(failure) = self.failure() {
            return Action::Fail(failure);
        }
        let running = self.running().count();
        let has_slot = running < self.limits.max_concurrent_tools;
        match self.calls.iter().enumerate().find_map(|(position, call)| self.action_for(position, call, has_slot)) {
            Some(action) => action,
            None if running > 0 => Action::AwaitTools,
            None if self.is_step_answered() => Action::CallModel,
            None => Action::Suspend,
        }
    }

    /// Where the run stands.
    pub fn status(&self) -> RunStatus {
        match self.ending {
            Some(Ending::Succeeded) => RunStatus::Succeeded,
            Some(Ending::Failed) if self.running().next().is_none() => RunStatus::Failed,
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
        self.suspended_until.filter(|_| self.ending.is_none())
    }

    /// The calls that have started and not finished.
    pub fn running(&self) -> impl Iterator<Item = usize> {
        self.positions(|call| call.state == State::Running)
    }

    /// The calls that wait for an upstream, and so are subject to `dependency_wait_timeout`.
    pub fn blocked(&self) -> Vec<usize> {
        // A wait that only a person can end is not timed, however many calls lie between.
        let mut on_a_person: BTreeSet<usize> = self.undecided().map(|(position, _)| position).collect();
        let mut blocked: Vec<usize> = self.positions(|c| c.state == State::Pending && self.is_blocked(c)).collect();
        loop {
            let before = blocked.len();
            blocked.retain(|&position| {
                let mut open = self.calls.get(position).into_iter().flat_map(|call| self.upstreams(call));
                let timed = open.any(|(upstream, state)| state.is_open() && !on_a_person.contains(&upstream));
                timed || !on_a_person.insert(position)
            });
            if blocked.len() == before {
                return blocked;
            }
        }
    }

    /// The calls that need a person's decision.
    pub fn undecided(&self) -> impl Iterator<Item = (usize, WaitReason)> {
        self.calls.iter().enumerate().filter_map(|(position, call)| match call.state {
            State::Held(reason) => Some((position, reason)),
            State::Pending if call.plan.gate == Gate::Approval && !self.is_blocked(call) => {
                Some((position, WaitReason::Approval))
            }
            _ => None,
        })
    }

    /// Whether a call may be made twice, going by its tool when it was planned or last resumed.
    pub fn is_idempotent(&self, call: usize) -> bool {
        self.calls.get(call).is_some_and(Call::is_idempotent)
    }

    pub(crate) fn limits(&self) -> Limits {
        self.limits
    }

    pub(crate) fn is_offered(&self, call: usize) -> bool {
        self.calls.get(call).is_some_and(|call| call.plan.tool.is_some())
    }

    pub(crate) fn is_done(&self, call: usize) -> bool {
        self.calls.get(call).is_some_and(|call| !call.state.is_open())
    }

    /// Whether the call may have had an effect that no result tells of.
    pub(crate) fn has_unknown_outcome(&self, call: usize) -> bool {
        self.calls.get(call).is_some_and(Call::has_unknown_outcome)
    }

    /// Whether one more failure of this call is the last that the run tolerates.
    pub(crate) fn is_last_try(&self, call: usize) -> bool {
        self.calls.get(call).is_some_and(|call| self.repeats.is_last_try(call))
    }

    pub(crate) fn is_repairing(&self) -> bool {
        self.misfits > 0
    }

    fn failure(&self) -> Option<Failure> {
        let failed = |call: &Call| matches!(call.state, State::Done(CallOutcome::Failed | CallOutcome::Unknown));
        if self.limits.fail_fast
            && let Some(call) = self.positions(failed).next()
        {
            return Some(Failure::Tool(call));
        }
        if self.malformed_in_a_row > self.limits.max_retries || self.misfits > self.limits.max_repairs {
            return Some(Failure::BadReply);
        }
        if let Some(call) = self.repeats.one_too_many(&self.calls) {
            return Some(Failure::Repeated(call));
        }
        // The tools of the last step do not run: no model would read their results.
        (self.steps >= self.limits.max_steps).then_some(Failure::MaxSteps)
    }

    fn action_for(&self, position: usize, call: &Call, has_slot: bool) -> Option<Action> {
        let answer = |why| Some(Action::Answer(position, why));
        match call.state {
            State::Settled => return answer(SkipReason::Decided),
            State::Pending => {}
            _ => return None,
        }
        if call.plan.gate == Gate::Rejected {
            return answer(SkipReason::Rejected);
        }
        let is_unknown = |digest| self.unknown.contains(&digest) || self.newly_unknown.contains(&digest);
        if !call.is_idempotent() && !call.insisted && is_unknown(call.edited.unwrap_or(call.plan.digest)) {
            return answer(SkipReason::WouldRepeat);
        }
        let has_failed = |state| matches!(state, State::Done(outcome) if outcome != CallOutcome::Succeeded);
        if let Some((upstream, _)) = self.upstreams(call).find(|&(_, state)| has_failed(state)) {
            return answer(SkipReason::UpstreamFailed(upstream));
        }
        let is_ready = call.plan.gate == Gate::Open && !self.is_blocked(call);
        (is_ready && has_slot).then_some(Action::StartTool(position))
    }

    fn replied(&mut self, turn: &ReplyKind) {
        if *turn == ReplyKind::Malformed {
            self.malformed_in_a_row = self.malformed_in_a_row.saturating_add(1);
            return;
        }
        self.malformed_in_a_row = 0;
        self.steps = self.steps.saturating_add(1);
        self.unknown.append(&mut self.newly_unknown);
        self.repeats.count(&std::mem::take(&mut self.calls));
        match turn {
            ReplyKind::Answer => self.end(Ending::Succeeded),
            ReplyKind::Misfit => self.misfits = self.misfits.saturating_add(1),
            ReplyKind::Paused | ReplyKind::Malformed => {}
            ReplyKind::Calls(plans) => self.calls = plans.iter().cloned().map(Call::new).collect(),
        }
    }

    fn decided(&mut self, position: usize, verdict: Verdict) {
        let Some((_, reason)) = self.undecided().find(|&(waiting, _)| waiting == position) else { return };
        let Some(call) = self.calls.get_mut(position) else { return };
        match verdict {
            Verdict::Run | Verdict::RunEdited(_) => {
                call.state = State::Pending;
                call.plan.gate = Gate::Open;
                call.insisted = reason != WaitReason::Approval;
                if let Verdict::RunEdited(digest) = verdict {
                    call.edited = Some(digest);
                }
            }
            Verdict::Deny | Verdict::Supply => {
                call.state = State::Settled;
                // The person did not say to run it again, so the model may not either.
                if verdict == Verdict::Deny && reason == WaitReason::UnknownOutcome {
                    self.unknown.extend(call.digests());
                }
            }
        }
    }

    fn resumed(&mut self, limits: Limits, tools: &[Option<ToolFacts>], reopened: bool) {
        self.limits = limits;
        self.suspended_until = None;
        if self.ending == Some(Ending::Failed) && !reopened {
            // The driver died while it was ending the run. Only that is left to finish.
            for position in self.running().collect::<Vec<_>>() {
                self.set_state(position, State::Done(CallOutcome::Unknown));
            }
            return;
        }
        if reopened {
            self.ending = self.ending.filter(|&ending| ending != Ending::Failed);
            self.malformed_in_a_row = 0;
            self.repeats = Repeats::default();
            self.misfits = self.misfits.min(limits.max_repairs);
        }
        self.newly_unknown.clear();
        for (position, call) in self.calls.iter_mut().enumerate() {
            call.resume(tools.get(position).copied().flatten(), reopened);
        }
    }

    fn end(&mut self, ending: Ending) {
        self.ending.get_or_insert(ending);
    }

    fn set_state(&mut self, position: usize, state: State) {
        let Some(call) = self.calls.get_mut(position) else { return };
        call.state = state;
        call.insisted = false;
        if state == State::Done(CallOutcome::Unknown) && !call.is_idempotent() {
            self.newly_unknown.extend(call.digests());
        }
    }

    fn is_step_answered(&self) -> bool {
        self.calls.iter().all(|call| !call.state.is_open())
    }

    fn is_blocked(&self, call: &Call) -> bool {
        self.upstreams(call).any(|(_, state)| state.is_open())
    }

    fn upstreams(&self, call: &Call) -> impl Iterator<Item = (usize, State)> {
        call.plan.after.iter().filter_map(|&position| Some((position, self.calls.get(position)?.state)))
    }

    fn positions(&self, is_wanted: impl Fn(&Call) -> bool) -> impl Iterator<Item = usize> {
        self.calls.iter().enumerate().filter(move |(_, call)| is_wanted(call)).map(|(position, _)| position)
    }
}
