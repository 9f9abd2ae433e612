//! Starting runs, waiting for them, and what people do with them, from any process.

use std::time::Duration;

use backstay::internal::run::{Entry, Machine};
use backstay::model::Redactor;
use backstay::store::StoredStatus;
use backstay::{Decision, Error, Outcome, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use temporalio_client::errors::{WorkflowInteractionError, WorkflowUpdateError};
use temporalio_client::{WorkflowExecuteUpdateOptions, WorkflowHandle};
use temporalio_common::protos::temporal::api::enums::v1::WorkflowIdReusePolicy;
use tokio::time::{Instant, sleep};

use super::journal::{Commit, Position};
use super::protocol::{Decided, Fire, Identity, RunMemo, State, Work};
use super::query::stopped_from_outside;
use super::workflow::KIND;
use super::{RunRequest, RunWorkflow};
use crate::fault::{storage, temporal};
use crate::fleet::{Execution, Fleet, Start};
use crate::objects::Key;

impl Fleet {
    /// [Starts](Self::start) a run and waits for its [outcome](Self::outcome).
    pub async fn run(&self, request: RunRequest) -> Result<Outcome> {
        self.start(&request).await?;
        self.outcome(request.run_id()).await
    }

    /// Queues a run. If its id is there already, that run stands; with another agent, input or context, it is a
    /// [conflict](Error::is_conflict).
    pub async fn start(&self, request: &RunRequest) -> Result<()> {
        if self.launch(request, None).await? {
            return Ok(());
        }
        let RunMemo { run, digest, .. } = self.execution(&request.id).await?.memo;
        match run.agent == request.agent && digest == request.input()?.digest() {
            true => Ok(()),
            false => {
                Err(Error::conflict(format!("the run `{}` exists, with another agent, input or context", request.id)))
            }
        }
    }

    /// Waits until the run has its answer, fails, or needs a person. Dropping the future leaves the run going:
    /// [`cancel`](Self::cancel) stops it. Decide on a suspended run with [`decide`](Self::decide).
    pub async fn outcome(&self, run_id: &str) -> Result<Outcome> {
        let rested = tokio::select! {
            rested = self.rested(run_id) => rested?,
            () = self.no_worker_answers(run_id) => return Err(self.no_worker()),
        };
        if rested.is_cut_off() {
            return Err(stopped_from_outside());
        }
        let log = rested.memo.position.load(&self.objects.of("runs", run_id)).await?;
        log.outcome(run_id).unwrap_or_else(|| Err(storage("the run's log does not agree with its workflow")))
    }

    /// Gives a run that failed or was cancelled another try, as [`Agent::resume`](backstay::Agent::resume) does, and
    /// waits for its outcome. For any other run it only waits.
    pub async fn resume(&self, run_id: &str) -> Result<Outcome> {
        let mut execution = self.execution(run_id).await?;
        if execution.memo.status.is_finished() {
            execution = self.closed(execution).await?;
            let fire = execution.memo.fire.clone().map(|fire| Fire { until: None, resume: Some(Key::new()), ..fire });
            self.reopen(execution, fire).await?;
        }
        self.outcome(run_id).await
    }

    /// Records that `by` decided on the call with this [`PendingCall::id`](backstay::agent::PendingCall::id). The first
    /// decision wins, and a later one is a [conflict](Error::is_conflict). Once every call is decided, the run goes on.
    ///
    /// The secrets of the agents of this fleet's workers are removed from the decision before it is written.
    pub async fn decide(&self, run_id: &str, call_id: &str, decision: Decision, by: &str) -> Result<()> {
        let too_late = || Error::conflict(format!("no call `{call_id}` is waiting: it may have been decided already"));
        let (objects, execution) = (self.objects.of("runs", run_id), self.execution(run_id).await?);
        let agent = execution.memo.run.agent.clone();
        let position = if execution.is_open() { self.live(run_id).await? } else { execution.memo }.position;
        let log = position.load(&objects).await?;
        let mut redactor = Redactor::default();
        if decision.has_text() {
            redactor = self.secrets.redactor(&agent, log.context()).await;
        }
        let record = log.redacted_decision(call_id, decision, by, Timestamp::now(), &redactor)?;
        let Entry::Decided(call, verdict) = record.entry else { return Err(too_late()) };
        let commit = objects.put(&Commit { after: position, records: vec![record] }).await?;
        let decided = Decided { commit, wait: log.machine().suspended_until(), call, verdict };
        let options = WorkflowExecuteUpdateOptions::builder().update_id(commit.to_string()).build();
        match self.answered(self.handle(run_id).execute_update(RunWorkflow::decide, decided, options)).await? {
            Ok(()) => Ok(()),
            Err(WorkflowUpdateError::Failed(_) | WorkflowUpdateError::NotFound(_)) => Err(too_late()),
            Err(error) => Err(temporal(error)),
        }
    }

    /// Asks a run that is running or waiting to stop. Its model call and tools hear of it within about a second. A run
    /// that is over is a [conflict](Error::is_conflict).
    pub async fn cancel(&self, run_id: &str) -> Result<()> {
        let execution = self.execution(run_id).await?;
        if !execution.is_open() || execution.memo.status.is_finished() {
            return Err(Error::conflict(format!("the run `{run_id}` is over already")));
        }
        self.cancel_if_unfinished(run_id).await
    }

    pub(crate) async fn cancel_if_unfinished(&self, run_id: &str) -> Result<()> {
        match self.handle(run_id).cancel(Default::default()).await {
            Ok(()) | Err(WorkflowInteractionError::NotFound(_)) => Ok(()),
            Err(error) => Err(temporal(error)),
        }
    }

    /// Returns false if the id is taken.
    pub(crate) async fn launch(&self, request: &RunRequest, fire: Option<Fire>) -> Result<bool> {
        let input = request.input()?;
        let memo = RunMemo {
            run: Identity {
                id: request.id.clone(),
                agent: request.agent.clone(),
                overrides: request.overrides.clone(),
            },
            input: self.objects.of("runs", &request.id).put(input).await?,
            digest: input.digest(),
            takeover: self.takeover,
            position: Position::default(),
            status: StoredStatus::Running,
            report: None,
            fire,
        };
        let open = |reuse| {
            let opening = Work::Start(memo.input);
            self.open(memo.clone(), Machine::default(), opening, reuse, Key::new().to_string())
        };
        if open(WorkflowIdReusePolicy::RejectDuplicate).await? {
            return Ok(true);
        }
        // A job that was removed and registered again may have the same slot again.
        let is_free = memo.fire.is_some() && self.find_run(&request.id).await?.is_none();
        Ok(is_free && open(WorkflowIdReusePolicy::AllowDuplicate).await?)
    }

    /// Deletes the objects of the runs of these fires, but for any that is in progress.
    pub(crate) async fn forget(&self, fire_ids: Vec<String>) -> Result<()> {
        let forget = |id: String| async move {
            if self.describe::<RunMemo>(self.workflow_id(&id)).await?.is_none_or(|run| !run.is_open()) {
                self.objects.of("runs", &id).clear().await;
            }
            Ok(())
        };
        stream::iter(fire_ids).map(forget).buffer_unordered(16).try_collect().await
    }

    /// Continues a failed run in a new execution of its workflow, and leaves any other as it is.
    pub(crate) async fn reopen(&self, failed: Execution<RunMemo>, fire: Option<Fire>) -> Result<()> {
        if !matches!(failed.memo.status, StoredStatus::Failed | StoredStatus::Cancelled) {
            return Ok(());
        }
        let mut memo = RunMemo { status: StoredStatus::Running, fire, ..failed.memo };
        let log = memo.position.load(&self.objects.of("runs", &memo.run.id)).await?;
        let (machine, opening) = match log.records().first().map(|first| &first.entry) {
            Some(Entry::Started { .. }) => (log.machine().clone(), Work::Reopen),
            // No worker could begin it.
            _ => {
                memo.position = Position::default();
                (Machine::default(), Work::Start(memo.input))
            }
        };
        // All who reopen the same failure make the same request, so its calls are tried again only once.
        let request_id = failed.id;
        self.open(memo, machine, opening, WorkflowIdReusePolicy::AllowDuplicate, request_id).await.map(drop)
    }

    /// A finished run's workflow closes a moment after it says so.
    pub(crate) async fn closed(&self, mut execution: Execution<RunMemo>) -> Result<Execution<RunMemo>> {
        let wait = async {
            while execution.is_open() && execution.memo.status.is_finished() {
                sleep(Duration::from_millis(50)).await;
                execution = self.execution(&execution.memo.run.id).await?;
            }
            Ok(execution)
        };
        self.answered(wait).await?
    }

    async fn open(
        &self,
        memo: RunMemo,
        machine: Machine,
        opening: Work,
        reuse: WorkflowIdReusePolicy,
        request_id: String,
    ) -> Result<bool> {
        let workflow_id = self.workflow_id(&memo.run.id);
        let input = &State { memo, machine, opening: Some(opening), dependency_wait: Duration::ZERO };
        self.start_workflow(Start { kind: KIND, workflow_id, input, memo: &input.memo, reuse, request_id }).await
    }

    /// The server tells at once of a workflow that closes. One that waits for a person has to be looked at.
    async fn rested(&self, run_id: &str) -> Result<Execution<RunMemo>> {
        let handle = self.handle(run_id);
        let closed = async {
            if handle.get_result(Default::default()).await.is_err_and(|error| !error.is_workflow_outcome()) {
                std::future::pending::<()>().await;
            }
        };
        let mut closed = std::pin::pin!(futures_util::FutureExt::fuse(closed));
        let (began, mut last_well) = (Instant::now(), Instant::now());
        loop {
            match self.find_run(run_id).await {
                Ok(Some(it)) if it.is_open() && it.memo.status == StoredStatus::Running => match it.hold_up {
                    Some(cause) if last_well.elapsed() > self.patience => {
                        return Err(storage(format!("the run is held up, and goes on once this is mended: {cause}")));
                    }
                    Some(_) => {}
                    None => last_well = Instant::now(),
                },
                Ok(found) => return found.ok_or_else(|| super::query::no_such_run(run_id)),
                Err(error) if last_well.elapsed() > self.patience => return Err(error),
                Err(error) => tracing::debug!(%error, "cannot see how the run stands"),
            }
            let pause = (began.elapsed() / 4).clamp(Duration::from_millis(100), Duration::from_secs(2));
            drop(tokio::time::timeout(pause, &mut closed).await);
        }
    }

    /// Resolves once no worker has answered for the fleet's patience. A run's own bounds need one to enforce them.
    async fn no_worker_answers(&self, run_id: &str) {
        loop {
            sleep(self.patience / 4).await;
            if self.live(run_id).await.is_err() {
                return;
            }
        }
    }

    /// Where the run stands at this moment, which only a worker can say.
    pub(super) async fn live(&self, run_id: &str) -> Result<RunMemo> {
        let ask = async {
            loop {
                match self.handle(run_id).query(RunWorkflow::memo, (), Default::default()).await {
                    Ok(memo) => return memo,
                    Err(error) => tracing::debug!(%error, "no worker has answered for the run"),
                }
                sleep(Duration::from_millis(250)).await;
            }
        };
        self.answered(ask).await
    }

    fn handle(&self, run_id: &str) -> WorkflowHandle<temporalio_client::Client, RunWorkflow> {
        self.client.get_workflow_handle(self.workflow_id(run_id))
    }
}
