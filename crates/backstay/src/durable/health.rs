//! Whether the store can take work.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::lease::busy;
use crate::error::Result;
use crate::store::Store;

/// A load balancer wants its answer sooner than a busy_timeout.
const PATIENCE: Duration = Duration::from_secs(3);

/// A result is given again for this long, so that a flood of checks costs one write.
const FRESH_FOR: Duration = Duration::from_secs(1);

impl Store {
    /// Fails if the store cannot be written now: it is full, locked for three seconds, or its file is gone. It makes a
    /// real write to find out, at most once a second.
    pub async fn check_health(&self) -> Result<()> {
        let mut latest = self.0.health.lock().await;
        if let Some((_, result)) = latest.as_ref().filter(|(checked, _)| checked.elapsed() < FRESH_FOR) {
            return result.clone();
        }
        let probe = timeout(PATIENCE, self.write(|tx| tx.write_probe())).await;
        let result = probe.unwrap_or_else(|_| Err(busy("the store took no write in three seconds; it may be locked")));
        *latest = Some((Instant::now(), result.clone()));
        result
    }
}
