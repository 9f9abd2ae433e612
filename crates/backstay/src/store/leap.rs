//! A step of the wall clock, or a suspend, makes every lease look old at once, though no owner has been silent.

use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::{Micros, Outcome, Sql, Tx, lock};

const SMALLEST_LEAP: Duration = Duration::from_secs(1);

/// The last reading of the wall clock and of the steady one.
#[derive(Default)]
pub(super) struct Leaps(Mutex<Option<(Timestamp, Instant)>>);

impl Leaps {
    /// If the wall clock has leapt forward since the last call, a write that takes the leap off each lease's age.
    pub(super) fn check(&self, now: Timestamp) -> Option<impl FnOnce(&Tx<'_>) -> Outcome<()> + use<>> {
        let (wall, steady) = lock(&self.0).replace((now, Instant::now()))?;
        let leap = Duration::try_from(now.duration_since(wall)).ok()?.checked_sub(steady.elapsed())?;
        let micros = i64::try_from(leap.as_micros()).ok().filter(|_| leap >= SMALLEST_LEAP)?;
        let sql = "UPDATE owners SET renewed_at = min(renewed_at + ?, ?)";
        Some(move |tx: &Tx<'_>| tx.run(sql, (micros, Micros(tx.now))).map(drop))
    }
}
