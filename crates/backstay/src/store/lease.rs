//! Who owns claimed work. The rules that renew and end a lease are in `durable::lease`.

use std::sync::{Arc, Mutex};

use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::active::ActiveWork;
use super::sync::lock;
use crate::error::Error;

/// The identity under which an open store claims work. It has a row in the database for as long as its lease lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub(crate) struct Owner(pub(super) i64);

/// Keeps the store's lease renewed for as long as any clone is held.
///
/// Dropping it does not release what was claimed under it, because other work may keep the lease alive. Each claim needs
/// a release of its own.
#[derive(Clone)]
pub(crate) struct Lease(Arc<LeaseState>);

struct LeaseState {
    owner: Owner,
    lost: CancellationToken,
    renewal_failure: RenewalFailure,
    expiry: Expiry,
    active: Arc<ActiveWork>,
    _announce_unused: DropGuard,
}

/// Why the latest renewal failed, if it did.
pub(crate) type RenewalFailure = Arc<Mutex<Option<Error>>>;

/// Until when no other process can have found the lease lapsed.
pub(crate) type Expiry = Arc<Mutex<Instant>>;

impl Lease {
    pub(crate) fn owner(&self) -> Owner {
        self.0.owner
    }

    /// Fires when another process may have taken over: it removed this owner, or the lease was not renewed in time.
    pub(crate) fn lost(&self) -> &CancellationToken {
        &self.0.lost
    }

    pub(crate) fn renewal_failure(&self) -> &RenewalFailure {
        &self.0.renewal_failure
    }

    pub(crate) fn expiry(&self) -> &Expiry {
        &self.0.expiry
    }

    /// What the lease's store is working on in this process.
    pub(crate) fn active(&self) -> &ActiveWork {
        &self.0.active
    }
}

/// A store's lease, while it has one.
#[derive(Default)]
pub(crate) struct CurrentLease {
    lease: Mutex<Option<Lease>>,
    /// Held by the one task that is getting a new lease.
    pub(crate) starting: tokio::sync::Mutex<()>,
}

impl CurrentLease {
    /// The lease, unless it has been lost.
    pub(crate) fn get(&self) -> Option<Lease> {
        lock(&self.lease).clone().filter(|lease| !lease.lost().is_cancelled())
    }

    /// `unused` is fired when the last clone of the lease is dropped.
    pub(crate) fn begin(
        &self,
        owner: Owner,
        expiry: Instant,
        active: Arc<ActiveWork>,
        unused: CancellationToken,
    ) -> Lease {
        let lease = Lease(Arc::new(LeaseState {
            owner,
            lost: CancellationToken::new(),
            renewal_failure: Arc::default(),
            expiry: Arc::new(Mutex::new(expiry)),
            active,
            _announce_unused: unused.drop_guard(),
        }));
        *lock(&self.lease) = Some(lease.clone());
        lease
    }

    /// Ends this owner's lease if no work holds it, and says whether it did.
    pub(crate) fn end_if_idle(&self, owner: Owner) -> bool {
        lock(&self.lease).take_if(|lease| lease.owner() == owner && Arc::strong_count(&lease.0) == 1).is_some()
    }

    /// Lets a lease that was lost be dropped with its last piece of work.
    pub(crate) fn forget(&self, owner: Owner) {
        lock(&self.lease).take_if(|lease| lease.owner() == owner);
    }

    /// Ends the lease, and gives its owner unless it was lost already.
    pub(crate) fn end(&self) -> Option<Owner> {
        let lease = lock(&self.lease).take().filter(|lease| !lease.lost().is_cancelled())?;
        lease.lost().cancel();
        Some(lease.owner())
    }
}
