//! One connection, for a thread that may block. Every wait on it is bounded.

use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use super::connect::{self, Server};
use super::fault::{self, storage, transient};
use crate::error::Result;

/// A value for a statement, with its SQL type.
pub(super) type Param<'a> = (&'a (dyn ToSql + Sync), Type);

pub(super) struct Connection {
    client: connect::Connection,
    /// The thread's own, so that a write goes on whatever becomes of the caller's runtime.
    runtime: ThreadRuntime,
    /// How long the server has to answer a statement.
    pub(super) bound: Duration,
}

impl Connection {
    pub(super) fn open(server: &Server, connect_bound: Duration, bound: Duration) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| storage("cannot start a connection's runtime").with_source(cause))?;
        let runtime = ThreadRuntime(Some(runtime));
        Ok(Self { client: runtime.get()?.block_on(server.connect(connect_bound))?, runtime, bound })
    }

    pub(super) fn query(&self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        self.runtime.wait(self.bound, self.client.query_typed(sql, params))
    }

    /// Runs several statements in one round trip.
    pub(super) fn script(&self, sql: &str) -> Result<()> {
        self.runtime.wait(self.bound, self.client.batch_execute(sql))
    }
}

struct ThreadRuntime(Option<Runtime>);

impl ThreadRuntime {
    fn get(&self) -> Result<&Runtime> {
        self.0.as_ref().ok_or_else(|| storage("the connection is closed"))
    }

    fn wait<T>(&self, bound: Duration, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        match self.get()?.block_on(async { tokio::time::timeout(bound, work).await }) {
            Ok(answer) => answer.map_err(|cause| fault::of(&cause)),
            Err(_) => Err(transient(format!("PostgreSQL gave no answer in {bound:.1?}"))),
        }
    }
}

impl Drop for ThreadRuntime {
    fn drop(&mut self) {
        let Some(runtime) = self.0.take() else { return };
        // A plain drop would wait for a name look-up that hangs.
        runtime.shutdown_background();
    }
}
