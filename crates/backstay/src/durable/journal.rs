//! The journal of a run that this process has claimed.

use std::sync::{Arc, Mutex};

use futures_util::future::{BoxFuture, OptionFuture};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::claim::Grant;
use super::crashes;
use super::release::{Ownership, RETRY_PAUSE, Unsaved};
use super::shutdown::shutting_down;
use crate::agent::journal::{Claim, Journal, ReleaseSignals};
use crate::error::{Error, ErrorCode, Result};
use crate::policy::Deadline;
use crate::run::{Entry, RunLog};
use crate::store::{Append, Appended, Commit, Lease, RunKey, Store, Topic, lock};

pub(super) struct OwnedJournal {
    store: Store,
    lease: Lease,
    run_id: String,
    /// `None` if the run is only read.
    key: Option<RunKey>,
    is_sub_agent: bool,
    has_unfinished_inner_runs: bool,
    signals: Option<ReleaseSignals>,
    token: CancellationToken,
    deadline: Deadline,
    new_records: Topic,
    state: Mutex<State>,
}

struct State {
    /// Dropping it releases the run.
    ownership: Option<Ownership>,
    /// How many records this journal knows to be in the store, once it has tried to append.
    committed: Option<usize>,
    /// The next commit resumes a job's failed run, which the job has to hear of.
    reopens_fire: bool,
    /// Keeps other suspects waiting until this run has made progress.
    suspect_permit: Option<OwnedSemaphorePermit>,
    /// The outer run whose crashes this run's next progress cancels.
    crashed_outer_run: Option<String>,
}

impl OwnedJournal {
    pub(super) fn new(
        mut ownership: Ownership,
        claim: &Claim,
        grant: &Grant,
        suspect_permit: Option<OwnedSemaphorePermit>,
    ) -> Self {
        ownership.needs_release = grant.owned.is_some();
        Self {
            store: ownership.store.clone(),
            lease: ownership.lease.clone(),
            run_id: claim.run_id.clone(),
            key: grant.owned,
            is_sub_agent: !claim.outer_runs.is_empty(),
            has_unfinished_inner_runs: grant.has_unfinished_inner_runs,
            signals: claim.release.clone(),
            token: claim.token.clone(),
            deadline: claim.deadline,
            new_records: Topic::Journal(claim.run_id.clone()),
            state: Mutex::new(State {
                ownership: Some(ownership),
                committed: None,
                reopens_fire: grant.reopens_fire,
                suspect_permit,
                crashed_outer_run: grant.crashed_outer_run.clone(),
            }),
        }
    }

    async fn commit(&self, log: &RunLog, from: usize) -> Result<()> {
        let run = self.key.ok_or_else(|| self.lease.lost_error())?;
        let commit = Commit::step(log, from)?;
        let is_progress = commit.is_progress;
        let releases = commit.release.is_some();
        let reopens = {
            let mut state = lock(&self.state);
            state.committed = Some(from);
            std::mem::take(&mut state.reopens_fire)
        };
        let append = Arc::new(Append { run, owner: self.lease.owner(), commit, reopens });
        let cancel_requested = self.append_patiently(append, log, from).await?;
        self.store.publish(&self.new_records);

        let crashed_outer_run = {
            let mut state = lock(&self.state);
            state.committed = Some(log.records().len());
            if let Some(ownership) = &mut state.ownership {
                // The release also carries out a late request to cancel, and ends the sub-agents that were left.
                ownership.needs_release = !releases || cancel_requested || self.has_unfinished_inner_runs;
            }
            state.suspect_permit.take_if(|_| is_progress);
            state.crashed_outer_run.take_if(|_| is_progress)
        };
        if cancel_requested {
            // Sooner than the next poll, so that no tool starts after a cancellation that was committed first.
            self.token.cancel();
        }
        if let Some(outer_id) = crashed_outer_run {
            // If this fails, the outer run's own next step clears its count.
            drop(self.store.write(move |tx| crashes::record_progress(tx, &outer_id)).await);
        }
        Ok(())
    }

    /// Appends, and says whether someone has asked to cancel the run. While the store fails, this keeps trying until
    /// the run's deadline if giving up would lose the work of a tool, or if the store is only busy.
    async fn append_patiently(&self, append: Arc<Append>, log: &RunLog, from: usize) -> Result<bool> {
        let mut give_up_at = None;
        loop {
            if self.lease.lost().is_cancelled() {
                return Err(self.lease.lost_error());
            }
            let error = match self.store.append(Arc::clone(&append)).await {
                Ok(Appended::Written { cancel_requested }) => return Ok(cancel_requested),
                Ok(Appended::LeaseLost) => return Err(self.lease.mark_lost()),
                Ok(Appended::NotOwner) => return Err(self.lease.lost_error()),
                Err(error) => error,
            };
            let is_worth_waiting = has_tool_work(log, from) || error.retryable && from > 0;
            if !is_worth_waiting || self.token.is_cancelled() {
                return Err(error);
            }
            let give_up_at = *give_up_at.get_or_insert_with(|| {
                tracing::warn!(run_id = self.run_id, %error, "a run is held up until the store can be written");
                self.run_deadline(log)
            });
            if Instant::now() >= give_up_at {
                return Err(error);
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    fn run_deadline(&self, log: &RunLog) -> Instant {
        let own =
            log.total_bound().map(|total| Deadline::with_time_left(total, total.value.saturating_sub(log.elapsed())));
        self.deadline.earlier(own).instant()
    }
}

/// Whether the records from `from` on hold a tool's result, or a tool that started before them is still running.
fn has_tool_work(log: &RunLog, from: usize) -> bool {
    let entries = || log.records().iter().skip(from).map(|record| &record.entry);
    let about_to_start = entries().filter(|entry| matches!(entry, Entry::ToolStarted(_))).count();
    entries().any(|entry| matches!(entry, Entry::ToolFinished(..))) || log.machine().running().count() > about_to_start
}

impl Journal for OwnedJournal {
    fn append<'a>(&'a self, log: &'a RunLog, from: usize) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.commit(log, from))
    }

    fn overwrite<'a>(&'a self, log: &'a RunLog, number: usize) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let (Some(key), Some(record)) = (self.key, log.records().get(number).cloned()) else { return Ok(()) };
            let lease = self.lease.clone();
            self.store.write(move |tx| lease.check(tx).and_then(|()| tx.redact_record(key, number, &record))).await
        })
    }

    fn confirm_owned(&self) -> BoxFuture<'_, Result<Instant>> {
        Box::pin(self.store.confirm(&self.lease))
    }

    fn draining(&self) -> Option<Error> {
        if self.signals.as_ref().is_some_and(|signals| signals.drain.is_cancelled()) {
            return Some(released_by_manager());
        }
        (self.store.is_shutting_down() && !self.is_sub_agent).then(shutting_down)
    }

    fn stopped(&self) -> BoxFuture<'_, Error> {
        Box::pin(async {
            let by_manager = OptionFuture::from(self.signals.as_ref().map(|signals| signals.stop.cancelled()));
            tokio::select! {
                () = self.lease.lost().cancelled() => self.lease.lost_error(),
                () = self.store.active().stopped.cancelled() => shutting_down(),
                Some(()) = by_manager => released_by_manager(),
            }
        })
    }

    fn release<'a>(&'a self, log: &'a RunLog) -> BoxFuture<'a, ()> {
        let mut state = lock(&self.state);
        let unsaved = state.committed.and_then(|from| Unsaved::of(log, from, self.run_deadline(log)));
        let saving = state.ownership.take().and_then(|ownership| ownership.release_with(unsaved?));
        // A caller that cancels stops waiting, and the results are still saved in the background.
        Box::pin(async { drop(self.token.run_until_cancelled(OptionFuture::from(saving)).await) })
    }
}

fn released_by_manager() -> Error {
    Error::new(ErrorCode::Cancelled, "the scheduler has released the fire; its run is kept, for the next to continue")
}
