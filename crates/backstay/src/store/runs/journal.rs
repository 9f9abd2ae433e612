//! The journal of a run that this process owns.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use rusqlite::Connection;

use super::StoredStatus;
use super::active::Seat;
use super::rows::{Commit, Head};
use crate::agent::journal::Journal;
use crate::error::{Error, ErrorCode, Result};
use crate::run::RunLog;
use crate::store::{Lease, Outcome, Owner, Sql, Store, Tx};

pub(super) struct Owned {
    store: Store,
    lease: Lease,
    seat: Seat,
    nested: bool,
    key: Option<i64>,
    needs_release: AtomicBool,
    /// The next commit resumes a failed run, which is news for what manages it.
    reopens: AtomicBool,
}

impl Owned {
    pub(super) fn new(store: Store, lease: Lease, seat: Seat, nested: bool) -> Self {
        Self { store, lease, seat, nested, key: None, needs_release: true.into(), reopens: false.into() }
    }

    /// Takes the outcome of the claim: the run's key, or none if it is not to be driven.
    pub(super) fn claimed(&mut self, key: Option<i64>, reopens: bool) {
        (self.key, self.needs_release, self.reopens) = (key, key.is_some().into(), reopens.into());
    }
}

impl Journal for Owned {
    fn append<'a>(&'a self, log: &'a RunLog, from: usize) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let (commit, lease) = (Commit::of(log, from)?, self.lease.clone());
            let key = self.key.ok_or_else(Lease::lost_error)?;
            let rests = commit.status != StoredStatus::Running;
            let reopens = self.reopens.swap(false, Ordering::Relaxed);
            let write = move |tx: &Tx<'_>| {
                lease.check(tx)?;
                let mine = "SELECT cancel_asked FROM runs WHERE key = ? AND owner = ?";
                let cancel_asked: Option<bool> = tx.one(mine, (key, lease.owner()), |row| Ok(row.get(0)?))?;
                let cancel_asked = cancel_asked.ok_or_else(Lease::lost_error)?;
                commit.write(tx, key, rests)?;
                if reopens {
                    tx.run("UPDATE runs SET reopened = managed WHERE key = ?", [key])?;
                }
                if cancel_asked {
                    // The run saw only its token fire. Its summary says why.
                    let sql = "UPDATE runs SET error = json_set(error, '$.message', ?) WHERE key = ? AND status = ?";
                    tx.run(sql, (super::control::CANCELLED, key, StoredStatus::Cancelled))?;
                }
                Ok(cancel_asked)
            };
            if self.store.write(write).await? {
                // Sooner than the next poll, so that no tool starts after a cancellation that was committed first.
                self.store.active().cancel(&self.seat.run_id);
                if rests {
                    self.store.cancel_if_unfinished(&self.seat.run_id).await?;
                }
            }
            self.needs_release.store(!rests, Ordering::Relaxed);
            Ok(())
        })
    }

    fn overwrite<'a>(&'a self, log: &'a RunLog, number: usize) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let (Some(key), Some(record)) = (self.key, log.records().get(number).cloned()) else { return Ok(()) };
            let (lease, number) = (self.lease.clone(), u32::try_from(number).unwrap_or(u32::MAX));
            let write = move |tx: &Tx<'_>| {
                lease.check(tx)?;
                let sql = "UPDATE run_records SET records = json_replace(records, format('$[%d]', ?2 - first), json(?3)) \
                           WHERE run = ?1 AND first = (SELECT max(first) FROM run_records WHERE run = ?1 AND first <= ?2)";
                let record = serde_json::to_string(&record)?;
                // Otherwise the old text stays in the file's free space.
                tx.pragma_update(None, "secure_delete", true)?;
                let overwritten = tx.run(sql, (key, number, record));
                tx.pragma_update(None, "secure_delete", false)?;
                tx.afterwards(empty_the_wal);
                overwritten.map(drop)
            };
            self.store.write(write).await
        })
    }

    fn draining(&self) -> Option<Error> {
        (self.store.active().draining.is_cancelled() && !self.nested).then(shut_down)
    }

    fn halted(&self) -> BoxFuture<'_, Error> {
        Box::pin(async {
            tokio::select! {
                () = self.lease.lost().cancelled() => Lease::lost_error(),
                () = self.store.active().halted.cancelled() => shut_down(),
            }
        })
    }
}

/// The write-ahead log keeps old pages until it is emptied, which has to wait for readers. If they outlast these tries,
/// it is emptied when the last process closes the store.
fn empty_the_wal(connection: &Connection) {
    for _ in 0..50 {
        match connection.one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| Ok(row.get::<_, bool>("busy")?)) {
            Ok(Some(false)) => return,
            _ => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}

/// The release is queued before the seat is given up, so it cannot undo this process's next claim.
impl Drop for Owned {
    fn drop(&mut self) {
        if self.needs_release.load(Ordering::Relaxed) {
            let (id, owner) = (self.seat.run_id.clone(), self.lease.owner());
            drop(self.store.write(move |tx| release(tx, &id, owner)));
        }
    }
}

fn release(tx: &Tx<'_>, id: &str, owner: Owner) -> Outcome<()> {
    let Some(head) = Head::find(tx, id)?.filter(|head| head.owner == Some(owner)) else { return Ok(()) };
    // A claim marks a run as running, which its records may never have come to say.
    head.amend(tx, |_| Ok(Vec::new()))
}

pub(super) fn shut_down() -> Error {
    Error::new(ErrorCode::Cancelled, "this process is shutting down; the run is kept, for the next one to continue")
}
