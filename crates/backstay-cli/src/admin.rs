//! Where `runs` and `jobs` find theirs: in the store, or with `--temporal` on a fleet.

use backstay::Result;
use backstay::admin::Admin;

use crate::storage::{Location, Presence, StoreFlags};

impl StoreFlags {
    pub async fn admin(&self) -> Result<Box<dyn Admin>> {
        #[cfg(feature = "temporal")]
        if let Some(fleet) = self.fleet().await? {
            return Ok(Box::new(fleet));
        }
        Ok(Box::new(self.open_existing().await?))
    }

    /// Whether a `backstay serve` is there to do the work. `None` if that cannot be told, as on a database server, where an
    /// idle `serve` leaves no trace.
    pub async fn is_served(&self) -> Option<bool> {
        #[cfg(feature = "temporal")]
        if let Ok(Some(fleet)) = self.fleet().await {
            return fleet.has_workers().await.ok();
        }
        match self.location() {
            Location::File(_) => Some(self.open_existing().await.is_ok_and(|store| Presence::is_served(&store))),
            Location::Url(_) => None,
        }
    }
}
