//! Read-only connections to a file, opened as they are needed. A read never waits for a write.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rusqlite::{Connection, OpenFlags};
use tokio::sync::Semaphore;

use super::busy::when_free;
use super::fault::{storage, unblock};
use super::open;
use super::session::{Context, Session};
use super::sql::Sql;
use crate::error::Result;
use crate::store::backend::Read;
use crate::store::sync::lock;

const MOST_AT_ONCE: usize = 4;

pub(super) struct Readers {
    path: PathBuf,
    context: Arc<Context>,
    idle: Mutex<Vec<Connection>>,
    slots: Arc<Semaphore>,
}

impl Readers {
    pub(super) fn new(path: PathBuf, context: Arc<Context>) -> Self {
        Self { path, context, idle: Mutex::default(), slots: Arc::new(Semaphore::new(MOST_AT_ONCE)) }
    }

    pub(super) async fn read(self: &Arc<Self>, read: Read) -> Result<()> {
        let slot = Arc::clone(&self.slots).acquire_owned().await.map_err(|_| storage("the store is closed"))?;
        let readers = Arc::clone(self);
        unblock(move || {
            let _slot = slot;
            readers.context.check_files()?;
            let connection = when_free(Instant::now(), readers.context.settings.busy_timeout, || readers.snapshot())?;
            let result = read(&Session::new(&connection, &readers.context));
            connection.execute_cached("ROLLBACK", [])?;
            lock(&readers.idle).push(connection);
            result
        })
        .await
    }

    /// A connection in a transaction that has taken its snapshot. From then on, no read of it can find a lock.
    fn snapshot(&self) -> Result<Connection> {
        let idle = lock(&self.idle).pop();
        let connection = idle.map_or_else(|| open::connect(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY), Ok)?;
        connection.execute_cached("BEGIN", [])?;
        connection.one("SELECT 1 FROM owners LIMIT 0", [], |_| Ok(()))?;
        Ok(connection)
    }
}
