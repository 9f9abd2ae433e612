//! What the state machine knows of one tool call.

use serde::{Deserialize, Serialize};

use super::entry::{CallOutcome, Gate, PlannedCall, ToolFacts, Verdict};
use crate::model::Digest;
use crate::run::decision::WaitReason;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) plan: PlannedCall,
    pub(super) state: State,
    /// The digest of the arguments that a person put in place of the model's.
    pub(super) edited: Option<Digest>,
    /// A person said to run it, though its outcome was unknown or its tool had changed.
    #[serde(rename = "insisted")]
    pub(super) is_rerun: bool,
    /// An earlier try of this call had an unknown outcome.
    #[serde(rename = "was_unanswered")]
    pub(super) was_unknown: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum State {
    Pending,
    /// It waits for a person's decision.
    Held(WaitReason),
    /// A person denied it or supplied its result, and that result has yet to be recorded.
    #[serde(rename = "Settled")]
    Decided,
    Running,
    /// It was running when its process died, and the model has yet to be told so.
    Lost,
    Done(CallOutcome),
}

impl State {
    pub(super) fn is_open(self) -> bool {
        !matches!(self, Self::Done(_))
    }
}

impl Call {
    pub(super) fn new(plan: PlannedCall) -> Self {
        Self { plan, state: State::Pending, edited: None, is_rerun: false, was_unknown: false }
    }

    pub(super) fn is_idempotent(&self) -> bool {
        self.plan.tool.is_some_and(|tool| tool.idempotent)
    }

    /// Whether starting it could repeat a side effect without a person's word.
    pub(super) fn could_repeat_effect(&self) -> bool {
        !self.is_idempotent() && !self.is_rerun
    }

    pub(super) fn is_duplicate(&self) -> bool {
        matches!(self.plan.gate, Gate::Duplicate(_))
    }

    /// Whether it may have had an effect that no result tells of.
    pub(super) fn has_unknown_outcome(&self) -> bool {
        match self.state {
            State::Running | State::Lost | State::Done(CallOutcome::Unknown) => true,
            State::Done(_) => false,
            State::Pending | State::Held(_) | State::Decided => self.was_unknown,
        }
    }

    /// The digests of the call as the model made it, and as a person edited it.
    pub(super) fn digests(&self) -> impl Iterator<Item = Digest> {
        std::iter::once(self.plan.digest).chain(self.edited)
    }

    pub(super) fn start(&mut self) {
        self.state = State::Running;
        self.is_rerun = false;
    }

    pub(super) fn finish(&mut self, outcome: CallOutcome) {
        self.is_rerun = false;
        self.was_unknown |= outcome == CallOutcome::Held;
        self.state = match outcome {
            CallOutcome::Held => State::Held(WaitReason::UnknownOutcome),
            _ => State::Done(outcome),
        };
    }

    pub(super) fn decide(&mut self, verdict: Verdict, reason: WaitReason) {
        if let Verdict::Deny | Verdict::Supply = verdict {
            self.state = State::Decided;
            return;
        }
        self.state = State::Pending;
        self.plan.gate = Gate::Open;
        self.is_rerun = reason != WaitReason::Approval;
        if let Verdict::RunEdited(digest) = verdict {
            self.edited = Some(digest);
        }
    }

    /// Decides what becomes of the call when a driver takes its run up again. `tool_now` is its tool as it is now.
    pub(super) fn resume(&mut self, tool_now: Option<ToolFacts>, reopened: bool) {
        let may_repeat = self.is_idempotent() && tool_now.is_some_and(|tool| tool.idempotent);
        let tells_model = tool_now.is_some_and(|tool| tool.tells_model);
        self.was_unknown |= self.has_unknown_outcome();
        self.state = match self.state {
            State::Running | State::Lost | State::Done(CallOutcome::Unknown) if may_repeat => State::Pending,
            State::Running | State::Lost if tells_model => State::Lost,
            told @ State::Done(CallOutcome::Unknown) if tells_model => told,
            State::Running | State::Lost | State::Done(CallOutcome::Unknown) => State::Held(WaitReason::UnknownOutcome),
            State::Done(CallOutcome::Failed) if reopened => State::Pending,
            other => other,
        };
        if self.state == State::Pending {
            self.follow_tool(tool_now);
        }
    }

    /// Holds the call for a person if its tool has changed since the model made the call.
    fn follow_tool(&mut self, tool_now: Option<ToolFacts>) {
        let Some(planned) = self.plan.tool.filter(|_| !self.is_duplicate()) else { return };
        match tool_now {
            Some(now) if self.is_rerun || now.schema == planned.schema => {
                self.plan.tool = Some(now);
                // Whoever recorded an edit may not have had the tool's code, so the edit is checked again here.
                if now.asks_approval && self.plan.gate == Gate::Open && !self.is_rerun && !self.was_unknown {
                    self.plan.gate = Gate::Unchecked;
                }
            }
            None if self.is_rerun => {}
            _ => self.state = State::Held(WaitReason::ToolChanged),
        }
    }
}
