//! Group commit: the jobs that queue up during one `fsync` share the next.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tokio::sync::oneshot;

use super::busy::when_free;
use super::fault::{Outcome, storage};
use super::{Sql, StoreBuilder, Tx};
use crate::error::{Error, Result};

/// A group takes no more jobs after this long, so that their callers and other processes get their turn.
const LONGEST_GROUP: Duration = Duration::from_millis(25);

/// A write and the channel for its result.
pub(super) trait Job: Send {
    fn run(&mut self, tx: &Tx<'_>) -> Outcome<()>;

    /// Gives the caller the value, if `fate` says that it is committed.
    fn reply(self: Box<Self>, fate: Result<()>);
}

struct Packaged<F, T> {
    work: Option<F>,
    value: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<F: FnOnce(&Tx<'_>) -> Outcome<T> + Send, T: Send> Job for Packaged<F, T> {
    fn run(&mut self, tx: &Tx<'_>) -> Outcome<()> {
        self.value = self.work.take().map(|work| work(tx)).transpose()?;
        Ok(())
    }

    fn reply(self: Box<Self>, fate: Result<()>) {
        let Self { value, reply, .. } = *self;
        if let Some(result) = fate.map(|()| value).transpose() {
            // The caller may have stopped waiting.
            drop(reply.send(result));
        }
    }
}

pub(super) fn package<T: Send + 'static>(
    work: impl FnOnce(&Tx<'_>) -> Outcome<T> + Send + 'static,
) -> (Box<dyn Job>, oneshot::Receiver<Result<T>>) {
    let (reply, receiver) = oneshot::channel();
    (Box::new(Packaged { work: Some(work), value: None, reply }), receiver)
}

type Queued = (Instant, Box<dyn Job>);

/// The thread that owns a file's writing connection. Dropping it waits for the jobs in its queue.
pub(super) struct Writer(Option<(mpsc::Sender<Queued>, JoinHandle<()>)>);

impl Writer {
    pub(super) fn start(connection: Connection, settings: StoreBuilder) -> Outcome<Self> {
        let (sender, receiver) = mpsc::channel();
        let serve = move || serve(&connection, &settings, &receiver);
        Ok(Self(Some((sender, thread::Builder::new().name("backstay-store".into()).spawn(serve)?))))
    }

    pub(super) fn queue(&self, job: Box<dyn Job>) {
        if let Some((sender, _)) = &self.0 {
            // If the thread is gone, the job's closed channel tells the caller.
            drop(sender.send((Instant::now(), job)));
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // A job may hold the last clone of the store.
        if let Some((sender, thread)) = self.0.take().filter(|(_, it)| it.thread().id() != thread::current().id()) {
            drop(sender);
            drop(thread.join());
        }
    }
}

fn serve(connection: &Connection, settings: &StoreBuilder, receiver: &mpsc::Receiver<Queued>) {
    let mut queue = VecDeque::new();
    // Time spent behind this process's own writes is not time spent waiting for another's lock.
    let mut last_held = Instant::now();
    while let Some((queued_at, first)) = queue.pop_front().or_else(|| receiver.recv().ok()) {
        match when_free(queued_at.max(last_held), settings.busy_timeout, || begin(connection)) {
            Ok(()) => {
                queue.push_front((queued_at, first));
                queue.extend(receiver.try_iter());
                commit_group(connection, settings, &mut queue);
                last_held = Instant::now();
            }
            Err(fault) => first.reply(Err(fault.into())),
        }
    }
}

/// Commits one job on a connection that no other process can lock.
pub(super) fn commit_now(connection: &Connection, settings: &StoreBuilder, job: Box<dyn Job>) {
    match begin(connection) {
        Ok(()) => commit_group(connection, settings, &mut VecDeque::from([(Instant::now(), job)])),
        Err(fault) => job.reply(Err(fault.into())),
    }
}

/// A deferred transaction that reads and then writes fails at once if another process wrote in between.
fn begin(connection: &Connection) -> Outcome<()> {
    connection.run("BEGIN IMMEDIATE", []).map(drop)
}

/// Runs jobs from the front of `queue` in the open transaction, ends it, and answers them.
fn commit_group(connection: &Connection, settings: &StoreBuilder, queue: &mut VecDeque<Queued>) {
    let (tx, started) = (Tx { connection, now: settings.clock.now(), chores: RefCell::default() }, Instant::now());
    let mut done = Vec::new();
    let mut fate = Ok(());
    while let Some((_, mut job)) = queue.pop_front() {
        // The first job needs no savepoint, since undoing it undoes nothing else.
        let shares = !done.is_empty();
        match if shares { run_isolated(&tx, &mut *job) } else { run(&tx, &mut *job) } {
            Ok(()) => done.push((job, Ok(()))),
            Err(fault) => {
                let error = Error::from(fault);
                done.push((job, Err(error.clone())));
                // After a full disk or an I/O error SQLite may have rolled the whole transaction back.
                if !shares || connection.is_autocommit() || undo(&tx).is_err() {
                    fate = Err(error);
                }
            }
        }
        if fate.is_err() || started.elapsed() > LONGEST_GROUP {
            break;
        }
    }
    let fate = fate.and_then(|()| Ok(connection.run("COMMIT", []).map(drop)?));
    if !connection.is_autocommit() {
        drop(connection.run("ROLLBACK", []));
    }
    tx.chores.take().into_iter().for_each(|chore| chore(connection));
    for (job, own) in done {
        job.reply(fate.clone().and(own));
    }
}

fn run(tx: &Tx<'_>, job: &mut dyn Job) -> Outcome<()> {
    catch_unwind(AssertUnwindSafe(|| job.run(tx))).unwrap_or_else(|_| Err(storage("a write panicked").into()))
}

fn run_isolated(tx: &Tx<'_>, job: &mut dyn Job) -> Outcome<()> {
    tx.run("SAVEPOINT job", [])?;
    run(tx, job)?;
    tx.run("RELEASE job", []).map(drop)
}

fn undo(tx: &Tx<'_>) -> Outcome<()> {
    tx.run("ROLLBACK TO job", [])?;
    tx.run("RELEASE job", []).map(drop)
}
