//! One fire, from its claim to its record.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::Instrument;

use super::job::Definition;
use super::{Engine, Job};
use crate::error::{Error, ErrorCode, Result};
use crate::policy::Deadline;
use crate::schedule::JobEvent;
use crate::schedule::ledger::{JobRow, OpenFire};
use crate::schedule::plan::{FireStatus, Lifecycle, between, retry_bound};
use crate::schedule::task::{Attempt, End, Fire};
use crate::store::{Lease, Outcome, Tx, lock};

/// The pause after the store has failed.
const STORE_PAUSE: Duration = Duration::from_secs(1);

/// Why a fire leaves its attempts.
enum Exit {
    Finished(Result<Option<Value>>),
    /// Cancelled while no attempt was in progress.
    Cancelled,
    /// It has no outcome yet, and is for whoever takes it over.
    LetGo,
}

pub(super) struct Worker {
    engine: Arc<Engine>,
    job: Arc<Job>,
    definition: Arc<Definition>,
    lease: Lease,
    fire: OpenFire,
    token: CancellationToken,
    /// Whether the job is to be ticked when this worker ends.
    wake_job: bool,
    _holds_shutdown: TaskTrackerToken,
}

impl Worker {
    /// An `adopted` fire was begun by another owner.
    pub(super) fn spawn(
        engine: Arc<Engine>,
        job: Arc<Job>,
        definition: Arc<Definition>,
        lease: Lease,
        fire: OpenFire,
        adopted: bool,
    ) {
        let token = job.cancel.child_token();
        if fire.cancel {
            token.cancel();
        }
        lock(&job.running).insert(fire.number, token.clone());
        if !adopted {
            job.announce(fire.record.clone());
        } else if !fire.record.status.is_finished() {
            job.emit(JobEvent::TakenOver(Arc::new(fire.record.clone())));
        }
        let span = tracing::info_span!("fire", job = job.name, fire = fire.record.fire_id);
        let _holds_shutdown = engine.store.hold_shutdown();
        let worker = Self { engine, job: job.clone(), definition, lease, fire, token, wake_job: true, _holds_shutdown };
        job.fires.spawn(worker.run(adopted).instrument(span));
    }

    async fn run(mut self, adopted: bool) {
        let status = self.fire.record.status;
        // Nobody has told of what the fire came to while no scheduler had it.
        let is_news = match status {
            FireStatus::Waiting | FireStatus::Failed => self.fire.record.resumed,
            _ => status.is_finished(),
        };
        if is_news {
            self.job.announce(self.fire.record.clone());
        }
        if status == FireStatus::Failed {
            return self.report_failure().await;
        } else if status.is_finished() {
            self.commit(OpenFire::close).await;
            return;
        }
        let Err(exit) = self.attempts(adopted).await;
        let has_no_heir = self.job.anonymous && (self.job.release.is_cancelled() || self.job.abandon.is_cancelled());
        let outcome = match exit {
            Exit::Finished(outcome) => outcome,
            Exit::LetGo if !has_no_heir => return self.release().await,
            Exit::Cancelled | Exit::LetGo => {
                self.definition.task.discard(&self.fire.record.fire_id).await;
                Err(Error::cancelled())
            }
        };
        self.finish(outcome).await;
    }

    async fn attempts(&mut self, adopted: bool) -> Result<Infallible, Exit> {
        if adopted && self.fire.record.retry_at.is_none() && !self.definition.task.is_resumable() {
            let message = "the fire was interrupted with an unknown outcome, and the job is not marked idempotent";
            return Err(Exit::Finished(Err(Error::new(ErrorCode::ToolExecutionFailed, message))));
        }
        let mut continues = adopted;
        loop {
            let waited = self.fire.record.status == FireStatus::Waiting;
            if waited {
                self.await_decision().await?;
            }
            self.back_off().await?;
            let retries = self.fire.record.is_retry() && !waited;
            match self.attempt(std::mem::replace(&mut continues, true), retries).await? {
                End::Finished(Ok(output)) => return Err(Exit::Finished(Ok(output))),
                End::Finished(Err(error)) => self.plan_retry(error.with_partial_run(None))?,
                End::Waiting => self.fire.record.status = FireStatus::Waiting,
                End::Interrupted(error) => {
                    if error.code == ErrorCode::Storage {
                        self.store_failed(error);
                    }
                    self.rest(sleep(STORE_PAUSE)).await?;
                    continue;
                }
            }
            self.save().await?;
            self.job.announce(self.fire.record.clone());
        }
    }

    async fn attempt(&mut self, continues: bool, retries: bool) -> Result<End, Exit> {
        // A fire that has been worked on is entered however late it is: only its task knows whether it has an outcome.
        if self.token.is_cancelled() && !continues {
            return Err(Exit::Cancelled);
        }
        let deadline = self.deadline();
        let retries = retries && !self.token.is_cancelled() && !deadline.remaining().is_zero();
        let (record, token) = (&self.fire.record, self.token.child_token());
        let (id, scheduled_at, attempt) = (record.fire_id.clone(), record.scheduled_at, record.attempt);
        let fire = Fire { id, scheduled_at, attempt, deadline, token: token.clone() };
        let (release, halt) = (self.job.release.clone(), CancellationToken::new());
        let mut work = self.definition.task.attempt(Attempt { fire, continues, retries, release, halt: halt.clone() });
        let Some(attempted) = self.while_owned(&mut work).await else {
            halt.cancel();
            token.cancel();
            return Err(Exit::LetGo);
        };
        drop(work);
        self.fire.record.usage = attempted.usage.or(self.fire.record.usage);
        Ok(attempted.end)
    }

    /// A fresh total; for a retry, no later than the job's next fire, which may have passed.
    fn deadline(&self) -> Deadline {
        let next_fire = self.fire.retry_until.filter(|_| self.fire.record.is_retry());
        let cut_off =
            next_fire.map(|next_fire| Deadline::after(retry_bound(self.engine.store.clock().now(), next_fire)));
        Deadline::after(self.definition.task.total()).earlier(cut_off)
    }

    fn plan_retry(&mut self, error: Error) -> Result<(), Exit> {
        let (until, now) = (self.fire.retry_until, self.engine.store.clock().now());
        let planned = self.fire.record.plan_retry(&self.definition.retry, error, until, now);
        planned.map_err(|error| Exit::Finished(Err(error)))
    }

    async fn back_off(&mut self) -> Result<(), Exit> {
        let Some(retry_at) = self.fire.record.retry_at else { return Ok(()) };
        self.rest(sleep(between(self.engine.store.clock().now(), retry_at))).await?;
        let begun = self.fire.record.begin_retry(self.fire.retry_until, self.engine.store.clock().now());
        begun.map_err(|error| Exit::Finished(Err(error)))?;
        self.save().await
    }

    async fn await_decision(&mut self) -> Result<(), Exit> {
        self.rest(self.definition.task.decided(&self.fire.record.fire_id)).await?;
        // Waiting for a person is not execution time, so it is the next fire from now that ends the retries.
        let next_fire = |fire: &OpenFire, tx: &Tx<'_>| Ok(JobRow::load(tx, fire.job, None)?.and_then(|job| job.due()));
        self.fire.retry_until = self.commit(next_fire).await.ok_or(Exit::LetGo)?;
        self.fire.record.status = FireStatus::Running;
        self.save().await
    }

    async fn finish(mut self, outcome: Result<Option<Value>>) {
        self.fire.record.finish(outcome, self.engine.store.clock().now());
        let failed = self.fire.record.status == FireStatus::Failed;
        // The fire stays open until `on_error` has returned, so that a crash cannot swallow the alert.
        let owed = failed && lock(&self.job.callbacks).on_error.is_some();
        let write = move |fire: &OpenFire, tx: &Tx<'_>| {
            let owned = if owed { fire.update(tx)? } else { fire.close(tx)? };
            owned.then(|| fire.count(tx).and_then(|()| fire.job_needs_tick(tx))).transpose()
        };
        let Some(wake_job) = self.commit(write).await.flatten() else { return };
        self.wake_job = wake_job;
        self.job.announce(self.fire.record.clone());
        if owed {
            self.engine.wake(self.job.id);
            self.report_failure().await;
        } else if failed {
            self.log_failure();
        }
    }

    async fn report_failure(&self) {
        let report = async {
            let _turn = self.job.reporting.lock().await;
            let on_error = lock(&self.job.callbacks).on_error.clone();
            match on_error {
                Some(on_error) => self.engine.threads.call(on_error, Arc::new(self.fire.record.clone())).await,
                None => {
                    self.log_failure();
                    true
                }
            }
        };
        match self.job.abandon.run_until_cancelled(report).await {
            Some(true) => drop(self.commit(OpenFire::close).await),
            _ => self.release().await,
        }
    }

    fn store_failed(&self, error: Error) {
        tracing::error!(%error, "a fire is held up until the store can be written");
        self.job.store_failed(error);
    }

    fn log_failure(&self) {
        let error = self.fire.record.error.as_ref().map(tracing::field::display);
        tracing::error!(fire = self.fire.record.fire_id, attempts = self.fire.record.attempt, error, "a job failed");
    }

    async fn release(&self) {
        let fire = self.fire.clone();
        // If this fails, the fire is free once the lease has run out.
        drop(self.engine.store.write(move |tx| fire.release(tx)).await);
    }

    async fn save(&self) -> Result<(), Exit> {
        if self.commit(OpenFire::update).await == Some(true) { Ok(()) } else { Err(Exit::LetGo) }
    }

    /// Writes until the store takes it or the job is abandoned: a failing store is never a fire's outcome.
    ///
    /// Each write is fenced by the fire's own row, so a result in hand outlives a lost lease unless another process
    /// has in fact taken the fire.
    async fn commit<T, F>(&self, write: F) -> Option<T>
    where
        T: Send + 'static,
        F: Fn(&OpenFire, &Tx<'_>) -> Outcome<T> + Copy + Send + 'static,
    {
        loop {
            let fire = self.fire.clone();
            match self.engine.store.write(move |tx| write(&fire, tx)).await {
                Ok(value) => return Some(value),
                Err(error) => self.store_failed(error),
            }
            self.job.abandon.run_until_cancelled(sleep(STORE_PAUSE)).await?;
        }
    }

    /// A wait between attempts, which any kind of stop ends.
    async fn rest(&self, wait: impl Future<Output = ()>) -> Result<(), Exit> {
        tokio::select! {
            biased;
            () = self.token.cancelled() => Err(Exit::Cancelled),
            () = self.job.release.cancelled() => Err(Exit::LetGo),
            waited = self.while_owned(wait) => waited.ok_or(Exit::LetGo),
        }
    }

    async fn while_owned<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.lease.lost().cancelled() => None,
            () = self.job.abandon.cancelled() => None,
            value = work => Some(value),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        lock(&self.job.running).remove(&self.fire.number);
        if self.wake_job {
            self.engine.wake(self.job.id);
        }
    }
}
