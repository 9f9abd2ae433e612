//! What one thread of the pool does: it keeps a connection, and runs transactions on it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio_util::sync::DropGuard;

use super::connect::Server;
use super::connection::Connection;
use super::fault::{storage, transient};
use super::session::Session;
use super::values::{params, unique_id};
use crate::error::Result;
use crate::store::handle::StoreBuilder;
use crate::store::hints::Hints;
use crate::store::sync::lock;

const RECONNECT_PAUSE: Duration = Duration::from_millis(100);

/// The server ends a statement at the `busy_timeout`. The client waits this much longer, so that it hears why.
const ANSWER_MARGIN: Duration = Duration::from_secs(2);

/// What all the threads of one store share.
pub(super) struct Context {
    pub(super) server: Server,
    pub(super) settings: StoreBuilder,
    pub(super) hints: Arc<Hints>,
    /// Fires when the last thread has ended.
    pub(super) _announces_close: DropGuard,
}

pub(super) struct Worker {
    pub(super) context: Arc<Context>,
    /// When a thread of this worker's pool last got through a job.
    last_progress: Arc<Mutex<Instant>>,
    connection: Option<Connection>,
    /// Names this worker's row in the table `commits`, and its advisory lock.
    id: i64,
    /// Counts its transactions.
    serial: i64,
}

impl Worker {
    pub(super) fn new(context: Arc<Context>, last_progress: Arc<Mutex<Instant>>) -> Self {
        Self { context, last_progress, connection: None, id: unique_id(), serial: 0 }
    }

    /// Runs `query` on a snapshot.
    pub(super) fn read(&mut self, queued_at: Instant, query: impl FnOnce(&Session<'_>) -> Result<()>) -> Result<()> {
        let begin = format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {}", self.bounds());
        self.patiently(queued_at, |connection| connection.script(&begin))?;
        self.run(query)?;
        self.roll_back();
        Ok(())
    }

    /// Runs `rule` in a transaction.
    pub(super) fn write(&mut self, queued_at: Instant, rule: impl FnOnce(&Session<'_>) -> Result<()>) -> Result<()> {
        self.serial += 1;
        self.patiently(queued_at, {
            let begin = self.begin_write();
            move |connection| connection.script(&begin)
        })?;
        let mut hints = Vec::new();
        self.run(|session| rule(session).map(|()| hints = session.hints.take()))?;
        self.commit()?;
        hints.iter().for_each(|topic| self.context.hints.publish(topic));
        Ok(())
    }

    /// Does `step`, which must be harmless to repeat. While the server is away, it connects and tries again for the
    /// `busy_timeout`. Time in the queue behind work that is being answered does not count.
    pub(super) fn patiently<T>(&mut self, queued_at: Instant, step: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        let patience = self.context.settings.busy_timeout;
        let give_up_at = queued_at.max(*lock(&self.last_progress)) + patience;
        let answer_bound = patience + ANSWER_MARGIN;
        let mut last_error = None;
        while let Some(time_left) = give_up_at.checked_duration_since(Instant::now()) {
            let was_connected = self.connection.is_some();
            let connection = match self.connection.take() {
                Some(connection) => Ok(connection),
                None => Connection::open(&self.context.server, time_left, answer_bound),
            };
            let attempt = connection.and_then(|mut connection| {
                connection.bound = if was_connected { self.idle_connection_bound() } else { answer_bound };
                let value = step(&connection)?;
                connection.bound = answer_bound;
                Ok((value, connection))
            });
            match attempt {
                Ok((value, connection)) => {
                    self.connection = Some(connection);
                    return Ok(value);
                }
                // An idle connection may have been closed in any way, so its failure says nothing about the server.
                Err(error) if was_connected => last_error = Some(error),
                // The last attempt has had no time to meet the cause, which an earlier one has named.
                Err(error) if error.retryable && Instant::now() >= give_up_at => {
                    return Err(last_error.unwrap_or(error));
                }
                Err(error) if error.retryable => {
                    last_error = Some(error);
                    std::thread::sleep(RECONNECT_PAUSE);
                }
                Err(error) => return Err(error),
            }
        }
        let no_turn = || transient(format!("PostgreSQL did not answer within the busy_timeout of {patience:?}"));
        Err(last_error.unwrap_or_else(no_turn))
    }

    /// How long a connection that was idle has for its first answer. A firewall may have dropped it without a word, and
    /// a new connection must be tried while a lease can still be renewed.
    fn idle_connection_bound(&self) -> Duration {
        let StoreBuilder { busy_timeout, lease, .. } = self.context.settings;
        busy_timeout.min(lease) / 4
    }

    /// Renews the patience of the jobs in the queue. A job that only ran into a time-out does not, so a queue behind a
    /// locked table fails as a whole, and not one `busy_timeout` after another.
    pub(super) fn note_progress(&self) {
        *lock(&self.last_progress) = Instant::now();
    }

    /// Bounds the transaction's statements, and how long a frozen process keeps its locks. That is well within a lease,
    /// so that the processes which wait for those locks do not lose theirs.
    fn bounds(&self) -> String {
        let StoreBuilder { busy_timeout, lease, .. } = self.context.settings;
        let idle = (busy_timeout.min(lease) / 2).max(Duration::from_secs(1)).as_millis();
        // A server that is stuck sending a large result is not idle, and cannot report a statement's time-out either.
        format!(
            "SET LOCAL statement_timeout = {}; SET LOCAL idle_in_transaction_session_timeout = {idle};
             SET LOCAL tcp_user_timeout = {idle}",
            busy_timeout.as_millis(),
        )
    }

    /// The worker's lock lets [`commit`](Self::commit) wait for the end of a transaction whose connection is gone.
    fn begin_write(&self) -> String {
        format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE; {}; SELECT pg_advisory_xact_lock({}::bigint);
             SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') != 'remote_apply'",
            self.bounds(),
            self.id
        )
    }

    /// Runs `work` in the open transaction, and ends that if `work` fails.
    fn run(&mut self, work: impl FnOnce(&Session<'_>) -> Result<()>) -> Result<()> {
        let session = Session::new(self.connection()?, self.context.settings.clock.now());
        let result = catch_unwind(AssertUnwindSafe(|| work(&session)));
        let result = result.unwrap_or_else(|_| Err(storage("a store operation panicked")));
        match &result {
            // The connection may be dead, and closing it ends the transaction without another wait.
            Err(error) if error.retryable => self.connection = None,
            Err(_) => {
                self.note_progress();
                self.roll_back();
            }
            Ok(()) => self.note_progress(),
        }
        result
    }

    fn roll_back(&mut self) {
        self.connection.take_if(|connection| connection.script("ROLLBACK").is_err());
    }

    /// A transaction that wrote anything also writes its serial number. If the answer to its commit is lost, that row
    /// tells whether it committed. A transaction id could not, as a server that has crashed may use it again.
    fn commit(&mut self) -> Result<()> {
        let Self { id, serial, .. } = *self;
        let commit = format!(
            "INSERT INTO backstay.commits SELECT {id}, {serial}, now() WHERE pg_current_xact_id_if_assigned() IS NOT NULL
             ON CONFLICT (worker) DO UPDATE SET serial = excluded.serial, at = excluded.at; COMMIT"
        );
        let Err(failure) = self.connection()?.script(&commit) else { return Ok(()) };
        self.connection = None;
        let begin = self.begin_write();
        let has_committed = self.patiently(Instant::now(), |connection| {
            connection.script(&begin)?;
            let sql = "SELECT FROM backstay.commits WHERE worker = $1 AND serial = $2";
            let rows = connection.query(sql, params![id, serial])?;
            connection.script("ROLLBACK")?;
            Ok(!rows.is_empty())
        });
        match has_committed {
            Ok(true) => Ok(()),
            Ok(false) => Err(failure),
            Err(_) => Err(transient(format!("{}; it is not known whether the write was committed", failure.message))),
        }
    }

    fn connection(&self) -> Result<&Connection> {
        self.connection.as_ref().ok_or_else(|| transient("the connection to PostgreSQL is closed"))
    }
}
