//! Where runs, jobs and their history are kept, so that they outlast a process.
//!
//! [`Store`] is the handle. Several processes may share one store.

// With no database compiled in, only the types are of use.
#![cfg_attr(not(feature = "sqlite"), allow(dead_code, unused_imports))]

mod active;
mod backend;
#[cfg(feature = "sqlite")]
mod copy;
#[cfg(feature = "jobs")]
pub(crate) mod fire_claims;
mod handle;
mod hints;
#[cfg(feature = "jobs")]
mod job_id;
#[cfg(feature = "jobs")]
pub(crate) mod jobs;
mod lease;
#[cfg_attr(not(feature = "web"), allow(dead_code))]
mod live;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub(crate) mod open;
#[cfg(feature = "postgres")]
mod postgres;
mod rows;
#[cfg(feature = "sqlite")]
mod sqlite;
mod stored;
pub(crate) mod summary;
mod sync;
mod timeline;

pub(crate) use active::{ActiveRun, ActiveWork, SUSPECT_PERMITS};
pub(crate) use backend::{Append, Appended, Reads, Tx};
#[cfg(feature = "sqlite")]
pub use copy::Imported;
pub(crate) use handle::WeakStore;
pub use handle::{Store, StoreBuilder};
#[cfg(feature = "web")]
pub(crate) use hints::Subscription;
pub(crate) use hints::{POLL, Topic};
pub(crate) use lease::{Expiry, Lease, Owner, RenewalFailure};
#[cfg(feature = "web")]
pub(crate) use live::{Draft, LiveDraft};
pub(crate) use rows::{Commit, JournalText, NewRun, RunKey, RunRow};
pub use stored::{StoredDecision, StoredRun};
pub(crate) use summary::CANCELLED_ON_REQUEST;
pub use summary::{Activity, RunFilter, RunSummary, StoredStatus};
#[cfg(feature = "web")]
pub(crate) use sync::WeakMap;
pub(crate) use sync::lock;
pub use timeline::{TimelineEntry, TimelineEvent};

pub use crate::durable::Conversation;
