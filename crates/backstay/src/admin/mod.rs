//! One interface to the runs and jobs of a [`Store`](crate::Store) or of a Temporal fleet, for a command, an API or an
//! admin page that works with either.
//!
//! ```no_run
//! use backstay::admin::Admin;
//! use backstay::store::{RunFilter, StoredStatus};
//!
//! async fn cancel_waiting_runs(admin: &dyn Admin) -> backstay::Result<()> {
//!     let mut waiting = RunFilter::default();
//!     waiting.status = Some(StoredStatus::Waiting);
//!     for run in admin.runs(waiting).await? {
//!         admin.cancel(&run.run_id).await?;
//!     }
//!     Ok(())
//! }
//! ```

mod interface;
mod store;

pub use interface::{Admin, AdminFuture};
