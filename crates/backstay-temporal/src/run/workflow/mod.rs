//! A run's workflow as Temporal sees it: its state, and the messages that it takes.

mod driver;

use backstay::internal::run::Entry;
use backstay::store::StoredStatus;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{MemoValue, SyncWorkflowContext, WorkflowContext, WorkflowContextView, WorkflowResult};

use super::journal::Line;
use super::protocol::{Decided, RunMemo, State};
use crate::workflow::MEMO;
use driver::Driver;

pub(super) const KIND: &str = "backstay.run";

#[workflow]
pub(crate) struct RunWorkflow {
    pub(super) state: State,
    /// The wait has expired or been cancelled, and that is being recorded.
    pub(super) is_past_deciding: bool,
}

#[workflow_methods]
impl RunWorkflow {
    #[init]
    fn new(_ctx: &WorkflowContextView, state: State) -> Self {
        Self { state, is_past_deciding: false }
    }

    #[run(name = "backstay.run")]
    pub(crate) async fn run(ctx: &mut WorkflowContext<Self>) -> WorkflowResult<()> {
        Driver::new(ctx).run().await
    }

    #[query(name = "standing")]
    pub(crate) fn memo(&self, _ctx: &WorkflowContextView) -> RunMemo {
        self.state.memo.clone()
    }

    /// Updates are taken one at a time, so the first decision on a call wins and the rest end here.
    #[update_validator(decide)]
    fn may_decide(
        &self,
        _ctx: &WorkflowContextView,
        decided: &Decided,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let machine = &self.state.machine;
        let is_that_wait = decided.wait.is_some() && machine.suspended_until() == decided.wait;
        match is_that_wait && !self.is_past_deciding && machine.undecided().any(|(call, _)| call == decided.call) {
            true => Ok(()),
            false => Err("the call is not waiting".into()),
        }
    }

    #[update]
    pub(crate) fn decide(&mut self, ctx: &mut SyncWorkflowContext<Self>, decided: Decided) {
        self.state.machine.apply(&Entry::Decided(decided.call, decided.verdict));
        self.state.memo.position.push(Line::Commit(decided.commit));
        if self.is_decided() {
            self.state.memo.status = StoredStatus::Running;
        }
        // Whoever decided must find the decision there at once. The memo is plain data, so this cannot fail.
        drop(ctx.upsert_memo([(MEMO, Some(MemoValue::new(self.state.memo.clone())))]));
    }
}

impl RunWorkflow {
    pub(super) fn is_decided(&self) -> bool {
        self.state.machine.undecided().next().is_none()
    }
}
