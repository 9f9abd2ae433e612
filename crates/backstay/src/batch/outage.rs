//! Keeps a provider's bad spell from failing every row that is left.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::error::Error;

/// A provider that asks for more than this stops the batch.
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);

const SHORTEST_STREAK: usize = 20;

pub(super) struct Outage {
    paused_until: Mutex<Instant>,
    /// Rows that the provider failed, one after another.
    streak: AtomicUsize,
    longest_streak: usize,
}

impl Outage {
    /// One blip can fail all the rows in flight, so it takes two rounds of them to make an outage.
    pub(super) fn new(concurrency: usize) -> Self {
        let longest_streak = concurrency.saturating_mul(2).max(SHORTEST_STREAK);
        Self { paused_until: Mutex::new(Instant::now()), streak: AtomicUsize::new(0), longest_streak }
    }

    /// Holds all rows back for as long as `error` asks, and says whether it asks. An `Err` stops the batch.
    pub(super) fn heed(&self, error: &Error) -> Result<bool, Error> {
        let Some(hint) = error.retry_after().filter(|hint| error.retryable && !hint.is_zero()) else {
            return Ok(false);
        };
        if hint > LONGEST_PAUSE {
            return Err(error.clone());
        }
        let mut until = self.until();
        *until = (*until).max(Instant::now() + hint);
        Ok(true)
    }

    /// How much of the pause is left.
    pub(super) fn pause(&self) -> Duration {
        self.until().saturating_duration_since(Instant::now())
    }

    /// Takes a row's failure, if it had one that is the provider's. An `Err` stops the batch.
    pub(super) fn count(&self, failure: Option<&Error>) -> Result<(), Error> {
        let Some(error) = failure else {
            self.streak.store(0, Ordering::Relaxed);
            return Ok(());
        };
        if self.streak.fetch_add(1, Ordering::Relaxed).saturating_add(1) < self.longest_streak {
            return Ok(());
        }
        let mut error = error.clone();
        error.message = format!("{} rows in a row have failed, the last with: {}", self.longest_streak, error.message);
        Err(error)
    }

    fn until(&self) -> MutexGuard<'_, Instant> {
        self.paused_until.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
