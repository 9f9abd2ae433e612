//! The [`Store`] handle: a backend, and what this process knows about its own use of that backend.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::active::ActiveWork;
use super::backend::{Append, Appended, Backend, Reads, Tx};
use super::hints::{Hints, Subscription, Topic};
use super::lease::{CurrentLease, Owner};
use crate::error::{Error, ErrorCode, Result};
use crate::policy::Clock;
use crate::secret::SecretRegistry;

/// Where runs, jobs and their history are kept. Clones share their connections and one lease.
///
/// Dropping the last clone does not hold up the runtime: the store closes in the background, and the runtime waits for
/// that when it ends. [`close`](Self::close) waits for it sooner.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    backend: Box<dyn Backend>,
    hints: Arc<Hints>,
    pub(crate) settings: StoreBuilder,
    pub(crate) lease: CurrentLease,
    pub(crate) active: Arc<ActiveWork>,
    /// The agents whose secrets are removed from decisions.
    secrets: SecretRegistry,
    /// When the store's health was last checked, and the result.
    pub(crate) health: tokio::sync::Mutex<Option<(Instant, Result<()>)>>,
}

/// A handle for background tasks, which must not keep the store open.
pub(crate) struct WeakStore(Weak<Inner>);

impl WeakStore {
    pub(crate) fn upgrade(&self) -> Option<Store> {
        self.0.upgrade().map(Store)
    }
}

/// Opens a [`Store`] with other than the default settings.
#[derive(Clone, Debug)]
#[must_use]
pub struct StoreBuilder {
    pub(super) clock: Clock,
    pub(super) has_custom_clock: bool,
    pub(crate) lease: Duration,
    pub(crate) busy_timeout: Duration,
    pub(super) max_size: Option<u64>,
    pub(super) check_integrity: bool,
}

impl Store {
    /// Starts from the default settings.
    pub fn builder() -> StoreBuilder {
        StoreBuilder {
            clock: Clock::default(),
            has_custom_clock: false,
            lease: Duration::from_secs(15),
            busy_timeout: Duration::from_secs(10),
            max_size: None,
            check_integrity: true,
        }
    }

    /// The file, unless the store is in memory.
    pub fn path(&self) -> Option<&Path> {
        self.0.backend.path()
    }

    /// The clock behind the store's records and schedules.
    pub fn clock(&self) -> &Clock {
        &self.0.settings.clock
    }

    /// Drops this handle. If it was the last one, waits until every write has finished and the file is closed, whole and
    /// ready to be copied. Agents and schedulers hold handles too.
    pub async fn close(self) {
        let closed = Arc::into_inner(self.0).map(|last| last.backend.closed());
        if let Some(closed) = closed {
            closed.await;
        }
    }

    /// Whether the store outlives this process, and other processes can use it.
    pub(crate) fn is_shared(&self) -> bool {
        self.0.backend.is_shared()
    }

    /// Whether `other` is a clone of this store.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn downgrade(&self) -> WeakStore {
        WeakStore(Arc::downgrade(&self.0))
    }

    pub(crate) fn secrets(&self) -> &SecretRegistry {
        &self.0.secrets
    }

    pub(crate) fn active(&self) -> &Arc<ActiveWork> {
        &self.0.active
    }

    /// Runs `rule` in a transaction, and resolves once that is durable. If `rule` fails, nothing of it is kept.
    ///
    /// The transaction starts with this call and goes on even if the future is dropped, so `Drop` can write. `rule` may
    /// run on the caller's thread, and must not call the store.
    pub(crate) fn write<T, F>(&self, rule: F) -> impl Future<Output = Result<T>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&dyn Tx) -> Result<T> + Send + 'static,
    {
        let (sender, value) = oneshot::channel();
        let committed = self.0.backend.write(Box::new(move |tx| rule(tx).map(|value| drop(sender.send(value)))));
        receive(committed, value)
    }

    /// Returns false if the owner's row is gone. Like a [`write`](Self::write), it starts with this call.
    pub(crate) fn renew_owner(&self, owner: Owner) -> impl Future<Output = Result<bool>> + Send + use<> {
        let (sender, is_renewed) = oneshot::channel();
        let renew = move |tx: &dyn Tx| tx.renew_owner(owner).map(|is_renewed| _ = sender.send(is_renewed));
        receive(self.0.backend.write_first(Box::new(renew)), is_renewed)
    }

    /// Runs `query` on a snapshot of what is committed.
    pub(crate) async fn read<T, F>(&self, query: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&dyn Reads) -> Result<T> + Send + 'static,
    {
        let (sender, value) = oneshot::channel();
        let done = self.0.backend.read(Box::new(move |db| query(db).map(|value| drop(sender.send(value)))));
        receive(done, value).await
    }

    pub(crate) async fn append(&self, append: Arc<Append>) -> Result<Appended> {
        self.0.backend.append(append).await
    }

    pub(crate) fn subscribe(&self, topic: Topic) -> Subscription {
        self.0.hints.subscribe(&topic)
    }

    /// Publishes a hint to this process alone.
    pub(crate) fn publish(&self, topic: &Topic) {
        self.0.hints.publish(topic);
    }
}

/// The value that a closure sent, once the backend says that the closure's work is `done`.
pub(super) async fn receive<T>(done: impl Future<Output = Result<()>>, mut value: oneshot::Receiver<T>) -> Result<T> {
    done.await?;
    value.try_recv().map_err(|_| Error::new(ErrorCode::Storage, "a store operation gave no result"))
}

impl StoreBuilder {
    /// The wall clock. With one set, tokio's paused clock stands still while the store works.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self.has_custom_clock = true;
        self
    }

    /// How long a process that is frozen keeps its runs and fires before another may take them. The default is 15 s. A
    /// dead process keeps nothing.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = lease;
        self
    }

    /// How long a write waits for another process's lock before it fails with a retryable `Storage` error.
    /// The default is 10 s.
    pub fn busy_timeout(mut self, timeout: Duration) -> Self {
        self.busy_timeout = timeout;
        self
    }

    /// The most bytes that the database may take. Past it, writes fail as on a full disk. The default is no limit.
    pub fn max_size(mut self, bytes: u64) -> Self {
        self.max_size = Some(bytes);
        self
    }

    /// Whether opening reads the whole file to look for damage, which it does by default. Without that, damage is a
    /// `Storage` error of the first operation that meets it.
    pub fn check_integrity(mut self, check: bool) -> Self {
        self.check_integrity = check;
        self
    }

    pub(super) fn validate(&self) -> Result<()> {
        let allowed = Duration::from_millis(10)..=Duration::from_secs(24 * 3600);
        for (name, value) in [("lease", self.lease), ("busy_timeout", self.busy_timeout)] {
            if !allowed.contains(&value) {
                return Err(Error::configuration(format!("a store's {name} is from 10 ms to a day, not {value:?}")));
            }
        }
        Ok(())
    }

    /// `hints` is where `backend` publishes.
    pub(super) fn finish(self, backend: impl Backend + 'static, hints: Arc<Hints>) -> Store {
        Store(Arc::new(Inner {
            backend: Box::new(backend),
            hints,
            settings: self,
            lease: CurrentLease::default(),
            active: Arc::default(),
            secrets: SecretRegistry::default(),
            health: tokio::sync::Mutex::default(),
        }))
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if let Some(owner) = self.lease.end() {
            drop(self.backend.write(Box::new(move |tx| tx.remove_owner(owner))));
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("path", &self.path()).finish_non_exhaustive()
    }
}
