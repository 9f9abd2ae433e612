//! A connection during one read or one transaction.

use std::cell::RefCell;

use jiff::Timestamp;
use tokio_postgres::Row;

use super::connection::Connection;
pub(super) use super::connection::Param;
use crate::error::Result;
use crate::store::hints::Topic;

pub(super) struct Session<'a> {
    pub(super) connection: &'a Connection,
    pub(super) began_at: Timestamp,
    /// To be published if the transaction commits.
    pub(super) hints: RefCell<Vec<Topic>>,
}

impl<'a> Session<'a> {
    pub(super) fn new(connection: &'a Connection, began_at: Timestamp) -> Self {
        Self { connection, began_at, hints: RefCell::default() }
    }

    pub(super) fn query(&self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        self.connection.query(sql, params)
    }

    pub(super) fn execute(&self, sql: &str, params: &[Param<'_>]) -> Result<()> {
        self.query(sql, params).map(drop)
    }

    /// Whether the statement gives any row.
    pub(super) fn any(&self, sql: &str, params: &[Param<'_>]) -> Result<bool> {
        Ok(!self.query(sql, params)?.is_empty())
    }

    /// Reads the first row, if there is one.
    pub(super) fn one<T>(
        &self,
        sql: &str,
        params: &[Param<'_>],
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.query(sql, params)?.first().map(read).transpose()
    }

    pub(super) fn all<T>(&self, sql: &str, params: &[Param<'_>], read: impl Fn(&Row) -> Result<T>) -> Result<Vec<T>> {
        self.query(sql, params)?.iter().map(read).collect()
    }
}
