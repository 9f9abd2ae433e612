//! Where `runs` and `jobs` find theirs: in the store, or with `--temporal` on a fleet.

use backstay::Result;
use backstay::admin::Admin;

use crate::storage::{Presence, StoreFlags};

impl StoreFlags {
    pub async fn admin(&self) -> Result<Box<dyn Admin>> {
        #[cfg(feature = "temporal")]
        if let Some(fleet) = self.fleet().await? {
            return Ok(Box::new(fleet));
        }
        Ok(Box::new(self.open_existing().await?))
    }

    /// Whether a `backstay serve` is there to do the work. Only advice depends on it, so an error is not reported.
    pub async fn is_served(&self) -> bool {
        #[cfg(feature = "temporal")]
        if let Ok(Some(fleet)) = self.fleet().await {
            return fleet.has_workers().await.unwrap_or(true);
        }
        self.open_existing().await.is_ok_and(|store| Presence::is_served(&store))
    }
}
