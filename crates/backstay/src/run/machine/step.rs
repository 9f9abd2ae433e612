//! The tool calls of the latest reply: which may start, which wait, and for whom.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::action::{Action, SkipReason};
use super::call_state::{Call, State};
use super::entry::{CallOutcome, Gate, Limits};
use crate::model::Digest;
use crate::run::decision::WaitReason;

/// A call's position is its place in the reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Step {
    pub(super) calls: Vec<Call>,
}

impl Step {
    /// The first thing to do about a call, if anything can be done now. `is_unknown` says whether a call with a
    /// digest has had an unknown outcome.
    pub(super) fn next(&self, limits: Limits, is_unknown: impl Fn(Digest) -> bool) -> Option<Action> {
        let has_slot = self.running().count() < limits.max_concurrent_tools;
        let pauses_effects = self.pauses_effects(limits);
        self.calls.iter().enumerate().find_map(|(position, call)| {
            if let Some(reason) = self.reason_to_skip(call, &is_unknown) {
                return Some(Action::Answer(position, reason));
            }
            if call.state != State::Pending || self.is_blocked(call) || (pauses_effects && !call.is_idempotent()) {
                return None;
            }
            match call.plan.gate {
                Gate::Unchecked => Some(Action::CheckApproval(position)),
                Gate::Open if has_slot => Some(Action::StartTool(position)),
                _ => None,
            }
        })
    }

    /// The calls that have started and not finished.
    pub(super) fn running(&self) -> impl Iterator<Item = usize> {
        self.positions(|call| call.state == State::Running)
    }

    /// The calls that need a person's decision.
    pub(super) fn undecided(&self) -> impl Iterator<Item = (usize, WaitReason)> {
        self.calls.iter().enumerate().filter_map(|(position, call)| match call.state {
            State::Held(reason) => Some((position, reason)),
            State::Pending if call.plan.gate == Gate::Approval && !self.is_blocked(call) => {
                Some((position, WaitReason::Approval))
            }
            _ => None,
        })
    }

    /// The calls that wait for an upstream call which can finish without a person.
    pub(super) fn blocked(&self, limits: Limits) -> Vec<usize> {
        let mut blocked: Vec<usize> =
            self.positions(|call| call.state == State::Pending && self.is_blocked(call)).collect();
        if blocked.is_empty() {
            return blocked;
        }
        let mut needs_person: BTreeSet<usize> = self.undecided().map(|(position, _)| position).collect();
        if self.pauses_effects(limits) {
            needs_person.extend(self.positions(|call| call.state == State::Pending && !call.is_idempotent()));
        }
        // A call whose open upstreams all need a person needs one too. That spreads along chains of any length.
        loop {
            let before = blocked.len();
            blocked.retain(|&position| {
                let mut upstreams = self.calls.get(position).into_iter().flat_map(|call| self.upstreams(call));
                let is_timed = upstreams.any(|(upstream, state)| state.is_open() && !needs_person.contains(&upstream));
                if !is_timed {
                    needs_person.insert(position);
                }
                is_timed
            });
            if blocked.len() == before {
                break;
            }
        }
        // A duplicate waits for as long as the first of its kind may run.
        blocked.retain(|&position| !self.calls.get(position).is_some_and(Call::is_duplicate));
        blocked
    }

    pub(super) fn is_answered(&self) -> bool {
        self.calls.iter().all(|call| !call.state.is_open())
    }

    pub(super) fn positions(&self, is_wanted: impl Fn(&Call) -> bool) -> impl Iterator<Item = usize> {
        self.calls.iter().enumerate().filter(move |(_, call)| is_wanted(call)).map(|(position, _)| position)
    }

    fn reason_to_skip(&self, call: &Call, is_unknown: impl Fn(Digest) -> bool) -> Option<SkipReason> {
        match (call.state, call.plan.gate) {
            (State::Decided, _) => Some(SkipReason::Decided),
            (State::Lost, _) => Some(SkipReason::Lost),
            (State::Pending, Gate::Rejected) => Some(SkipReason::Rejected),
            (State::Pending, Gate::Duplicate(first)) => {
                (!self.is_blocked(call)).then_some(SkipReason::Duplicate(first))
            }
            (State::Pending, _)
                if call.could_repeat_effect() && is_unknown(call.edited.unwrap_or(call.plan.digest)) =>
            {
                Some(SkipReason::WouldRepeat)
            }
            (State::Pending, _) => {
                let has_failed = |state| matches!(state, State::Done(outcome) if outcome != CallOutcome::Succeeded);
                let failed = self.upstreams(call).find(|&(_, state)| has_failed(state));
                failed.map(|(upstream, _)| SkipReason::UpstreamFailed(upstream))
            }
            _ => None,
        }
    }

    /// While a call of unknown outcome waits for a person, no other side effect starts: it could be the same one.
    fn pauses_effects(&self, limits: Limits) -> bool {
        limits.revision > 0 && self.calls.iter().any(|call| call.state == State::Held(WaitReason::UnknownOutcome))
    }

    fn is_blocked(&self, call: &Call) -> bool {
        self.upstreams(call).any(|(_, state)| state.is_open())
    }

    fn upstreams(&self, call: &Call) -> impl Iterator<Item = (usize, State)> {
        call.plan.after.iter().filter_map(|&position| Some((position, self.calls.get(position)?.state)))
    }
}
