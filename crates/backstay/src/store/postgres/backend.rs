//! Opens a [`Store`] on PostgreSQL, and sends its reads and writes to the right pool.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::append::{self, QueuedAppend};
use super::connect::Server;
use super::fault::{storage, transient};
use super::format;
use super::pool::{Place, Pool};
use super::worker::{Context, Worker};
use crate::error::Result;
use crate::store::backend::{Append, Appended, Backend, Read, Write};
use crate::store::handle::{Store, StoreBuilder};
use crate::store::hints::Hints;
use crate::store::sync::join_in_background;

/// With the one for appends, a store has at most eight connections. Each kind has its own, so that a slow read or a
/// locked row holds up no step.
const WRITE_CONNECTIONS: usize = 4;
const READ_CONNECTIONS: usize = 3;

const MOST_APPENDS_IN_A_COMMIT: usize = 256;

/// The pause before an append is sent again, when another transaction had its run locked.
const LOCKED_PAUSE: Duration = Duration::from_millis(5);

type Job = Box<dyn FnOnce(&mut Worker, Instant) + Send>;

struct Postgres {
    settings: StoreBuilder,
    writes: Arc<Pool<Job>>,
    reads: Arc<Pool<Job>>,
    appends: Arc<Pool<QueuedAppend>>,
    closed: CancellationToken,
}

impl StoreBuilder {
    pub(in crate::store) async fn open_postgres(self, url: &str) -> Result<Store> {
        if self.max_size.is_some() {
            return Err(crate::error::Error::configuration("max_size is for a store in a file or in memory"));
        }
        let closed = CancellationToken::new();
        let hints = Arc::<Hints>::default();
        let context = Arc::new(Context {
            server: Server::parse(url)?,
            settings: self.clone(),
            hints: Arc::clone(&hints),
            _announces_close: closed.clone().drop_guard(),
        });
        let run_each =
            |worker: &mut Worker, queued_at, jobs: Vec<Job>| jobs.into_iter().for_each(|job| job(worker, queued_at));
        let backend = Postgres {
            settings: self.clone(),
            writes: Pool::new(&context, WRITE_CONNECTIONS, 1, run_each),
            reads: Pool::new(&context, READ_CONNECTIONS, 1, run_each),
            appends: Pool::new(&context, 1, MOST_APPENDS_IN_A_COMMIT, append::serve),
            closed,
        };
        let prepared =
            backend.submit(&backend.writes, Place::Last, |worker, queued_at| worker.write(queued_at, format::prepare));
        if let Err(mut error) = prepared.await {
            error.message = format!("cannot open the store at {}: {}", context.server, error.message);
            return Err(error);
        }
        Ok(self.finish(backend, hints))
    }
}

impl Postgres {
    fn submit(
        &self,
        pool: &Arc<Pool<Job>>,
        place: Place,
        work: impl FnOnce(&mut Worker, Instant) -> Result<()> + Send + 'static,
    ) -> BoxFuture<'static, Result<()>> {
        let (reply, answer) = oneshot::channel();
        pool.push(Box::new(move |worker, queued_at| drop(reply.send(work(worker, queued_at)))), place);
        receive(answer, self.settings.has_custom_clock).boxed()
    }
}

/// A paused tokio clock leaps ahead whenever every task waits, but stands still for a blocking task.
async fn receive<T: Send + 'static>(answer: oneshot::Receiver<Result<T>>, holds_time_still: bool) -> Result<T> {
    let answer = match holds_time_still {
        true => tokio::task::spawn_blocking(|| answer.blocking_recv().ok()).await.ok().flatten(),
        false => answer.await.ok(),
    };
    answer.unwrap_or_else(|| Err(storage("the store's thread has stopped")))
}

impl Backend for Postgres {
    fn write(&self, write: Write) -> BoxFuture<'static, Result<()>> {
        self.submit(&self.writes, Place::Last, |worker, queued_at| worker.write(queued_at, |session| write(session)))
    }

    fn write_first(&self, write: Write) -> BoxFuture<'static, Result<()>> {
        self.submit(&self.writes, Place::First, |worker, queued_at| worker.write(queued_at, |session| write(session)))
    }

    fn read(&self, read: Read) -> BoxFuture<'_, Result<()>> {
        self.submit(&self.reads, Place::Last, |worker, queued_at| worker.read(queued_at, |session| read(session)))
    }

    fn append(&self, append: Arc<Append>) -> BoxFuture<'static, Result<Appended>> {
        let pool = Arc::clone(&self.appends);
        let StoreBuilder { busy_timeout, has_custom_clock, .. } = self.settings;
        let began = Instant::now();
        Box::pin(async move {
            loop {
                let (reply, answer) = oneshot::channel();
                pool.push(QueuedAppend { append: Arc::clone(&append), reply }, Place::Last);
                match receive(answer, has_custom_clock).await? {
                    Some(appended) => return Ok(appended),
                    None if began.elapsed() < busy_timeout => tokio::time::sleep(LOCKED_PAUSE).await,
                    None => {
                        return Err(transient("another process has kept the run locked for the whole busy_timeout"));
                    }
                }
            }
        })
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn path(&self) -> Option<&Path> {
        None
    }

    fn closed(&self) -> BoxFuture<'static, ()> {
        self.closed.clone().cancelled_owned().boxed()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        join_in_background(
            [self.writes.close(), self.reads.close(), self.appends.close()].into_iter().flatten().collect(),
        );
    }
}
