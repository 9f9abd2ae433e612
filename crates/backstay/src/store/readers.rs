use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rusqlite::{Connection, OpenFlags};
use tokio::sync::Semaphore;

use super::busy::when_free;
use super::fault::{Outcome, storage};
use super::{Sql, file, lock, unblock};
use crate::error::Result;

const MOST_AT_ONCE: usize = 4;

/// Read-only connections, opened as they are needed.
pub(super) struct Readers {
    path: PathBuf,
    busy_timeout: Duration,
    idle: Mutex<Vec<Connection>>,
    slots: Arc<Semaphore>,
}

impl Readers {
    pub(super) fn new(path: PathBuf, busy_timeout: Duration) -> Self {
        Self { path, busy_timeout, idle: Mutex::default(), slots: Arc::new(Semaphore::new(MOST_AT_ONCE)) }
    }

    pub(super) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let slot = self.slots.clone().acquire_owned().await.map_err(|_| storage("the store is closed"))?;
        let readers = self.clone();
        unblock(move || {
            let _slot = slot;
            let connection = when_free(Instant::now(), readers.busy_timeout, || readers.snapshot())?;
            let value = job(&connection);
            connection.run("ROLLBACK", [])?;
            lock(&readers.idle).push(connection);
            Ok(value?)
        })
        .await
    }

    /// A connection in a transaction that has its snapshot, after which no read can be busy.
    fn snapshot(&self) -> Outcome<Connection> {
        let idle = lock(&self.idle).pop();
        let connection = idle.map_or_else(|| file::connect(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY), Ok)?;
        connection.run("BEGIN", [])?;
        connection.one("SELECT 1 FROM owners LIMIT 0", [], |_| Ok(()))?;
        Ok(connection)
    }
}
