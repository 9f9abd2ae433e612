//! One lease for all the runs and fires of an open store.
//!
//! Work is claimed by writing an [`Owner`] beside it. The owner is alive while its row exists. One heartbeat renews
//! that row, whoever finds it expired deletes it, and every write for claimed work first checks that it is still there.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::OptionFuture;
use rusqlite::types::{FromSql, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Connection, ToSql};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::fault::{Outcome, storage};
use super::{Inner, Micros, Sql, Store, Tx, lock};
use crate::error::{Error, Result};

/// The identity under which a store claims work. It is a column value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Owner(i64);

/// Keeps the store's lease renewed for as long as it, or any other, is held.
///
/// Dropping it frees nothing while the store has other work: write the release of what it claimed.
#[derive(Clone, Debug)]
pub(crate) struct Lease(Arc<Term>);

#[derive(Debug)]
struct Term {
    owner: Owner,
    lost: CancellationToken,
}

/// A store's current lease, if it has one.
#[derive(Default)]
pub(super) struct Tenure {
    current: Mutex<Option<Lease>>,
    starting: tokio::sync::Mutex<()>,
}

impl Store {
    /// The store's lease. It costs a commit only when the store was idle or has lost its last one.
    pub(crate) async fn lease(&self) -> Result<Lease> {
        let Inner { tenure, settings, .. } = &*self.0;
        if let Some(lease) = tenure.held() {
            return Ok(lease);
        }
        // Those who queue here behind a locked store would each wait in turn; its bound covers them all.
        let turn = tokio::time::timeout(settings.busy_timeout, tenure.starting.lock()).await;
        let _turn = turn.map_err(|_| storage("the store gave no lease within its busy_timeout; it may be locked"))?;
        if let Some(lease) = tenure.held() {
            return Ok(lease);
        }
        let length = settings.lease;
        let (owner, age) = self.write(move |tx| Ok((Owner::enrol(tx, length)?, std::time::Instant::now()))).await?;
        let renewed = Instant::now().checked_sub(age.elapsed()).unwrap_or_else(Instant::now);
        let lost = CancellationToken::new();
        let lease = Lease(Arc::new(Term { owner, lost: lost.clone() }));
        *lock(&tenure.current) = Some(lease.clone());
        // The guard also covers a runtime that shuts down before the store does.
        let (store, guard) = (Arc::downgrade(&self.0), lost.clone().drop_guard());
        tokio::spawn(async move {
            lost.run_until_cancelled(heartbeat(&store, owner, length, renewed)).await;
            drop(guard);
            let resigned = store.upgrade().map(|store| Store(store).write(move |tx| owner.resign(tx)));
            // If this fails, the row expires by itself.
            drop(OptionFuture::from(resigned).await);
        });
        Ok(lease)
    }
}

/// Renews until the lease is lost or no longer needed.
async fn heartbeat(store: &Weak<Inner>, owner: Owner, length: Duration, mut renewed: Instant) {
    let mut pause = length / 3;
    loop {
        sleep(pause).await;
        let Some(store) = store.upgrade().map(Store).filter(|store| !store.0.tenure.end_if_idle(owner)) else { return };
        let asked = Instant::now();
        let renewal = store.write(move |tx| owner.renew(tx));
        drop(store);
        pause = match timeout_at(renewed + length, renewal).await {
            Ok(Ok(true)) => {
                renewed = asked;
                (length / 3).saturating_sub(asked.elapsed())
            }
            Ok(Err(error)) if Instant::now() + length / 15 < renewed + length => {
                tracing::warn!(%error, "could not renew the store's lease");
                length / 15
            }
            _ => return warn_of_loss(),
        };
    }
}

fn warn_of_loss() {
    tracing::warn!("lost the store's lease; this process gives up its runs and fires");
}

impl Tenure {
    fn held(&self) -> Option<Lease> {
        lock(&self.current).clone().filter(|lease| !lease.lost().is_cancelled())
    }

    fn end_if_idle(&self, owner: Owner) -> bool {
        lock(&self.current).take_if(|lease| lease.owner() == owner && Arc::strong_count(&lease.0) == 1).is_some()
    }

    pub(super) fn end(&self) -> Option<Owner> {
        let lease = lock(&self.current).take()?;
        lease.lost().cancel();
        Some(lease.owner())
    }
}

impl Lease {
    pub(crate) fn owner(&self) -> Owner {
        self.0.owner
    }

    /// Fires when another process may have taken over: this one was fenced, or could not renew in time.
    pub(crate) fn lost(&self) -> &CancellationToken {
        &self.0.lost
    }

    /// The fence. A write for claimed work calls it first, and so commits nothing once the lease is lost.
    pub(crate) fn check(&self, tx: &Tx<'_>) -> Outcome<()> {
        if !self.lost().is_cancelled() && self.owner().term(tx)?.is_none() {
            warn_of_loss();
            self.lost().cancel();
        }
        if self.lost().is_cancelled() { Err(Self::lost_error().into()) } else { Ok(()) }
    }

    pub(crate) fn lost_error() -> Error {
        storage("this process lost its lease on the store, so another may have taken its work over")
    }

    /// Whether work claimed by `holder` is still held, by this store or another. If not, `holder` is now fenced and
    /// the work is free to claim in this transaction.
    pub(crate) fn is_held(&self, tx: &Tx<'_>, holder: Owner) -> Outcome<bool> {
        if holder == self.owner() {
            return Ok(true);
        }
        Owner::fence_expired(tx, Some(self.owner()))?;
        Ok(holder.term(tx)?.is_some())
    }
}

impl Owner {
    /// Whether the owner seems alive at `now`, for a reader that wants to know if a takeover is worth a write.
    pub(crate) fn looks_alive(self, connection: &Connection, now: jiff::Timestamp) -> Outcome<bool> {
        let now = now.as_microsecond();
        Ok(self.term(connection)?.is_some_and(|(renewed, lease)| now.abs_diff(renewed) < lease.unsigned_abs()))
    }

    fn term(self, connection: &Connection) -> Outcome<Option<(i64, i64)>> {
        connection.one("SELECT renewed_at, lease FROM owners WHERE id = ?", [self], |row| Ok(row.try_into()?))
    }

    fn enrol(tx: &Tx<'_>, length: Duration) -> Outcome<Self> {
        Self::fence_expired(tx, None)?;
        let micros = i64::try_from(length.as_micros()).unwrap_or(i64::MAX);
        tx.run("INSERT INTO owners (renewed_at, lease) VALUES (?, ?)", (Micros(tx.now), micros))?;
        Ok(Self(tx.last_insert_rowid()))
    }

    fn fence_expired(tx: &Tx<'_>, except: Option<Self>) -> Outcome<()> {
        // After the clock steps back, a dead owner gets one more lease, not the length of the step.
        tx.run("UPDATE owners SET renewed_at = ?1 WHERE renewed_at > ?1", [Micros(tx.now)])?;
        tx.run("DELETE FROM owners WHERE renewed_at + lease <= ? AND id IS NOT ?", (Micros(tx.now), except)).map(drop)
    }

    fn renew(self, tx: &Tx<'_>) -> Outcome<bool> {
        Ok(tx.run("UPDATE owners SET renewed_at = ? WHERE id = ?", (Micros(tx.now), self))? == 1)
    }

    pub(super) fn resign(self, tx: &Tx<'_>) -> Outcome<()> {
        tx.run("DELETE FROM owners WHERE id = ?", [self]).map(drop)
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
