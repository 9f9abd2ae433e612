//! Which owners are alive. The wall clock has no say, so neither a step of it nor a suspend ends a lease.
//!
//! An owner has a row, which it renews, and a lock on an empty file beside the store. The system drops the lock of a
//! process that dies, so a death shows at once. An owner that is frozen, or whose file has gone, has lapsed once this
//! process has itself watched its row stand still for a whole lease.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use rusqlite::types::{FromSql, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Connection, ToSql};
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::{Outcome, Sql, Tx, file, lock};

/// The identity under which a store claims work. It is a column value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub(crate) struct Owner(i64);

/// What this process has seen of a store's owners.
pub(crate) struct Roster {
    store: Option<PathBuf>,
    /// The writer's thread keeps time by the store's runtime, whose clock a test may have paused.
    runtime: Option<Handle>,
    /// Each owner's count of renewals, and when that count was first seen.
    watched: Mutex<HashMap<Owner, (i64, Instant)>>,
}

impl Roster {
    pub(super) fn new(store: Option<PathBuf>) -> Self {
        Self { store, runtime: Handle::try_current().ok(), watched: Mutex::default() }
    }

    /// The owners that seem alive, for a reader that wants to know if a takeover is worth a write.
    pub(crate) fn living(&self, connection: &Connection) -> Outcome<HashSet<Owner>> {
        Ok(self.survey(connection)?.into_iter().filter_map(|(owner, is_alive)| is_alive.then_some(owner)).collect())
    }

    /// Adds an owner, which is dead once the file is dropped.
    pub(super) fn enrol(&self, tx: &Tx<'_>, lease: Duration) -> Outcome<(Owner, Option<File>)> {
        self.fence_lapsed(tx, None)?;
        let micros = i64::try_from(lease.as_micros()).unwrap_or(i64::MAX);
        tx.run("INSERT INTO owners (id, lease) VALUES (random(), ?)", [micros])?;
        let owner = Owner(tx.last_insert_rowid());
        let Some(path) = self.lock_path(owner) else { return Ok((owner, None)) };
        self.tidy_after(tx, owner);
        let file = file::create_new(&path)?;
        file.try_lock().map_err(io::Error::from)?;
        Ok((owner, Some(file)))
    }

    /// Fences the owners that are dead or have lapsed.
    pub(super) fn fence_lapsed(&self, tx: &Tx<'_>, except: Option<Owner>) -> Outcome<()> {
        let mut lapsed = self.survey(tx)?.into_iter().filter(|&(owner, is_alive)| !is_alive && Some(owner) != except);
        lapsed.try_for_each(|(owner, _)| self.fence(tx, owner))
    }

    pub(super) fn fence(&self, tx: &Tx<'_>, owner: Owner) -> Outcome<()> {
        tx.run("DELETE FROM owners WHERE id = ?", [owner])?;
        self.tidy_after(tx, owner);
        Ok(())
    }

    /// Removes the owner's file if the transaction leaves it no row. Any sooner, a rollback could leave a row that
    /// nothing proves dead.
    fn tidy_after(&self, tx: &Tx<'_>, owner: Owner) {
        let Some(path) = self.lock_path(owner) else { return };
        tx.afterwards(move |connection| {
            if matches!(owner.is_fenced(connection), Ok(true)) {
                drop(fs::remove_file(path));
            }
        });
    }

    /// Each owner, and whether it is alive.
    fn survey(&self, connection: &Connection) -> Outcome<Vec<(Owner, bool)>> {
        let rows: Vec<(Owner, i64, i64)> =
            connection.all("SELECT id, renewals, lease FROM owners", [], |row| Ok(row.try_into()?))?;
        let now = {
            let _inside = self.runtime.as_ref().map(Handle::enter);
            Instant::now()
        };
        let mut watched = lock(&self.watched);
        let before = std::mem::take(&mut *watched);
        let judge = |(owner, renewals, lease): (Owner, i64, i64)| {
            let seen = before.get(&owner).copied().filter(|&(seen, _)| seen >= renewals).unwrap_or((renewals, now));
            watched.insert(owner, seen);
            let is_silent = now.duration_since(seen.1) >= Duration::from_micros(lease.unsigned_abs());
            (owner, !is_silent && !self.is_dead(owner))
        };
        Ok(rows.into_iter().map(judge).collect())
    }

    /// A file that is missing, or cannot be looked at, proves nothing.
    fn is_dead(&self, owner: Owner) -> bool {
        self.lock_path(owner).is_some_and(|path| File::open(path).is_ok_and(|file| file.try_lock_shared().is_ok()))
    }

    fn lock_path(&self, Owner(id): Owner) -> Option<PathBuf> {
        self.store.as_ref().map(|store| file::beside(store, &format!("-owner-{id:016x}")))
    }
}

impl Owner {
    /// Returns false if the owner has been fenced.
    pub(super) fn renew(self, tx: &Tx<'_>) -> Outcome<bool> {
        Ok(tx.run("UPDATE owners SET renewals = renewals + 1 WHERE id = ?", [self])? == 1)
    }

    pub(super) fn is_fenced(self, connection: &Connection) -> Outcome<bool> {
        Ok(connection.one("SELECT 1 FROM owners WHERE id = ?", [self], |_| Ok(()))?.is_none())
    }
}

impl ToSql for Owner {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        self.0.to_sql()
    }
}

impl FromSql for Owner {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}
