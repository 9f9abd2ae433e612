//! Performs one action of a run, on whichever worker gets it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backstay::agent::Run;
use backstay::internal::job::retry_bound;
use backstay::internal::run::{Entry, Executor, Record, RunLog};
use backstay::policy::Deadline;
use backstay::{Agent, Bound, CancellationToken, Error, ErrorCode, Message, Result};
use jiff::Timestamp;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tracing::Instrument;

use super::cache::Logs;
use super::journal::Commit;
use super::protocol::{Done, Opened, Performed, Report, Rested, Task, Work};
use super::request::RunInput;
use crate::fault::{configuration, storage};
use crate::heartbeat::Heartbeat;
use crate::objects::{Key, ObjectSet, Objects};

/// While a deploy adds an agent, another worker may have it. This many tries take about 8 s.
const TRIES_FOR_AN_AGENT: u32 = 6;
/// A model call that takes its worker down with it must not go on to the whole fleet.
const MOST_MODEL_CALLS: u32 = 5;

pub(crate) struct RunActivities {
    agents: HashMap<String, Agent>,
    objects: Objects,
    logs: Logs,
    abort: CancellationToken,
}

#[activities]
impl RunActivities {
    #[activity(name = "backstay.perform")]
    pub(crate) async fn perform(self: Arc<Self>, ctx: ActivityContext, task: Task) -> Result<Performed, ActivityError> {
        let heartbeat = Heartbeat::new(&ctx, &self.abort);
        let tries = ctx.info().attempt.saturating_add(task.declined);
        match heartbeat.during(Box::pin(self.step(&task, tries, &heartbeat)).instrument(span(&task))).await? {
            Ok(Some(done)) => Ok(Performed::Done(done)),
            Ok(None) => Err(ActivityError::cancelled()),
            Err(error) => {
                tracing::warn!(run = task.run.id, %error, "a run's step is held up");
                if matches!(task.work, Work::CallTool(_)) { Ok(Performed::Declined) } else { Err(error.into()) }
            }
        }
    }

    #[activity(name = "backstay.rest")]
    pub(crate) async fn rest(self: Arc<Self>, ctx: ActivityContext, task: Task) -> Result<Rested, ActivityError> {
        Ok(Heartbeat::new(&ctx, &self.abort).during(Box::pin(self.report(&task))).await??)
    }
}

impl RunActivities {
    pub(crate) fn new(
        agents: HashMap<String, Agent>,
        objects: Objects,
        cached_runs: usize,
        abort: CancellationToken,
    ) -> Self {
        Self { agents, objects, logs: Logs::new(cached_runs), abort }
    }

    /// An error means that no tool was started. `None` means that the work was cut off, with nothing to record.
    async fn step(&self, task: &Task, tries: u32, heartbeat: &Heartbeat<'_>) -> Result<Option<Done>> {
        let token = &heartbeat.token;
        let (objects, cached) = (self.objects.of("runs", &task.run.id), self.logs.of(&task.run.id));
        let log = cached.at(&task.position, &objects).await?;
        let input = if let Work::Start(key) = task.work { Some(objects.get::<RunInput>(key).await?) } else { None };
        let (executor, mut records) = match self.executor(task, &log, input.as_ref(), token).await {
            Ok((executor, looked_up)) => {
                let goes_on = matches!(task.work, Work::Resume | Work::Reopen) && looked_up.is_ok();
                if goes_on && task.position.seal_decisions(&objects, &log, &executor).await? {
                    self.logs.forget(&task.run.id);
                }
                let records = act(&executor, looked_up, task.work, &log, input.as_ref(), heartbeat).await;
                if let (Work::Start(key), Some(input), Some(started)) = (task.work, &input, records.first())
                    && let Some(redacted) = input.redacted_as(&started.body.messages)
                {
                    objects.overwrite(key, &redacted).await?;
                }
                (Some(executor), records)
            }
            Err(error) if !self.agents.contains_key(&task.run.agent) && tries < TRIES_FOR_AN_AGENT => {
                return Err(error);
            }
            // With no executor the run can only be ended, and its calls closed.
            Err(error) => (None, log.failure_records(error, Timestamp::now())),
        };
        if token.is_cancelled() && records.iter().any(is_cancellation) {
            return Ok(None);
        }
        if executor.is_none() && matches!(task.work, Work::CallTool(_)) {
            // The step's other calls are at work elsewhere.
            records.truncate(1);
        }
        let commit = Commit { after: task.position.clone(), records };
        let Some(key) = keep(&objects, &commit, token).await else { return Ok(None) };
        let entries = commit.records.iter().map(|record| record.entry.clone()).collect();
        let mut done = Done { commit: key, entries, overdue: None, opened: None };
        if let Some(executor) = executor {
            commit.records.iter().for_each(|record| executor.announce_next(&log, record));
            done.overdue = Some(executor.deadline()).filter(|it| it.remaining().is_zero()).map(|it| it.bound());
            if matches!(task.work, Work::Start(_) | Work::Reopen) {
                let opened = RunLog::replay(Vec::new(), log.records().iter().chain(&commit.records).cloned());
                let report = objects.put(&Report::of(&task.run, &opened)).await?;
                done.opened = Some(Opened { report, dependency_wait: executor.bound(Bound::DependencyWait).value });
            }
        }
        cached.wrote(key, commit.records);
        Ok(Some(done))
    }

    async fn report(&self, task: &Task) -> Result<Rested> {
        let objects = self.objects.of("runs", &task.run.id);
        let log = self.logs.of(&task.run.id).at(&task.position, &objects).await?;
        let report = objects.put(&Report::of(&task.run, &log)).await?;
        // The hooks need no secret, and a token that has fired skips looking them up.
        let executor = self.executor(task, &log, None, &fired()).await;
        if let (Ok((executor, _)), Some(outcome)) = (executor, log.outcome(&task.run.id)) {
            executor.announce_outcome(&outcome);
        }
        self.logs.forget(&task.run.id);
        Ok(Rested { report, code: log.error().map(|error| error.code) })
    }

    async fn executor(
        &self,
        task: &Task,
        log: &RunLog,
        input: Option<&RunInput>,
        token: &CancellationToken,
    ) -> Result<(Executor, Result<()>)> {
        let name = &task.run.agent;
        let agent =
            self.agents.get(name).ok_or_else(|| configuration(format!("the workers have no agent `{name}`")))?;
        let run = match input {
            Some(input) => input.run(agent),
            None if task.work == Work::Reopen => agent.resume(&task.run.id),
            None => agent.start(Vec::<Message>::new()),
        };
        let token = if task.work == Work::Cancel { fired() } else { token.clone() };
        let run = task.run.overrides.apply(run.id(&task.run.id).cancellation_token(token));
        let deadline = match task.work {
            Work::TimeOut(bound) => Some(Deadline::with_time_left(bound, Duration::ZERO)),
            _ => task.until.map(|until| Deadline::after(retry_bound(Timestamp::now(), until))),
        };
        Executor::of(deadline.into_iter().fold(run, Run::deadline), log).await
    }
}

async fn act(
    executor: &Executor,
    looked_up: Result<()>,
    work: Work,
    log: &RunLog,
    input: Option<&RunInput>,
    heartbeat: &Heartbeat<'_>,
) -> Vec<Record> {
    if let Work::Start(_) | Work::Reopen | Work::Resume = work {
        return executor.opening(log, input.map(|input| &input.input), looked_up);
    }
    let failure = looked_up.err().map(|error| executor.failed(log, error));
    let record = match (work, failure) {
        // A tool may have stood in the queue until its fire was over.
        (Work::Cancel | Work::TimeOut(_) | Work::CallTool(_), ..) if let Some(failure) = executor.interrupted(log) => {
            failure
        }
        (Work::Expire(at), ..) if let Some(failure) = log.expiry(at) => failure,
        (Work::Fail(failure), ..) => executor.fail(log, failure),
        (.., Some(failure)) => failure,
        (Work::Suspend, ..) => executor.suspend(log),
        (Work::CheckApproval(call), ..) => executor.check_approval(log, call),
        (Work::Answer(call, why), ..) => executor.answer(log, call, why),
        (Work::GiveUp(call), ..) => executor.lost_tool(log, call, storage("each worker that ran it was lost")),
        (Work::CallModel, ..) if heartbeat.count_try() > MOST_MODEL_CALLS => executor
            .failed(log, storage(format!("{MOST_MODEL_CALLS} workers in a row were lost during the model call"))),
        (Work::CallModel, ..) => executor.call_model(log).await,
        (Work::CallTool(call), ..) => match executor.start_tool(log, call, &heartbeat.token) {
            Ok(tool) => {
                executor.announce_next(log, &executor.record(Entry::ToolStarted(call)));
                tool(tokio::time::Instant::now()).await
            }
            Err(refusal) => *refusal,
        },
        _ => executor.failed(log, Error::new(ErrorCode::Storage, "the run's log does not agree with its workflow")),
    };
    vec![record]
}

/// A reply or a result is in hand, so this goes on trying for as long as the workflow wants it.
async fn keep(objects: &ObjectSet, commit: &Commit, token: &CancellationToken) -> Option<Key> {
    loop {
        match objects.put(commit).await {
            Ok(key) => return Some(key),
            Err(error) => tracing::warn!(%error, "a run's record is held up until it can be written"),
        }
        token.run_until_cancelled(tokio::time::sleep(Duration::from_secs(1))).await?;
    }
}

/// An activity is also cancelled when it has been given up for lost, so only the workflow may record a cancellation.
fn is_cancellation(record: &Record) -> bool {
    record.entry == Entry::Failed && record.body.error.as_ref().is_some_and(|error| error.code == ErrorCode::Cancelled)
}

fn fired() -> CancellationToken {
    let token = CancellationToken::new();
    token.cancel();
    token
}

fn span(task: &Task) -> tracing::Span {
    tracing::info_span!("agent_step", gen_ai.agent.name = task.run.agent, backstay.run.id = task.run.id)
}
