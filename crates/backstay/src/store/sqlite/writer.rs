//! Group commit: the writes that queue up during one `fsync` share the next.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::busy::when_free;
use super::fault::storage;
use super::session::{Context, Session};
use super::sql::{Sql, attempt};
use crate::error::Result;
use crate::store::sync::join_in_background;

/// A group takes no more jobs after this long, so that their callers and other processes get their turn.
const LONGEST_GROUP: Duration = Duration::from_millis(25);

/// Processes that take turns at the write lock never wait this long for it.
const LOCKED_OUT_AFTER: Duration = Duration::from_millis(500);

type Work = Box<dyn FnOnce(&Session<'_>) -> Result<()> + Send>;

/// A write, and the channel that hears whether it was committed.
pub(super) struct Job {
    pub(super) work: Work,
    pub(super) reply: oneshot::Sender<Result<()>>,
}

/// A job, and when it was queued.
type Queued = (Instant, Job);

/// The thread that owns a file's writing connection. After this is dropped, the thread finishes its queue and closes
/// the connection.
pub(super) struct Writer {
    running: Option<(mpsc::Sender<Queued>, JoinHandle<()>)>,
    closed: CancellationToken,
}

impl Writer {
    pub(super) fn start(connection: Connection, context: Arc<Context>) -> Result<Self> {
        let (sender, receiver) = mpsc::channel();
        let closed = CancellationToken::new();
        let announce_close = closed.clone().drop_guard();
        let serve = move || {
            serve(&connection, &context, &receiver);
            drop(connection);
            drop(announce_close);
        };
        let thread = attempt(|| Ok(thread::Builder::new().name("backstay-store".into()).spawn(serve)?))?;
        Ok(Self { running: Some((sender, thread)), closed })
    }

    pub(super) fn queue(&self, job: Job) {
        if let Some((sender, _)) = &self.running {
            // If the thread is gone, the job's closed channel tells the caller.
            drop(sender.send((Instant::now(), job)));
        }
    }

    pub(super) fn closed(&self) -> impl Future<Output = ()> + use<> {
        self.closed.clone().cancelled_owned()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let Some((sender, thread)) = self.running.take() else { return };
        drop(sender);
        join_in_background(vec![thread]);
    }
}

fn serve(connection: &Connection, context: &Context, receiver: &mpsc::Receiver<Queued>) {
    let mut queue = VecDeque::new();
    // Time spent behind this process's own writes is not time spent waiting for another's lock.
    let mut last_held = Instant::now();
    while let Some((queued_at, first)) = queue.pop_front().or_else(|| receiver.recv().ok()) {
        let waiting_since = queued_at.max(last_held);
        let begun = when_free(waiting_since, context.settings.busy_timeout, || begin(connection));
        if begun.is_err() || waiting_since.elapsed() >= LOCKED_OUT_AFTER {
            context.liveness.note_locked_out();
        }
        match begun {
            Ok(()) => {
                queue.push_front((queued_at, first));
                queue.extend(receiver.try_iter());
                commit_group(connection, context, &mut queue);
                last_held = Instant::now();
            }
            Err(error) => drop(first.reply.send(Err(error))),
        }
    }
}

/// Commits one job on a connection that no other process can lock.
pub(super) fn commit_now(connection: &Connection, context: &Context, job: Job) {
    match begin(connection) {
        Ok(()) => commit_group(connection, context, &mut VecDeque::from([(Instant::now(), job)])),
        Err(error) => drop(job.reply.send(Err(error))),
    }
}

/// Takes the write lock at once. A deferred transaction that reads and then writes would fail if another process wrote
/// in between.
fn begin(connection: &Connection) -> Result<()> {
    connection.execute_cached("BEGIN IMMEDIATE", []).map(drop)
}

/// Runs jobs from the front of `queue` in the open transaction, ends the transaction, and answers those jobs.
fn commit_group(connection: &Connection, context: &Context, queue: &mut VecDeque<Queued>) {
    let session = Session::new(connection, context);
    let started = Instant::now();
    let mut answers = Vec::new();
    let mut group_result = Ok(());
    while let Some((_, Job { work, reply })) = queue.pop_front() {
        // The first job needs no savepoint: if it fails, the whole transaction is rolled back, with nothing else in it.
        let is_first = answers.is_empty();
        let result = if is_first { run(&session, work) } else { run_in_savepoint(&session, work) };
        // After a full disk or an I/O error, SQLite may have rolled the whole transaction back by itself.
        if result.is_err() && (is_first || connection.is_autocommit() || undo_savepoint(connection).is_err()) {
            group_result.clone_from(&result);
        }
        answers.push((reply, result));
        if group_result.is_err() || started.elapsed() > LONGEST_GROUP {
            break;
        }
    }
    let group_result = group_result.and_then(|()| commit(connection, context));
    if !connection.is_autocommit() {
        drop(connection.execute_cached("ROLLBACK", []));
    }
    session.finish(group_result.is_ok());
    for (reply, result) in answers {
        // The caller may have stopped waiting.
        drop(reply.send(group_result.clone().and(result)));
    }
}

fn commit(connection: &Connection, context: &Context) -> Result<()> {
    context.check_files()?;
    connection.execute_cached("COMMIT", []).map(drop)
}

fn run(session: &Session<'_>, work: Work) -> Result<()> {
    catch_unwind(AssertUnwindSafe(|| work(session))).unwrap_or_else(|_| Err(storage("a write panicked")))
}

fn run_in_savepoint(session: &Session<'_>, work: Work) -> Result<()> {
    session.execute_cached("SAVEPOINT job", [])?;
    run(session, work)?;
    session.execute_cached("RELEASE job", []).map(drop)
}

fn undo_savepoint(connection: &Connection) -> Result<()> {
    connection.execute_cached("ROLLBACK TO job", [])?;
    connection.execute_cached("RELEASE job", []).map(drop)
}
