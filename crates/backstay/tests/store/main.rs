#![cfg(all(unix, feature = "testing", feature = "schedule"))]
#![allow(missing_docs, clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

mod faults;
mod file;
mod fixture;
mod import;

use backstay::Store;
use backstay::schedule::{ScheduledJob, Scheduler};

/// A job that fires only when it is triggered.
async fn dormant(store: &Store, name: &str) -> backstay::Result<ScheduledJob> {
    Scheduler::new(store.clone()).at(jiff::Timestamp::MAX).name(name).invoke(|_| async { Ok(()) }).await
}
