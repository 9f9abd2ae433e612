//! The one place that waits for another process's lock. SQLite's own handler is off: it is skipped where waiting
//! could deadlock, and its long sleeps starve a process whose neighbour writes often.

use std::time::{Duration, Instant};

use super::fault::{Outcome, storage};

/// Repeats `attempt` while the database is locked, until `timeout` after `since`.
pub(super) fn when_free<T>(since: Instant, timeout: Duration, mut attempt: impl FnMut() -> Outcome<T>) -> Outcome<T> {
    loop {
        match attempt() {
            Err(fault) if fault.is_busy() => {}
            outcome => return outcome,
        }
        let waited = since.elapsed();
        if waited >= timeout {
            let message = format!(
                "another process has kept the store locked for the whole busy_timeout of {timeout:?}; it may be frozen"
            );
            return Err(storage(message).into());
        }
        let pause = (waited / 8).clamp(Duration::from_micros(200), Duration::from_millis(10));
        std::thread::sleep(pause.mul_f64(0.5 + fastrand::f64()));
    }
}
