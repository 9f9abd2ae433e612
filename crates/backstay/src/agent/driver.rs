//! The driver that performs a run's actions in this process.

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, FutureExt};
use futures_util::stream::FuturesUnordered;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::execute::Executor;
use super::journal::Journal;
use crate::error::{Error, Result};
use crate::model::Bound;
use crate::policy::Deadline;
use crate::run::{Action, CallOutcome, Entry, Record, RunLog, SkipReason};

/// Drives `log` until it rests. `committed` of its records are in the journal already. An error means that the driver
/// had to give the run up, which is then no more over than after a crash.
pub(super) async fn drive(
    executor: &Executor,
    log: &mut RunLog,
    committed: usize,
    journal: Option<&dyn Journal>,
) -> Result<()> {
    let stop_tools = executor.token().child_token();
    let _end_tools_with_driver = stop_tools.clone().drop_guard();
    let (starting, running) = (Vec::new(), FuturesUnordered::new());
    let mut driver = Driver { executor, log, journal, committed, stop_tools, starting, running, upstream_wait: None };
    let Some(journal) = journal else { return driver.run().await };
    let driven = tokio::select! {
        biased;
        error = journal.stopped() => Err(error),
        done = driver.run() => done,
    };
    if driven.is_err() {
        driver.take_results_in_hand();
        driver.stop_tools.cancel();
        journal.release(driver.log).await;
    }
    driven
}

/// Runs a tool, whose time counts from the given moment.
type StartTool = Box<dyn FnOnce(Instant) -> BoxFuture<'static, Record> + Send>;

struct Driver<'a> {
    executor: &'a Executor,
    log: &'a mut RunLog,
    journal: Option<&'a dyn Journal>,
    committed: usize,
    stop_tools: CancellationToken,
    /// Tools whose start is in the log, and that begin once it is committed.
    starting: Vec<(usize, StartTool)>,
    /// Each tool is a task, so that it neither waits for a commit nor holds up the others.
    running: FuturesUnordered<BoxFuture<'static, (usize, Result<Record, tokio::task::JoinError>)>>,
    /// When the calls of this step have waited too long for their upstreams.
    upstream_wait: Option<Deadline>,
}

impl Driver<'_> {
    async fn run(&mut self) -> Result<()> {
        loop {
            let record = match self.log.machine().next() {
                Action::Rest(_) => return self.commit().await,
                Action::CancelTools => {
                    self.stop_tools.cancel();
                    self.commit().await?;
                    self.finished_tool().await
                }
                _ if let Some(failure) = self.executor.interrupted(self.log) => failure,
                Action::Fail(failure) => self.executor.fail(self.log, failure),
                Action::Suspend => self.executor.suspend(self.log),
                Action::CheckApproval(call) => self.executor.check_approval(self.log, call),
                Action::Answer(call, why) => self.executor.answer(self.log, call, why),
                Action::CallModel | Action::StartTool(_) if let Some(reason) = self.draining() => {
                    self.commit().await?;
                    if self.running.is_empty() {
                        return Err(reason);
                    }
                    self.finished_tool().await
                }
                Action::CallModel => {
                    self.upstream_wait = None;
                    self.commit().await?;
                    self.executor.call_model(self.log).await
                }
                Action::StartTool(call) => match self.executor.start_tool(self.log, call, &self.stop_tools) {
                    Ok(tool) => {
                        self.starting.push((call, Box::new(tool)));
                        self.executor.record(Entry::ToolStarted(call))
                    }
                    Err(refusal) => *refusal,
                },
                Action::AwaitTools => {
                    self.commit().await?;
                    self.await_tools().await
                }
            };
            self.log.push(record);
        }
    }

    /// Adds the results of the tools that have succeeded meanwhile. A failure is left out, because what stops this run
    /// may have caused it.
    fn take_results_in_hand(&mut self) {
        while let Some(Some((_, joined))) = tokio::task::unconstrained(self.running.next()).now_or_never() {
            if let Ok(record @ Record { entry: Entry::ToolFinished(_, CallOutcome::Succeeded), .. }) = joined {
                self.log.push(record);
            }
        }
    }

    fn draining(&self) -> Option<Error> {
        self.journal?.draining()
    }

    /// Makes the new records durable, and only then lets anything act on them. Those since the last wait go together.
    async fn commit(&mut self) -> Result<()> {
        let from = std::mem::replace(&mut self.committed, self.log.records().len());
        if let Some(journal) = self.journal.filter(|_| from < self.committed) {
            journal.append(self.log, from).await?;
        }
        for record in self.log.records().get(from..).unwrap_or_default() {
            self.executor.announce(self.log, record);
        }
        if self.starting.is_empty() {
            return Ok(());
        }
        // A tool's time counts from when the run was last known to be ours. So however long this process is frozen, no
        // tool starts later than its time-out after a takeover.
        let began = match self.journal {
            Some(journal) => journal.confirm_owned().await?,
            None => Instant::now(),
        };
        for (call, tool) in self.starting.drain(..) {
            self.running.push(tokio::spawn(tool(began)).map(move |joined| (call, joined)).boxed());
        }
        Ok(())
    }

    /// A tool ends by itself at the run's deadline and at its cancellation, so this needs no timer for those.
    async fn await_tools(&mut self) -> Record {
        let Some(&call) = self.log.machine().blocked().first() else { return self.finished_tool().await };
        let bound = self.executor.bound(Bound::DependencyWait);
        let deadline = *self.upstream_wait.get_or_insert_with(|| Deadline::after(bound));
        match tokio::time::timeout_at(deadline.instant(), self.finished_tool()).await {
            Ok(record) => record,
            Err(_) => self.executor.answer(self.log, call, SkipReason::WaitedTooLong),
        }
    }

    async fn finished_tool(&mut self) -> Record {
        match self.running.next().await {
            Some((_, Ok(record))) => record,
            Some((call, Err(lost))) => self.executor.lost_tool(self.log, call, Error::cancelled().with_source(lost)),
            // Only a log that was edited by hand has a running call that this driver did not start.
            None => {
                let call = self.log.machine().running().next().unwrap_or_default();
                self.executor.lost_tool(self.log, call, Error::cancelled())
            }
        }
    }
}
