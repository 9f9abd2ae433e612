//! The one place that waits for another process's lock.
//!
//! SQLite's own busy handler is off. SQLite skips that handler where waiting could deadlock, and its long sleeps starve
//! a process whose neighbour writes often.

use std::time::{Duration, Instant};

use super::fault::busy;
use crate::error::Result;

/// Repeats `attempt` while the database is locked, until `timeout` after `since`.
pub(super) fn when_free<T>(since: Instant, timeout: Duration, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let gave_up = || {
        format!("another process has kept the store locked for the whole busy_timeout of {timeout:?}; it may be frozen")
    };
    retry_while_busy(since, timeout, attempt)?.ok_or_else(|| busy(gave_up()))
}

/// As [`when_free`], but gives `None` when the time is up.
pub(super) fn retry_while_busy<T>(
    since: Instant,
    timeout: Duration,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<Option<T>> {
    loop {
        match attempt() {
            // Of this backend's errors, only a locked database is retryable.
            Err(error) if error.retryable => {}
            result => return result.map(Some),
        }
        let waited = since.elapsed();
        if waited >= timeout {
            return Ok(None);
        }
        let pause = (waited / 8).clamp(Duration::from_micros(200), Duration::from_millis(10));
        std::thread::sleep(pause.mul_f64(0.5 + fastrand::f64()));
    }
}
