//! The loop between a run's state machine and its activities. It is workflow code: a change to what it asks of Temporal,
//! or in which order, needs a `patched` branch for the runs in progress. The replay test tells.

use std::time::Duration;

use backstay::ErrorCode;
use backstay::internal::run::{Action, Entry, Machine, RunStatus, SkipReason};
use backstay::model::EffectiveBound;
use backstay::store::StoredStatus;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, select};
use jiff::Timestamp;
use temporalio_common::RetryPolicy;
use temporalio_sdk::{ActivityExecutionError, ApplicationFailure, SignalWorkflowOptions, WorkflowCancellationToken};
use temporalio_sdk::{WorkflowContext, WorkflowResult, WorkflowTermination};

use super::RunWorkflow;
use crate::job::{Command, JobWorkflow};
use crate::run::RunActivities;
use crate::run::journal::Line;
use crate::run::protocol::{Done, Performed, RunMemo, State, Task, Work};
use crate::workflow::{by, carrying, first_done, has_long_history, now, publish, repeatable, until};

/// An idempotent call that takes its worker down with it must not go on to the whole fleet.
const MOST_LOSSES: u32 = 5;

/// A tool's result with the number of lines that its activity saw, or `None` if nobody knows how it ended.
type RunningTool<'a> = LocalBoxFuture<'a, Option<(Done, usize)>>;

pub(super) struct Driver<'a> {
    ctx: &'a WorkflowContext<RunWorkflow>,
    /// A call that the machine has as running and that is not here has lost its worker.
    running: Vec<RunningTool<'a>>,
    stop_tools: WorkflowCancellationToken,
    overdue: Option<EffectiveBound>,
    /// When the calls of this step have waited too long for their upstreams.
    upstream_wait: Option<Timestamp>,
    /// How often this step has been resumed for lost calls.
    losses: u32,
}

impl<'a> Driver<'a> {
    pub(super) fn new(ctx: &'a WorkflowContext<RunWorkflow>) -> Self {
        let stop_tools = WorkflowCancellationToken::new();
        Self { ctx, running: Vec::new(), stop_tools, overdue: None, upstream_wait: None, losses: 0 }
    }

    pub(super) async fn run(mut self) -> WorkflowResult<()> {
        if let Some(opening) = self.change(|state| state.opening.take()) {
            if self.memo().fire.is_some_and(|fire| fire.resume.is_some()) {
                self.announce(StoredStatus::Running).await?;
            }
            self.perform(opening).await?;
        }
        loop {
            let work = match self.machine(Machine::next) {
                Action::Rest(RunStatus::Waiting) => self.await_decisions().await?,
                Action::Rest(_) => return self.finish().await,
                Action::CancelTools if self.running.is_empty() => Work::Resume,
                Action::CancelTools => {
                    self.stop_tools.cancel();
                    let finished = first_done(&mut self.running).await;
                    self.accept(finished)?;
                    continue;
                }
                _ if self.is_cancelled() => Work::Cancel,
                _ if let Some(bound) = self.overdue => Work::TimeOut(bound),
                Action::Fail(failure) => Work::Fail(failure),
                Action::CheckApproval(call) => Work::CheckApproval(call),
                Action::Suspend => Work::Suspend,
                Action::Answer(call, why) => Work::Answer(call, why),
                Action::CallModel if has_long_history(self.ctx) => {
                    let state = self.ctx.state(|run| run.state.clone());
                    match self.ctx.continue_as_new(state, carrying(self.memo()))? {}
                }
                Action::CallModel => {
                    (self.upstream_wait, self.losses) = (None, 0);
                    Work::CallModel
                }
                Action::StartTool(_) => {
                    self.start_tools();
                    continue;
                }
                Action::AwaitTools if self.running.is_empty() => self.after_loss(),
                Action::AwaitTools => match self.await_tools().await? {
                    Some(call) => Work::Answer(call, SkipReason::WaitedTooLong),
                    None => continue,
                },
            };
            self.perform(work).await?;
        }
    }

    async fn perform(&mut self, work: Work) -> WorkflowResult<()> {
        let (task, mut options) = (self.task(work), repeatable(self.memo().takeover, work.summary()));
        let seen = task.position.len();
        if work == Work::CallModel {
            options.cancellation_token = Some(self.ctx.cancellation_token());
        }
        if work == Work::Resume {
            self.upstream_wait = None;
        }
        match self.ctx.execute_activity(RunActivities::perform, task, options).await {
            Ok(Performed::Done(done)) => self.accept(Some((done, seen))),
            Ok(Performed::Declined) => Ok(()),
            Err(_) if work == Work::CallModel && self.is_cancelled() => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Enters every start that is due, so that the step's tools all read the same log.
    fn start_tools(&mut self) {
        let (mut calls, at) = (Vec::new(), now(self.ctx));
        while let Action::StartTool(call) = self.machine(Machine::next) {
            self.change(|state| {
                state.machine.apply(&Entry::ToolStarted(call));
                state.memo.position.push(Line::ToolStarted(call, at));
            });
            calls.push(call);
        }
        for call in calls {
            let (task, takeover) = (self.task(Work::CallTool(call)), self.memo().takeover);
            self.running.push(call_tool(self.ctx, task, takeover, self.stop_tools.clone()));
        }
    }

    /// Waits for a tool or a cancellation, or gives a call that has waited too long for its upstream.
    async fn await_tools(&mut self) -> WorkflowResult<Option<usize>> {
        let (ctx, blocked) = (self.ctx, self.machine(|machine| machine.blocked().first().copied()));
        let limit = || now(ctx).checked_add(ctx.state(|run| run.state.dependency_wait)).unwrap_or(Timestamp::MAX);
        let deadline = blocked.map(|_| *self.upstream_wait.get_or_insert_with(limit));
        let finished = select(first_done(&mut self.running).boxed_local(), ctx.cancelled().map(|_| None).boxed_local());
        let Some(finished) = by(ctx, deadline, finished.map(|either| either.factor_first().0)).await else {
            return Ok(blocked);
        };
        self.accept(finished).map(|()| None)
    }

    /// A lost worker is to its calls what a crash is to a local run: the machine runs an idempotent call again, and
    /// holds any other for a person.
    fn after_loss(&mut self) -> Work {
        self.losses = self.losses.saturating_add(1);
        let repeatable = self.machine(|machine| machine.running().find(|&call| machine.is_idempotent(call)));
        repeatable.filter(|_| self.losses >= MOST_LOSSES).map_or(Work::Resume, Work::GiveUp)
    }

    async fn await_decisions(&mut self) -> WorkflowResult<Work> {
        let (ctx, expiry) = (self.ctx, self.machine(Machine::suspended_until));
        self.rest().await?;
        if !ctx.state(RunWorkflow::is_decided) {
            self.announce(StoredStatus::Waiting).await?;
            let decided = until(ctx, RunWorkflow::is_decided).boxed_local();
            by(ctx, expiry, select(decided, ctx.cancelled().boxed_local())).await;
        }
        if self.is_cancelled() || !ctx.state(RunWorkflow::is_decided) {
            ctx.state_mut(|run| run.is_past_deciding = true);
            return Ok(expiry.filter(|_| !self.is_cancelled()).map_or(Work::Cancel, Work::Expire));
        }
        // Waiting for a person is not execution time, so the fire that was next when it began no longer ends the run.
        self.change(|state| state.memo.fire.iter_mut().for_each(|fire| fire.until = None));
        self.announce(StoredStatus::Running).await?;
        Ok(Work::Resume)
    }

    async fn finish(self) -> WorkflowResult<()> {
        match self.rest().await? {
            None => self.announce(StoredStatus::Succeeded).await,
            Some(code) => {
                let is_cancelled = code == ErrorCode::Cancelled;
                self.announce(if is_cancelled { StoredStatus::Cancelled } else { StoredStatus::Failed }).await?;
                Err(match is_cancelled && self.is_cancelled() {
                    true => WorkflowTermination::cancelled(),
                    false => ApplicationFailure::non_retryable(format!("the run failed with {code}")).into(),
                })
            }
        }
    }

    /// Has the hooks told and the report written, and gives the code of the run's error.
    async fn rest(&self) -> Result<Option<ErrorCode>, ActivityExecutionError> {
        let options = repeatable(self.memo().takeover, "report");
        let rested = self.ctx.execute_activity(RunActivities::rest, self.task(Work::Resume), options).await?;
        self.change(|state| state.memo.report = Some(rested.report));
        Ok(rested.code)
    }

    /// Tells clients, and the job that the run is a fire of.
    async fn announce(&self, status: StoredStatus) -> WorkflowResult<()> {
        self.change(|state| state.memo.status = status);
        publish(self.ctx, self.memo())?;
        if let Some(fire) = self.memo().fire {
            let options = SignalWorkflowOptions::builder().cancellation_token(WorkflowCancellationToken::new()).build();
            let job = self.ctx.external_workflow(fire.job_workflow, None);
            // The job may have been removed.
            drop(match fire.resume {
                None => job.signal(JobWorkflow::poke, (), options).await,
                Some(resume) => {
                    job.signal(JobWorkflow::tell, Command::Follow(self.memo().run.id, resume), options).await
                }
            });
        }
        Ok(())
    }

    fn accept(&mut self, finished: Option<(Done, usize)>) -> WorkflowResult<()> {
        let Some((done, seen)) = finished else { return Ok(()) };
        self.overdue = self.overdue.or(done.overdue);
        self.change(|state| {
            done.entries.iter().for_each(|entry| state.machine.apply(entry));
            state.memo.position.accept(done.commit, seen);
            if let Some(opened) = done.opened {
                (state.memo.report, state.dependency_wait) = (Some(opened.report), opened.dependency_wait);
            }
        });
        done.opened.map_or(Ok(()), |_| publish(self.ctx, self.memo()))
    }

    fn task(&self, work: Work) -> Task {
        let RunMemo { run, position, fire, .. } = self.memo();
        Task { run, position, work, until: fire.and_then(|fire| fire.until), declined: 0 }
    }

    fn is_cancelled(&self) -> bool {
        self.ctx.cancellation_token().is_cancelled()
    }

    fn memo(&self) -> RunMemo {
        self.ctx.state(|run| run.state.memo.clone())
    }

    fn machine<T>(&self, read: impl FnOnce(&Machine) -> T) -> T {
        self.ctx.state(|run| read(&run.state.machine))
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        self.ctx.state_mut(|run| change(&mut run.state))
    }
}

/// Schedules a tool at once. Temporal never repeats it: only the machine knows whether that is safe.
fn call_tool(
    ctx: &WorkflowContext<RunWorkflow>,
    mut task: Task,
    takeover: Duration,
    stop: WorkflowCancellationToken,
) -> RunningTool<'_> {
    let mut options = repeatable(takeover, task.work.summary());
    options.retry_policy = Some(RetryPolicy::builder().maximum_attempts(1).build());
    options.cancellation_token = Some(stop.clone());
    let mut attempt = ctx.execute_activity(RunActivities::perform, task.clone(), options.clone());
    Box::pin(async move {
        loop {
            if let Performed::Done(done) = attempt.await.ok()? {
                return Some((done, task.position.len()));
            }
            let pause = Duration::from_millis(250 << task.declined.min(10));
            if by(ctx, now(ctx).checked_add(pause).ok(), stop.cancelled()).await.is_some() {
                return None;
            }
            task.declined = task.declined.saturating_add(1);
            attempt = ctx.execute_activity(RunActivities::perform, task.clone(), options.clone());
        }
    })
}

impl Work {
    /// For Temporal's own displays.
    fn summary(self) -> String {
        match self {
            Self::CallModel => "call the model".to_owned(),
            Self::CallTool(call) => format!("tool call {call}"),
            _ => "record".to_owned(),
        }
    }
}
