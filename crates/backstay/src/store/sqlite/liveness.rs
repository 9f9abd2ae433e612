//! Which owners are alive. The wall clock has no say, so neither a step of that clock nor a suspend ends a lease.
//!
//! An owner has a row, which it renews, and a lock on an empty file beside the store. The system drops the lock of a
//! process that dies, so a death shows at once. An owner that is frozen, or whose lock file is gone, has lapsed once
//! this process has watched its row stand still for a whole lease.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use rusqlite::Connection;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::file;
use super::sql::Sql;
use crate::error::Result;
use crate::store::lease::Owner;
use crate::store::sync::lock;

/// What this process has seen of a store's owners.
pub(super) struct Liveness {
    database: Option<PathBuf>,
    /// The writer's thread keeps time by the store's runtime, whose clock a test may have paused.
    runtime: Option<Handle>,
    last_renewals: Mutex<HashMap<Owner, Renewal>>,
    /// When this process last came out of a long wait for the write lock.
    last_locked_out: Mutex<Option<Instant>>,
}

#[derive(Clone, Copy)]
struct Renewal {
    number: i64,
    first_seen: Instant,
}

impl Liveness {
    pub(super) fn new(database: Option<PathBuf>) -> Self {
        Self {
            database,
            runtime: Handle::try_current().ok(),
            last_renewals: Mutex::default(),
            last_locked_out: Mutex::default(),
        }
    }

    pub(super) fn note_locked_out(&self) {
        *lock(&self.last_locked_out) = Some(self.now());
    }

    fn now(&self) -> Instant {
        let _inside = self.runtime.as_ref().map(Handle::enter);
        Instant::now()
    }

    /// Each owner that has a row, and whether it is alive.
    pub(super) fn owners(&self, connection: &Connection) -> Result<Vec<(Owner, bool)>> {
        let rows: Vec<(Owner, i64, i64)> =
            connection.all("SELECT id, renewals, lease FROM owners", [], |row| Ok(row.try_into()?))?;
        let now = self.now();
        let since_locked_out = lock(&self.last_locked_out).map(|at| now.duration_since(at));
        let mut last_renewals = lock(&self.last_renewals);
        let seen_before = std::mem::take(&mut *last_renewals);
        let judge = |(owner, number, lease_micros): (Owner, i64, i64)| {
            // An older snapshot may show fewer renewals than have been seen already.
            let known = seen_before.get(&owner).copied().filter(|seen| seen.number >= number);
            let renewal = known.unwrap_or(Renewal { number, first_seen: now });
            last_renewals.insert(owner, renewal);
            let lease = Duration::from_micros(lease_micros.unsigned_abs());
            // The lock that kept this process out kept the owner out too. It gets one heartbeat's time to write again.
            let is_excused = since_locked_out.is_some_and(|time| time < lease / 3);
            let has_lapsed = now.duration_since(renewal.first_seen) >= lease && !is_excused;
            (owner, !has_lapsed && !self.is_dead(owner))
        };
        Ok(rows.into_iter().map(judge).collect())
    }

    /// The file that the owner keeps locked. A store in memory has none.
    pub(super) fn lock_path(&self, Owner(id): Owner) -> Option<PathBuf> {
        self.database.as_ref().map(|database| file::beside(database, &format!("-owner-{id:016x}")))
    }

    /// Only a lock file that is there and unlocked proves a death. A missing one may have been deleted by hand.
    fn is_dead(&self, owner: Owner) -> bool {
        self.lock_path(owner).is_some_and(|path| File::open(path).is_ok_and(|file| file.try_lock_shared().is_ok()))
    }
}

pub(super) fn has_row(connection: &Connection, owner: Owner) -> Result<bool> {
    Ok(connection.one("SELECT 1 FROM owners WHERE id = ?", [owner], |_| Ok(()))?.is_some())
}
