//! One fire, from its claim to its record.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::Instrument;

use super::local_job::{LocalJob, Work};
use super::shared::Engine;
use crate::agent::journal::ReleaseSignals;
use crate::durable::MOST_CRASHES;
use crate::error::{Error, ErrorCode, Result};
use crate::job::{AttemptReport, FireStatus, Progress, between, retry_bound};
use crate::policy::Deadline;
use crate::schedule::event::JobEvent;
use crate::schedule::stored::{Saved, close_fire, release_fire, save_fire};
use crate::schedule::task::{Attempt, Fire, Interrupted, Takeover};
use crate::store::fire_claims::Origin;
use crate::store::jobs::{FireRow, JobId};
use crate::store::{Lease, Tx, lock};

/// The pause after the store has failed.
const STORE_PAUSE: Duration = Duration::from_secs(1);

/// Why a worker stops before its fire has an outcome.
enum Stopped {
    /// The fire was cancelled while no attempt was in progress.
    Cancelled,
    /// The fire is for another worker to take over.
    Released,
}

pub(super) struct Worker {
    engine: Arc<Engine>,
    job: Arc<LocalJob>,
    work: Arc<Work>,
    lease: Lease,
    fire: FireRow,
    /// Cancels the fire.
    token: CancellationToken,
    /// Whether the job is to be ticked when this worker ends.
    wakes_job: bool,
    _holds_shutdown: TaskTrackerToken,
}

impl Worker {
    pub(super) fn spawn(
        engine: Arc<Engine>,
        job: Arc<LocalJob>,
        work: Arc<Work>,
        lease: Lease,
        fire: FireRow,
        origin: Origin,
    ) {
        let token = job.cancel.child_token();
        if fire.is_replaced {
            token.cancel();
        }
        lock(&job.running).insert(fire.number, token.clone());
        if origin == Origin::Started {
            job.announce(fire.record.clone());
        } else if !fire.record.status.is_finished() {
            job.emit(JobEvent::TakenOver(Arc::new(fire.record.clone())));
        }
        let span = tracing::info_span!("fire", job = job.name, fire = fire.record.fire_id);
        let _holds_shutdown = engine.store.hold_shutdown();
        let worker = Self { engine, job: job.clone(), work, lease, fire, token, wakes_job: true, _holds_shutdown };
        job.fires.spawn(worker.run(origin).instrument(span));
    }

    async fn run(mut self, origin: Origin) {
        let status = self.fire.record.status;
        // If the fire came to this status while no scheduler had it, nobody has announced that yet.
        let is_news = match status {
            FireStatus::Waiting | FireStatus::Failed => self.fire.record.resumed,
            _ => status.is_finished(),
        };
        if is_news {
            self.job.announce(self.fire.record.clone());
        }
        if status == FireStatus::Failed {
            return self.take_over_failure(origin).await;
        } else if status.is_finished() {
            self.commit(close_fire).await;
            return;
        }
        match self.make_attempts(origin).await {
            Ok(()) => {}
            Err(Stopped::Released) if self.job.can_be_taken_over() => return self.release().await,
            Err(Stopped::Released | Stopped::Cancelled) => {
                self.work.task.cancel_run(&self.fire.record.fire_id).await;
                self.fire.finish(Err(Error::cancelled()), self.now());
            }
        }
        self.commit_outcome().await;
    }

    /// Works until the fire has its outcome, which is not yet written then.
    async fn make_attempts(&mut self, origin: Origin) -> Result<(), Stopped> {
        let mut continues = origin != Origin::Started;
        let mut suspect_permit = None;
        if continues && self.fire.record.retry_at.is_none() {
            suspect_permit = self.take_over_attempt(origin).await?;
        }
        while !self.is_finished() {
            let has_waited = self.fire.record.status == FireStatus::Waiting;
            if has_waited {
                self.wait_for_decision().await?;
            }
            self.back_off().await?;
            if self.is_finished() {
                break;
            }
            let attempted = self.attempt(continues, self.fire.is_retry() && !has_waited).await?;
            continues = true;
            drop(suspect_permit.take());
            match attempted {
                Ok(report) => self.follow(report).await?,
                Err(Interrupted(error)) => {
                    if error.code == ErrorCode::Storage {
                        self.store_failed(error);
                    }
                    self.rest(sleep(STORE_PAUSE)).await?;
                }
            }
        }
        Ok(())
    }

    /// Fails the fire if the attempt that another process left must not be repeated. A closure that may be the cause of
    /// crashes gets a permit, which is to be held during the attempt.
    async fn take_over_attempt(&mut self, origin: Origin) -> Result<Option<OwnedSemaphorePermit>, Stopped> {
        let crashes = self.crashes(origin);
        let refusal = match self.work.task.takeover() {
            // A run counts its own crashes.
            Takeover::Resume => return Ok(None),
            Takeover::Fail => {
                "the fire was interrupted with an unknown outcome, and the job is not marked idempotent".to_owned()
            }
            Takeover::Repeat if crashes >= MOST_CRASHES => {
                format!(
                    "the fire lost its process {crashes} times, so it is set aside: it may be what ends the process"
                )
            }
            Takeover::Repeat => {
                let permit = self.rest(self.engine.store.suspect_permit(crashes)).await?;
                // The crash count is saved only after the wait, so that a crash while waiting is not held against this fire.
                self.fire.driver.crashes = crashes;
                self.save().await?;
                return Ok(permit);
            }
        };
        let failure = Progress::UnknownOutcome(Error::new(ErrorCode::ToolExecutionFailed, refusal));
        self.follow(failure.into()).await?;
        Ok(None)
    }

    async fn attempt(&self, continues: bool, retries: bool) -> Result<Result<AttemptReport, Interrupted>, Stopped> {
        // A fire that has been worked on goes to its task even so: only the task knows whether it has an outcome.
        if self.token.is_cancelled() && !continues {
            return Err(Stopped::Cancelled);
        }
        let deadline = self.deadline();
        let retries = retries && !self.token.is_cancelled() && !deadline.remaining().is_zero();
        let record = &self.fire.record;
        let token = self.token.child_token();
        let fire = Fire {
            id: record.fire_id.clone(),
            scheduled_at: record.scheduled_at,
            attempt: record.attempt,
            deadline,
            token: token.clone(),
        };
        let stop = CancellationToken::new();
        let release = ReleaseSignals { drain: self.job.release.clone(), stop: stop.clone() };
        let mut work =
            self.work.task.attempt(Attempt { job: self.job.name.clone(), fire, continues, retries, release });
        self.while_owned(&mut work).await.ok_or_else(|| {
            // Fire `stop` before `token`, and both before `work` is dropped, so that a run is released and not cancelled.
            stop.cancel();
            token.cancel();
            Stopped::Released
        })
    }

    /// Enters an attempt's report. A back-off or a wait for a person is written and announced here.
    async fn follow(&mut self, report: AttemptReport) -> Result<(), Stopped> {
        let has_attempts_left = self.fire.record.attempt < self.work.retry.max_attempts();
        if has_attempts_left && matches!(report.progress, Progress::UnknownOutcome(_)) {
            tracing::warn!("the fire may have acted, so it is not retried; `idempotent()` says that a repeat is safe");
        }
        self.fire.driver.crashes = 0;
        self.fire.follow(report, &self.work.retry, self.now());
        if !self.is_finished() {
            self.save().await?;
            self.job.announce(self.fire.record.clone());
        }
        Ok(())
    }

    /// Each attempt has the task's whole bound. A retry also ends at the job's next fire, which may have passed.
    fn deadline(&self) -> Deadline {
        let next_fire = self.fire.retry_until.filter(|_| self.fire.is_retry());
        let cut_off = next_fire.map(|next_fire| Deadline::after(retry_bound(self.now(), next_fire)));
        Deadline::after(self.work.task.total()).earlier(cut_off)
    }

    async fn back_off(&mut self) -> Result<(), Stopped> {
        let Some(retry_at) = self.fire.record.retry_at else { return Ok(()) };
        self.rest(sleep(between(self.now(), retry_at))).await?;
        self.fire.end_back_off(self.now());
        if !self.is_finished() {
            self.save().await?;
        }
        Ok(())
    }

    async fn wait_for_decision(&mut self) -> Result<(), Stopped> {
        self.rest(self.work.task.decided(&self.fire.record.fire_id)).await?;
        // The first write only tells this worker when the job's next fire is now.
        let next_fire = self.save().await?.next_due;
        self.fire.end_wait(next_fire);
        self.save().await.map(drop)
    }

    async fn commit_outcome(mut self) {
        self.fire.driver.crashes = 0;
        let has_failed = self.fire.record.status == FireStatus::Failed;
        // The fire stays open until `on_error` has returned, so that a crash cannot swallow the alert.
        let owes_alert = has_failed && lock(&self.job.callbacks).on_error.is_some();
        let Some(saved) = self.commit(if owes_alert { save_fire } else { close_fire }).await else { return };
        self.wakes_job = saved.needs_tick;
        self.job.announce(self.fire.record.clone());
        if owes_alert {
            // The next fire need not wait for the callback.
            self.engine.wake(self.job.id);
            self.report_failure().await;
        } else if has_failed {
            self.log_failure();
        }
    }

    /// Calls `on_error` for a fire that failed in another process, unless the callback seems to end each process.
    async fn take_over_failure(mut self, origin: Origin) {
        let crashes = self.crashes(origin);
        self.fire.driver.crashes = crashes;
        if crashes >= MOST_CRASHES {
            tracing::error!(crashes, "a job's on_error has lost its process too often, and is not called again");
            self.log_failure();
            self.commit(close_fire).await;
        } else if self.save().await.is_ok() {
            self.report_failure().await;
        }
    }

    /// Calls `on_error`, and then closes the fire.
    async fn report_failure(&self) {
        let call = async {
            let _turn = self.job.on_error_turn.lock().await;
            let on_error = lock(&self.job.callbacks).on_error.clone();
            match on_error {
                Some(on_error) => self.engine.threads.call(on_error, Arc::new(self.fire.record.clone())).await,
                None => {
                    self.log_failure();
                    true
                }
            }
        };
        match self.job.release_now.run_until_cancelled(call).await {
            Some(true) => {
                self.commit(close_fire).await;
            }
            _ => self.release().await,
        }
    }

    /// A release that fails is tried again in the background. Otherwise the fire would stay with a lease that this
    /// process renews for its other work.
    async fn release(&self) {
        let store = self.engine.store.clone();
        let job = self.job.id;
        let fire = self.fire.clone();
        let release = move || {
            let fire = fire.clone();
            store.write(move |tx| release_fire(tx, job, &fire))
        };
        if let Err(error) = release().await {
            self.store_failed(error);
            tokio::spawn(self.lease.lost().clone().run_until_cancelled_owned(async move {
                sleep(STORE_PAUSE).await;
                while release().await.is_err() {
                    sleep(STORE_PAUSE).await;
                }
            }));
        }
    }

    async fn save(&self) -> Result<Saved, Stopped> {
        self.commit(save_fire).await.ok_or(Stopped::Released)
    }

    /// Repeats a write until the store takes it, so that a failing store is never a fire's outcome. `None` if another
    /// worker has the fire, or if it has to be released first.
    async fn commit(&self, write: fn(&dyn Tx, JobId, FireRow) -> Result<Option<Saved>>) -> Option<Saved> {
        loop {
            let job = self.job.id;
            let fire = self.fire.clone();
            match self.engine.store.write(move |tx| write(tx, job, fire)).await {
                Ok(saved) => return saved,
                Err(error) => self.store_failed(error),
            }
            self.job.release_now.run_until_cancelled(sleep(STORE_PAUSE)).await?;
        }
    }

    /// A wait between attempts, which any kind of stop ends.
    async fn rest<T>(&self, wait: impl Future<Output = T>) -> Result<T, Stopped> {
        tokio::select! {
            biased;
            () = self.token.cancelled() => Err(Stopped::Cancelled),
            () = self.job.release.cancelled() => Err(Stopped::Released),
            waited = self.while_owned(wait) => waited.ok_or(Stopped::Released),
        }
    }

    /// `None` if the lease is lost first, or the fire has to be released at once.
    async fn while_owned<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.lease.lost().cancelled() => None,
            () = self.job.release_now.cancelled() => None,
            value = work => Some(value),
        }
    }

    /// How many processes in a row have died in what the fire is doing, the last owner included.
    fn crashes(&self, origin: Origin) -> u32 {
        self.fire.driver.crashes.saturating_add((origin == Origin::Crashed).into())
    }

    fn is_finished(&self) -> bool {
        self.fire.record.status.is_finished()
    }

    fn now(&self) -> Timestamp {
        self.engine.store.clock().now()
    }

    fn store_failed(&self, error: Error) {
        tracing::error!(%error, "a fire is held up until the store can be written");
        self.job.store_failed(error);
    }

    fn log_failure(&self) {
        let record = &self.fire.record;
        let error = record.error.as_ref().map(tracing::field::display);
        tracing::error!(fire = record.fire_id, attempts = record.attempt, error, "a job failed");
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        lock(&self.job.running).remove(&self.fire.number);
        if self.wakes_job {
            self.engine.wake(self.job.id);
        }
    }
}
