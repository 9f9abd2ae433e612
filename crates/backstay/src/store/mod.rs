//! Durable state in one SQLite file, which several processes on a host may share.

mod busy;
mod fault;
mod file;
mod lease;
mod readers;
mod roster;
mod runs;
mod tx;
mod writer;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub(crate) use fault::Outcome;
pub(crate) use lease::Lease;
use readers::Readers;
pub(crate) use roster::{Owner, Roster};
#[doc(hidden)]
pub use runs::driver;
pub use runs::{Activity, Conversation, RunFilter, RunSummary, StoredDecision, StoredRun, StoredStatus};
#[cfg(feature = "web")]
pub(crate) use runs::{Draft, Live, Shared};
#[cfg(feature = "schedule")]
pub(crate) use runs::{delete_run, find_run, is_run_driven};
use rusqlite::Connection;
pub(crate) use tx::{Micros, Sql, Tx};
use writer::Writer;

use crate::error::{Error, Result};
use crate::policy::Clock;

/// Where runs, jobs and their history are kept. Clones share one writer and one lease.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    engine: Engine,
    settings: StoreBuilder,
    tenure: lease::Tenure,
    roster: Arc<Roster>,
    runs: Arc<runs::Active>,
}

enum Engine {
    /// Nothing here waits for a disk or a process, so the caller does the work.
    Memory(Mutex<Connection>),
    // The last connection to close folds the log into the file, which a reader cannot do: readers go first.
    File {
        path: PathBuf,
        readers: Arc<Readers>,
        writer: Writer,
    },
}

impl Engine {
    fn path(&self) -> Option<&Path> {
        match self {
            Self::Memory(_) => None,
            Self::File { path, .. } => Some(path),
        }
    }
}

/// Opens a [`Store`] with other than the default settings.
#[derive(Clone, Debug)]
#[must_use]
pub struct StoreBuilder {
    clock: Clock,
    custom_clock: bool,
    lease: Duration,
    busy_timeout: Duration,
    max_size: Option<u64>,
    check_integrity: bool,
}

impl Store {
    /// Opens the store at `path`, making it and its folder if need be, for their owner alone. A file that is newer,
    /// foreign or corrupt is a `Storage` error, and is left as it was.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open(path).await
    }

    /// A store that lasts as long as its clones.
    pub fn in_memory() -> Result<Self> {
        Self::builder().in_memory()
    }

    /// Starts from the default settings.
    pub fn builder() -> StoreBuilder {
        StoreBuilder {
            clock: Clock::default(),
            custom_clock: false,
            lease: Duration::from_secs(15),
            busy_timeout: Duration::from_secs(10),
            max_size: None,
            check_integrity: true,
        }
    }

    /// The file, unless the store is in memory.
    pub fn path(&self) -> Option<&Path> {
        self.0.engine.path()
    }

    /// The clock behind the store's records and schedules.
    pub fn clock(&self) -> &Clock {
        &self.0.settings.clock
    }

    /// Whether `other` is a clone of this store.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Runs `job` in a transaction, and resolves once that is on the disk. If `job` fails, nothing of it is kept.
    ///
    /// The job is queued by this call, behind every earlier one, and runs even if the future is dropped: so `Drop` can
    /// write. It may run on the caller's thread, and must not call the store.
    pub(crate) fn write<T, F>(&self, job: F) -> impl Future<Output = Result<T>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Tx<'_>) -> Outcome<T> + Send + 'static,
    {
        let (job, reply) = writer::package(job);
        let settings = &self.0.settings;
        match &self.0.engine {
            Engine::Memory(connection) => writer::commit_now(&lock(connection), settings, job),
            Engine::File { writer, .. } => writer.queue(job),
        }
        // A paused tokio clock leaps ahead whenever every task waits, but stands still for a blocking task.
        let hold_time_still = settings.custom_clock && self.path().is_some();
        async move {
            let reply = if hold_time_still { unblock(|| Ok(reply.blocking_recv())).await? } else { reply.await };
            reply.unwrap_or_else(|_| Err(fault::storage("the store's writer has stopped")))
        }
    }

    /// Runs `job` on a snapshot of what is committed. On a file it never waits for a write.
    pub(crate) async fn read<T, F>(&self, job: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> Outcome<T> + Send + 'static,
    {
        match &self.0.engine {
            Engine::Memory(connection) => Ok(job(&lock(connection))?),
            Engine::File { readers, .. } => readers.read(job).await,
        }
    }
}

impl StoreBuilder {
    /// The wall clock. With one set, tokio's paused clock stands still while the store works.
    pub fn clock(mut self, clock: Clock) -> Self {
        (self.clock, self.custom_clock) = (clock, true);
        self
    }

    /// How long a process that is frozen keeps its runs and fires before another may take them. The default is 15 s. A
    /// dead process keeps nothing.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = lease;
        self
    }

    /// How long a write waits for another process's lock before it fails with `Storage`. The default is 10 s.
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

    /// As [`Store::open`].
    pub async fn open(self, path: impl AsRef<Path>) -> Result<Store> {
        self.validate()?;
        let path = path.as_ref().to_owned();
        unblock(move || {
            let (path, connection) = file::open(&path, &self)?;
            let readers = Arc::new(Readers::new(path.clone(), self.busy_timeout));
            let writer = Writer::start(connection, self.clone())?;
            Ok(self.finish(Engine::File { path, readers, writer }))
        })
        .await
    }

    /// As [`Store::in_memory`].
    pub fn in_memory(self) -> Result<Store> {
        self.validate()?;
        let connection = file::in_memory(&self)?;
        Ok(self.finish(Engine::Memory(Mutex::new(connection))))
    }

    fn validate(&self) -> Result<()> {
        let allowed = Duration::from_millis(10)..=Duration::from_secs(24 * 3600);
        for (name, value) in [("lease", self.lease), ("busy_timeout", self.busy_timeout)] {
            if !allowed.contains(&value) {
                return Err(Error::configuration(format!("a store's {name} is from 10 ms to a day, not {value:?}")));
            }
        }
        Ok(())
    }

    fn finish(self, engine: Engine) -> Store {
        let path = engine.path().map(Path::to_owned);
        Store(Arc::new(Inner {
            engine,
            settings: self,
            tenure: lease::Tenure::default(),
            roster: Arc::new(Roster::new(path)),
            runs: Arc::default(),
        }))
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if let (Some(owner), Engine::File { writer, .. }) = (self.tenure.end(), &self.engine) {
            let roster = Arc::clone(&self.roster);
            writer.queue(writer::package(move |tx| roster.fence(tx, owner)).0);
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("path", &self.path()).finish_non_exhaustive()
    }
}

/// Locks data that a panic cannot leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn unblock<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let stopped = |error| fault::storage("a store operation did not finish").with_source(error);
    tokio::task::spawn_blocking(work).await.map_err(stopped)?
}
