//! One lease for all the runs and fires of an open store.
//!
//! Work is claimed by writing an [`Owner`] beside it. One heartbeat renews the owner's row, whoever finds it dead or
//! lapsed deletes the row, and every write for claimed work first checks that it is still there.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::fault::{Outcome, storage};
use super::runs::Active;
use super::{Inner, Owner, Roster, Store, Tx, lock};
use crate::error::{Error, Result};

/// Keeps the store's lease renewed for as long as it, or any other, is held.
///
/// Dropping it frees nothing while the store has other work: write the release of what it claimed.
#[derive(Clone)]
pub(crate) struct Lease(Arc<Term>);

struct Term {
    owner: Owner,
    lost: CancellationToken,
    roster: Arc<Roster>,
    runs: Arc<Active>,
}

/// A store's current lease, if it has one.
#[derive(Default)]
pub(super) struct Tenure {
    current: Mutex<Option<Lease>>,
    starting: tokio::sync::Mutex<()>,
}

impl Store {
    /// The store's lease. It costs a commit only when the store was idle or has lost its last one.
    pub(crate) async fn lease(&self) -> Result<Lease> {
        let Inner { tenure, settings, .. } = &*self.0;
        if let Some(lease) = tenure.held() {
            return Ok(lease);
        }
        // Those who queue here behind a locked store would each wait in turn; its bound covers them all.
        let turn = tokio::time::timeout(settings.busy_timeout, tenure.starting.lock()).await;
        let _turn = turn.map_err(|_| storage("the store gave no lease within its busy_timeout; it may be locked"))?;
        if let Some(lease) = tenure.held() {
            return Ok(lease);
        }
        let (length, roster) = (settings.lease, self.roster());
        let ((owner, sign_of_life), age) =
            self.write(move |tx| Ok((roster.enrol(tx, length)?, std::time::Instant::now()))).await?;
        let renewed = Instant::now().checked_sub(age.elapsed()).unwrap_or_else(Instant::now);
        let (lost, roster) = (CancellationToken::new(), self.roster());
        let lease =
            Lease(Arc::new(Term { owner, lost: lost.clone(), roster: roster.clone(), runs: self.0.runs.clone() }));
        *lock(&tenure.current) = Some(lease.clone());
        // The guard also covers a runtime that shuts down before the store does.
        let (store, guard) = (Arc::downgrade(&self.0), lost.clone().drop_guard());
        tokio::spawn(async move {
            lost.run_until_cancelled(heartbeat(&store, owner, length, renewed)).await;
            drop((guard, sign_of_life));
            let resigned = store.upgrade().map(|store| Store(store).write(move |tx| roster.fence(tx, owner)));
            // If this fails, whoever next looks finds the owner dead.
            drop(OptionFuture::from(resigned).await);
        });
        Ok(lease)
    }

    pub(crate) fn roster(&self) -> Arc<Roster> {
        Arc::clone(&self.0.roster)
    }
}

/// Renews until the lease is lost or no longer needed.
async fn heartbeat(store: &Weak<Inner>, owner: Owner, length: Duration, mut renewed: Instant) {
    let mut pause = length / 3;
    loop {
        sleep(pause).await;
        let Some(store) = store.upgrade().map(Store).filter(|store| !store.0.tenure.end_if_idle(owner)) else { return };
        let asked = Instant::now();
        let renewal = store.write(move |tx| owner.renew(tx));
        drop(store);
        pause = match timeout_at(renewed + length, renewal).await {
            Ok(Ok(true)) => {
                renewed = asked;
                (length / 3).saturating_sub(asked.elapsed())
            }
            Ok(Err(error)) if Instant::now() + length / 15 < renewed + length => {
                tracing::warn!(%error, "could not renew the store's lease");
                length / 15
            }
            _ => return warn_of_loss(),
        };
    }
}

fn warn_of_loss() {
    tracing::warn!("lost the store's lease; this process gives up its runs and fires");
}

impl Tenure {
    fn held(&self) -> Option<Lease> {
        lock(&self.current).clone().filter(|lease| !lease.lost().is_cancelled())
    }

    fn end_if_idle(&self, owner: Owner) -> bool {
        lock(&self.current).take_if(|lease| lease.owner() == owner && Arc::strong_count(&lease.0) == 1).is_some()
    }

    pub(super) fn end(&self) -> Option<Owner> {
        let lease = lock(&self.current).take()?;
        lease.lost().cancel();
        Some(lease.owner())
    }
}

impl Lease {
    pub(crate) fn owner(&self) -> Owner {
        self.0.owner
    }

    /// Fires when another process may have taken over: this one was fenced, or could not renew in time.
    pub(crate) fn lost(&self) -> &CancellationToken {
        &self.0.lost
    }

    /// The fence. A write for claimed work calls it first, and so commits nothing once the lease is lost.
    pub(crate) fn check(&self, tx: &Tx<'_>) -> Outcome<()> {
        if !self.lost().is_cancelled() && self.owner().is_fenced(tx)? {
            warn_of_loss();
            self.lost().cancel();
        }
        if self.lost().is_cancelled() { Err(Self::lost_error().into()) } else { Ok(()) }
    }

    pub(crate) fn lost_error() -> Error {
        storage("this process lost its lease on the store, so another may have taken its work over")
    }

    /// Whether work claimed by `holder` is still held, by this store or another. If not, `holder` is now fenced and
    /// the work is free to claim in this transaction.
    pub(crate) fn is_held(&self, tx: &Tx<'_>, holder: Option<Owner>) -> Outcome<bool> {
        let Some(other) = holder.filter(|&holder| holder != self.owner()) else { return Ok(holder.is_some()) };
        self.0.roster.fence_lapsed(tx, Some(self.owner()))?;
        Ok(!other.is_fenced(tx)?)
    }

    /// The runs that the lease's store drives.
    pub(super) fn runs(&self) -> &Active {
        &self.0.runs
    }
}
