//! What the state machine knows of one tool call.

use serde::{Deserialize, Serialize};

use super::{CallOutcome, PlannedCall, ToolFacts};
use crate::model::Digest;
use crate::run::WaitReason;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) plan: PlannedCall,
    pub(super) state: State,
    /// The digest of the arguments that a person put in place of the model's.
    pub(super) edited: Option<Digest>,
    /// A person has asked for it, whatever became of its tool or of an identical call.
    pub(super) insisted: bool,
    /// It gave no answer before a resume opened it again.
    was_unanswered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum State {
    Pending,
    Held(WaitReason),
    /// A person denied it or supplied its result, which has yet to be entered.
    Settled,
    Running,
    Done(CallOutcome),
}

impl State {
    pub(super) fn is_open(self) -> bool {
        !matches!(self, Self::Done(_))
    }
}

impl Call {
    pub(super) fn new(plan: PlannedCall) -> Self {
        Self { plan, state: State::Pending, edited: None, insisted: false, was_unanswered: false }
    }

    pub(super) fn is_idempotent(&self) -> bool {
        self.plan.tool.is_some_and(|tool| tool.idempotent)
    }

    /// Whether it may have had an effect that no result tells of.
    pub(super) fn has_unknown_outcome(&self) -> bool {
        match self.state {
            State::Running | State::Done(CallOutcome::Unknown) => true,
            State::Done(_) => false,
            State::Pending | State::Held(_) | State::Settled => self.was_unanswered,
        }
    }

    /// The call as the model made it, and as a person edited it.
    pub(super) fn digests(&self) -> impl Iterator<Item = Digest> {
        std::iter::once(self.plan.digest).chain(self.edited)
    }

    /// Decides what becomes of the call when a driver takes its run up again.
    pub(super) fn resume(&mut self, tool_now: Option<ToolFacts>, reopened: bool) {
        let may_repeat = self.is_idempotent() && tool_now.is_some_and(|tool| tool.idempotent);
        self.was_unanswered |= self.has_unknown_outcome();
        self.state = match self.state {
            State::Running | State::Done(CallOutcome::Unknown) if may_repeat => State::Pending,
            State::Running | State::Done(CallOutcome::Unknown) => State::Held(WaitReason::UnknownOutcome),
            State::Done(CallOutcome::Failed) if reopened => State::Pending,
            other => other,
        };
        if let (State::Pending, Some(planned)) = (self.state, self.plan.tool) {
            match tool_now {
                Some(now) if self.insisted || now.schema == planned.schema => self.plan.tool = Some(now),
                None if self.insisted => {}
                _ => self.state = State::Held(WaitReason::ToolChanged),
            }
        }
    }
}
