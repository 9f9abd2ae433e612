//! What people do with a stored run, by its id and from any process: decide on its calls, or cancel it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::amend::{self, lock_existing, no_such_run};
use crate::error::{Error, Result};
use crate::run::{Decision, RunLog};
use crate::secret::Redactor;
use crate::store::{ActiveWork, Store, StoredStatus, Topic};

impl Store {
    /// Records that `by` decided on the call with this [`PendingCall::id`](crate::agent::PendingCall::id). The first
    /// decision wins, and a later one is a [conflict](Error::is_conflict). Once every call is decided,
    /// [`recover`](Self::recover) or [`Agent::resume`](crate::Agent::resume) continues the run.
    ///
    /// The secrets of the agents that were built with this store are removed from the decision before it is written.
    pub async fn decide(&self, run_id: &str, call_id: &str, decision: Decision, by: &str) -> Result<()> {
        let mut redactor = Redactor::default();
        if decision.has_text()
            && let Some(run) = self.run(run_id).await?
        {
            redactor = self.secrets().redactor(&run.summary.agent, run.log.context()).await;
        }
        let run_id = run_id.to_owned();
        let call_id = call_id.to_owned();
        let by = by.to_owned();
        self.write(move |tx| {
            let run = lock_existing(tx, &run_id)?;
            let decide =
                |log: &RunLog| Ok(vec![log.redacted_decision(&call_id, decision, &by, tx.now(), &redactor)?]);
            match amend::amend(tx, &run, decide)? {
                Some(StoredStatus::Running) => tx.hint(Topic::Recoverable),
                Some(_) => {}
                // The run has yet to commit its input. The error undoes its deletion.
                None => return Err(no_such_run(&run_id)),
            }
            Ok(())
        })
        .await
    }

    /// Cancels a run that is running or waiting. If a process is driving it, that stops within a second. A run that is
    /// over is a [conflict](Error::is_conflict).
    pub async fn cancel(&self, run_id: &str) -> Result<()> {
        match self.cancel_if_unfinished(run_id).await? {
            true => Ok(()),
            false => Err(Error::conflict(format!("the run `{run_id}` is over already"))),
        }
    }

    /// Returns false if the run is over.
    pub(crate) async fn cancel_if_unfinished(&self, run_id: &str) -> Result<bool> {
        let lease = self.lease().await?;
        let id = run_id.to_owned();
        let cancelling = self.write(move |tx| {
            let mut run = lock_existing(tx, &id)?;
            if run.status.is_finished() {
                return Ok(false);
            }
            if lease.is_driven(tx, &run)? {
                run.cancel_requested = true;
                tx.save_run(&run)?;
                tx.hint(Topic::CancelRequests);
            } else {
                amend::cancel_on_request(tx, run)?;
            }
            Ok(true)
        });
        let was_unfinished = cancelling.await?;
        if was_unfinished {
            self.active().cancel_run(run_id);
        }
        Ok(was_unfinished)
    }

    /// While this process drives any run, one task looks for other processes' requests to cancel those runs.
    pub(super) fn watch_for_cancel_requests(&self) {
        if !self.is_shared() || self.active().watches_cancel_requests.swap(true, Ordering::AcqRel) {
            return;
        }
        let store = self.downgrade();
        let watching = Watching(Arc::clone(self.active()));
        let mut requests = self.subscribe(Topic::CancelRequests);
        tokio::spawn(async move {
            loop {
                requests.changed().await;
                let Some(store) = store.upgrade() else { return };
                if !store.active().has_runs() {
                    drop(watching);
                    // A run may have been claimed between the look and the drop, and found this task still watching.
                    if store.active().has_runs() {
                        store.watch_for_cancel_requests();
                    }
                    return;
                }
                // A read that fails is made again at the next poll.
                for run in store.read(|db| db.runs_to_cancel()).await.unwrap_or_default() {
                    store.active().cancel_run(&run.id);
                }
            }
        });
    }
}

/// Clears the flag when the watching task ends, even if that is because its runtime ends before the store does.
struct Watching(Arc<ActiveWork>);

impl Drop for Watching {
    fn drop(&mut self) {
        self.0.watches_cancel_requests.store(false, Ordering::Release);
    }
}
