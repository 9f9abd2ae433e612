//! The claims of fires whose tick has not been confirmed.
//!
//! A commit that reports a failure may have happened. The fire then has this process as its owner, but no worker. All
//! schedulers of a store share that owner, so the fire's row cannot tell that case from a fire that is at work. This
//! list can, and a later tick gives such a fire its worker.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use super::job_id::JobId;
use super::sync::lock;

/// How a tick came by a fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The tick started it.
    Started,
    /// Its last owner released it.
    Released,
    /// Its last owner died or froze.
    Crashed,
}

/// Goes with a tick's result, so it is dropped early only if the tick fails.
#[derive(Default)]
pub(crate) struct TickToken(Arc<()>);

/// Each claim by its job and its fire's number.
#[derive(Default)]
pub(crate) struct FireClaims(Mutex<HashMap<(JobId, u64), Claim>>);

struct Claim {
    origin: Origin,
    tick: Weak<()>,
}

impl FireClaims {
    /// Notes a claim. The tick's transaction calls it, under the job's lock.
    pub(crate) fn add(&self, job: JobId, number: u64, origin: Origin, tick: &TickToken) {
        lock(&self.0).insert((job, number), Claim { origin, tick: Arc::downgrade(&tick.0) });
    }

    /// Forgets a claim that has got its worker.
    pub(crate) fn confirm(&self, job: JobId, number: u64) {
        lock(&self.0).remove(&(job, number));
    }

    /// The origin of this fire's latest claim, if the tick that made it has reported a failure.
    pub(crate) fn of_failed_tick(&self, job: JobId, number: u64) -> Option<Origin> {
        lock(&self.0).get(&(job, number)).filter(|claim| claim.tick.strong_count() == 0).map(|claim| claim.origin)
    }
}
