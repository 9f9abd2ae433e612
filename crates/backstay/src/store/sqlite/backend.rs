//! Opens a [`Store`] on SQLite, and sends its reads and writes to the right connection.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::fault::{storage, unblock};
use super::file::OpenFiles;
use super::liveness::Liveness;
use super::readers::Readers;
use super::session::{Context, Session};
use super::writer::{self, Job, Writer};
use super::{open, runs};
use crate::error::Result;
use crate::store::backend::{Append, Appended, Backend, Read, Write};
use crate::store::handle::{Store, StoreBuilder, receive};
use crate::store::sync::lock;

impl Store {
    /// A store that lasts as long as its clones.
    pub fn in_memory() -> Result<Self> {
        Self::builder().in_memory()
    }
}

impl StoreBuilder {
    pub(in crate::store) async fn open_file(self, path: PathBuf) -> Result<Store> {
        unblock(move || {
            let (path, connection) = open::file(&path, &self)?;
            let context = self.context(Some(&path));
            let readers = Arc::new(Readers::new(path.clone(), Arc::clone(&context)));
            let writer = Writer::start(connection, Arc::clone(&context))?;
            let hints = Arc::clone(&context.hints);
            Ok(self.finish(Sqlite { context, database: Database::File { path, readers, writer } }, hints))
        })
        .await
    }

    /// As [`Store::in_memory`].
    pub fn in_memory(self) -> Result<Store> {
        self.validate()?;
        let database = Database::Memory(Mutex::new(open::memory(&self)?));
        let context = self.context(None);
        let hints = Arc::clone(&context.hints);
        Ok(self.finish(Sqlite { context, database }, hints))
    }

    fn context(&self, path: Option<&Path>) -> Arc<Context> {
        Arc::new(Context {
            settings: self.clone(),
            liveness: Liveness::new(path.map(Path::to_owned)),
            files: path.map(OpenFiles::new),
            hints: Arc::default(),
        })
    }
}

struct Sqlite {
    context: Arc<Context>,
    database: Database,
}

enum Database {
    /// Nothing here waits for a disk or a process, so the caller does the work.
    Memory(Mutex<Connection>),
    /// The last connection to close folds the write-ahead log into the file, and a read-only one cannot. So `readers`
    /// is declared first, and dropped first.
    File { path: PathBuf, readers: Arc<Readers>, writer: Writer },
}

impl Sqlite {
    fn submit(&self, work: impl FnOnce(&Session<'_>) -> Result<()> + Send + 'static) -> BoxFuture<'static, Result<()>> {
        let (reply, committed) = oneshot::channel();
        let job = Job { work: Box::new(work), reply };
        match &self.database {
            Database::Memory(connection) => writer::commit_now(&lock(connection), &self.context, job),
            Database::File { writer, .. } => writer.queue(job),
        }
        // A paused tokio clock leaps ahead whenever every task waits, but stands still for a blocking task.
        let holds_time_still = self.context.settings.has_custom_clock && self.is_shared();
        Box::pin(async move {
            let reply =
                if holds_time_still { unblock(|| Ok(committed.blocking_recv())).await? } else { committed.await };
            reply.unwrap_or_else(|_| Err(storage("the store's writer has stopped")))
        })
    }
}

impl Backend for Sqlite {
    fn write(&self, write: Write) -> BoxFuture<'static, Result<()>> {
        self.submit(|session| write(session))
    }

    fn read(&self, read: Read) -> BoxFuture<'_, Result<()>> {
        match &self.database {
            Database::Memory(connection) => ready(read(&Session::new(&lock(connection), &self.context))).boxed(),
            Database::File { readers, .. } => readers.read(read).boxed(),
        }
    }

    fn append(&self, append: Arc<Append>) -> BoxFuture<'static, Result<Appended>> {
        let (sender, appended) = oneshot::channel();
        let committed = self.submit(move |session| runs::append(session, &append).map(|it| _ = sender.send(it)));
        receive(committed, appended).boxed()
    }

    fn is_shared(&self) -> bool {
        matches!(self.database, Database::File { .. })
    }

    fn path(&self) -> Option<&Path> {
        match &self.database {
            Database::Memory(_) => None,
            Database::File { path, .. } => Some(path),
        }
    }

    fn closed(&self) -> BoxFuture<'static, ()> {
        match &self.database {
            Database::Memory(_) => ready(()).boxed(),
            Database::File { writer, .. } => writer.closed().boxed(),
        }
    }
}
