//! The answers of `stored.rs` in a build that has no stores.

use super::Batch;
use crate::error::Result;
use crate::policy::Spend;

impl Batch {
    pub(super) async fn begin(&self) -> Result<Spend> {
        Ok(Spend::default())
    }

    pub(super) async fn end(&self) {}

    pub(super) async fn has_run(&self, _run_id: &str) -> Result<bool> {
        Ok(false)
    }

    pub(super) async fn was_cancelled_on_request(&self, _run_id: &str) -> Result<bool> {
        Ok(false)
    }

    pub(super) fn is_store_shutting_down(&self) -> bool {
        false
    }
}
