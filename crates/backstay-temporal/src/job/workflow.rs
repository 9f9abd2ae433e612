//! A job's workflow. The schedule function runs in an activity, as time zone rules differ between machines and years.

use std::collections::BTreeMap;

use backstay::schedule::RunRecord;
use futures_util::FutureExt;
use futures_util::future::{Either, select};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{SyncWorkflowContext, WorkflowContext, WorkflowContextView, WorkflowResult, WorkflowTermination};

use super::JobActivities;
use super::protocol::{Command, JobInput, Tick};
use crate::workflow::{by, carrying, first_done, has_long_history, publish, repeatable, until};

pub(super) const KIND: &str = "backstay.job";

/// A callback that blocks is given up after this, so that it cannot hold up the job.
const LONGEST_CALLBACKS: std::time::Duration = std::time::Duration::from_secs(600);

#[workflow]
pub(crate) struct JobWorkflow {
    job: JobInput,
    /// Each command for the next tick, with its number if someone waits for the reply.
    commands: Vec<(Command, Option<u64>)>,
    replies: BTreeMap<u64, Option<RunRecord>>,
    asked: u64,
    is_poked: bool,
}

#[workflow_methods]
impl JobWorkflow {
    #[init]
    fn new(_ctx: &WorkflowContextView, job: JobInput) -> Self {
        Self { job, commands: Vec::new(), replies: BTreeMap::new(), asked: 0, is_poked: false }
    }

    #[run(name = "backstay.job")]
    pub(crate) async fn run(ctx: &mut WorkflowContext<Self>) -> WorkflowResult<()> {
        drive(ctx).await
    }

    /// Asks for a tick, because a fire's run has changed.
    #[signal]
    pub(crate) fn poke(&mut self, _ctx: &mut SyncWorkflowContext<Self>) {
        self.is_poked = true;
    }

    /// Queues a command with no reply, for a sender that cannot wait: a run, or a worker that is starting.
    #[signal]
    pub(crate) fn tell(&mut self, _ctx: &mut SyncWorkflowContext<Self>, command: Command) {
        self.commands.push((command, None));
    }

    /// Queues a command, and gives its reply after the next tick.
    #[update]
    pub(crate) async fn ask(ctx: &mut WorkflowContext<Self>, command: Command) -> Option<RunRecord> {
        let number = ctx.state_mut(|job| {
            job.asked += 1;
            job.commands.push((command, Some(job.asked)));
            job.asked
        });
        until(ctx, |job| job.replies.contains_key(&number)).await;
        ctx.state_mut(|job| job.replies.remove(&number).flatten())
    }
}

async fn drive(ctx: &WorkflowContext<JobWorkflow>) -> WorkflowResult<()> {
    let mut callbacks = Vec::new();
    while !ctx.cancellation_token().is_cancelled() {
        let mut job = ctx.state(|workflow| workflow.job.clone());
        let (commands, askers): (_, Vec<_>) = ctx.state_mut(|workflow| {
            workflow.is_poked = false;
            workflow.commands.drain(..).unzip()
        });
        let options = |summary| repeatable(job.takeover, summary);
        let ticked =
            ctx.execute_activity(JobActivities::tick, Tick { job: job.clone(), commands }, options("tick")).await?;
        job.snapshot = ticked.snapshot;
        publish(ctx, job.clone())?;
        ctx.state_mut(|workflow| {
            workflow.job = job.clone();
            workflow
                .replies
                .extend(askers.into_iter().zip(ticked.replies).filter_map(|(to, reply)| Some((to?, reply))));
        });
        if let Some(news) = ticked.news {
            let mut options = options("callbacks");
            options.close_timeouts = temporalio_sdk::ActivityCloseTimeouts::StartToClose(LONGEST_CALLBACKS);
            options.retry_policy = Some(RetryPolicy::builder().maximum_attempts(10).build());
            callbacks.push(ctx.execute_activity(JobActivities::tell, (job.name.clone(), news), options).boxed_local());
        }
        if !ticked.orders.is_empty() {
            ctx.execute_activity(JobActivities::act, (job.name.clone(), ticked.orders), options("fires")).await?;
        }
        loop {
            if callbacks.is_empty() && has_long_history(ctx) {
                until(ctx, |workflow| workflow.replies.is_empty()).await;
                // The next execution begins with a tick, which serves any poke.
                if ctx.state(|workflow| workflow.commands.is_empty()) {
                    match ctx.continue_as_new(job.clone(), carrying(job))? {}
                }
            }
            let is_needed = ctx.wait_condition(|workflow| workflow.is_poked || !workflow.commands.is_empty());
            let woken = select(is_needed.boxed_local(), first_done(&mut callbacks).boxed_local());
            if !matches!(by(ctx, ticked.wake, woken).await, Some(Either::Right(_))) {
                break;
            }
        }
    }
    Err(WorkflowTermination::cancelled())
}
