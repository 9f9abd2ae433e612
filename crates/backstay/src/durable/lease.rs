//! One lease for all the runs and fires of an open store.
//!
//! Work is claimed by writing an [`Owner`] beside it. One heartbeat renews the owner's row. Whoever finds the owner dead
//! or lapsed deletes that row, which fences it: a write for claimed work first checks that the row is still there.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, ErrorCode, Result};
use crate::store::{Expiry, Lease, Owner, RenewalFailure, RunRow, Store, Tx, WeakStore, lock};

impl Store {
    /// The store's lease. It costs a commit only when the store was idle or has lost its last one.
    pub(crate) async fn lease(&self) -> Result<Lease> {
        let current = &self.0.lease;
        if let Some(lease) = current.get() {
            return Ok(lease);
        }
        // Behind a locked store, the callers that queue here would each wait for a busy_timeout in turn.
        let turn = timeout(self.0.settings.busy_timeout, current.starting.lock()).await;
        let _turn = turn.map_err(|_| busy("the store gave no lease within its busy_timeout; it may be locked"))?;
        if let Some(lease) = current.get() {
            return Ok(lease);
        }
        let length = self.0.settings.lease;
        let added = self.write(move |tx| {
            remove_lapsed_owners(tx, None)?;
            Ok((tx.add_owner(length)?, std::time::Instant::now()))
        });
        // The lease began with the write, which may be a while before this task hears of it.
        let ((owner, sign_of_life), written) = added.await?;
        let began = Instant::now().checked_sub(written.elapsed()).unwrap_or_else(Instant::now);
        let unused = CancellationToken::new();
        let lease = current.begin(owner, began + length, self.active().clone(), unused.clone());

        let store = self.downgrade();
        let lost = lease.lost().clone();
        let failure = lease.renewal_failure().clone();
        let expiry = lease.expiry().clone();
        // The guard also ends the lease when the runtime shuts down before the store does.
        let end_lease = lost.clone().drop_guard();
        tokio::spawn(async move {
            lost.run_until_cancelled(heartbeat(&store, owner, length, &expiry, &failure)).await;
            drop(end_lease);
            if let Some(store) = store.upgrade() {
                store.0.lease.forget(owner);
            }
            // Work that has stopped may still be writing its results. Until it has, the owner must not look dead, or
            // another process would take that work over the moment the store is back.
            unused.cancelled().await;
            drop(sign_of_life);
            // At the end of a shutdown, a write to a store that is down would only hold up the exit.
            let store = store.upgrade().filter(|store| !store.active().stopped.is_cancelled());
            if let Some(removal) = store.map(|store| store.write(move |tx| tx.remove_owner(owner))) {
                // If this fails, the next process to look finds the owner dead and removes it.
                drop(removal.await);
            }
        });
        Ok(lease)
    }

    /// Gives the present moment, if no other process can have taken `lease`'s work over by then.
    ///
    /// A commit's answer does not show that: this process may have been frozen since, and its heartbeat be yet to run.
    pub(super) async fn confirm(&self, lease: &Lease) -> Result<Instant> {
        loop {
            let now = Instant::now();
            if now < *lock(lease.expiry()) {
                return Ok(now);
            }
            let owner = lease.owner();
            if !self.renew_owner(owner).await? {
                return Err(lease.mark_lost());
            }
            *lock(lease.expiry()) = now + self.0.settings.lease;
        }
    }
}

/// Renews the lease until it is lost or no longer needed.
async fn heartbeat(store: &WeakStore, owner: Owner, length: Duration, expiry: &Expiry, failure: &RenewalFailure) {
    let between_renewals = length / 3;
    let after_failure = length / 15;
    let mut pause = between_renewals;
    loop {
        sleep(pause).await;
        let Some(store) = store.upgrade().filter(|store| !store.0.lease.end_if_idle(owner)) else { return };
        let asked = Instant::now();
        let renewal = store.renew_owner(owner);
        drop(store);
        let expires = *lock(expiry);
        pause = match timeout_at(expires, renewal).await {
            Ok(Ok(true)) => {
                *lock(expiry) = asked + length;
                *lock(failure) = None;
                between_renewals.saturating_sub(asked.elapsed())
            }
            Ok(Err(error)) if Instant::now() + after_failure < expires => {
                tracing::warn!(%error, "could not renew the store's lease");
                *lock(failure) = Some(error);
                after_failure
            }
            _ => return warn_of_loss(),
        };
    }
}

fn warn_of_loss() {
    tracing::warn!("lost the store's lease; this process gives up its runs and fires");
}

/// The error of a store that did not answer in time. Trying again may succeed.
pub(super) fn busy(message: &str) -> Error {
    let mut error = Error::new(ErrorCode::Storage, message);
    error.retryable = true;
    error
}

/// Fences the owners that are dead or have lapsed.
pub(super) fn remove_lapsed_owners(tx: &dyn Tx, except: Option<Owner>) -> Result<()> {
    let mut lapsed = tx.lock_lapsed_owners()?.into_iter().filter(|&owner| Some(owner) != except);
    lapsed.try_for_each(|owner| tx.remove_owner(owner))
}

impl Lease {
    /// The fence. A write for claimed work calls it first, and so commits nothing once the lease is lost.
    pub(crate) fn check(&self, tx: &dyn Tx) -> Result<()> {
        if self.lost().is_cancelled() || !tx.hold_owner(self.owner())? {
            return Err(self.mark_lost());
        }
        Ok(())
    }

    /// Stops all the work under this lease, and gives the error for that work.
    pub(super) fn mark_lost(&self) -> Error {
        if !self.lost().is_cancelled() {
            warn_of_loss();
            self.lost().cancel();
        }
        self.lost_error()
    }

    pub(super) fn lost_error(&self) -> Error {
        let lost = "this process lost its lease on the store, so another may have taken its work over";
        let message = match &*lock(self.renewal_failure()) {
            Some(cause) => format!("{}; {lost}", cause.message),
            None => lost.to_owned(),
        };
        Error::new(ErrorCode::Storage, message)
    }

    /// Whether work that `holder` claimed is still held, by this store or another. If not, `holder` is now fenced, and
    /// the work is free to claim in this transaction.
    pub(crate) fn is_held(&self, tx: &dyn Tx, holder: Option<Owner>) -> Result<bool> {
        match holder {
            None => Ok(false),
            Some(holder) if holder == self.owner() => Ok(true),
            Some(holder) => {
                remove_lapsed_owners(tx, Some(self.owner()))?;
                tx.hold_owner(holder)
            }
        }
    }

    /// Whether a live process drives `run`, be it this one or another.
    pub(super) fn is_driven(&self, tx: &dyn Tx, run: &RunRow) -> Result<bool> {
        match run.owner {
            Some(owner) if owner == self.owner() => Ok(self.active().has_run(&run.id)),
            other => self.is_held(tx, other),
        }
    }
}

/// Whether a live process drives the run of this id.
#[cfg(feature = "jobs")]
pub(crate) fn is_run_driven(tx: &dyn Tx, lease: &Lease, id: &str) -> Result<bool> {
    tx.run(id)?.map_or(Ok(false), |run| lease.is_driven(tx, &run))
}
