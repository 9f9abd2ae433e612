//! Running statements, and the store's types as column values.

use jiff::Timestamp;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Connection, Params, Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::fault::Fault;
use crate::error::Result;
use crate::store::lease::Owner;
use crate::store::rows::RunKey;
use crate::store::summary::StoredStatus;

/// Statements that are compiled once for each connection.
pub(super) trait Sql {
    /// Returns the number of rows changed.
    fn execute_cached(&self, sql: &str, params: impl Params) -> Result<usize>;

    /// Reads the first row, if there is one.
    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> Result<T, Fault>,
    ) -> Result<Option<T>>;

    /// Reads every row.
    fn all<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row<'_>) -> Result<T, Fault>) -> Result<Vec<T>>;

    /// Runs statements that are not worth keeping, such as pragmas and migrations.
    fn script(&self, sql: &str) -> Result<()>;
}

impl Sql for Connection {
    fn execute_cached(&self, sql: &str, params: impl Params) -> Result<usize> {
        attempt(|| Ok(self.prepare_cached(sql)?.execute(params)?))
    }

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> Result<T, Fault>,
    ) -> Result<Option<T>> {
        attempt(|| self.prepare_cached(sql)?.query(params)?.next()?.map(read).transpose())
    }

    fn all<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row<'_>) -> Result<T, Fault>) -> Result<Vec<T>> {
        attempt(|| self.prepare_cached(sql)?.query_and_then(params, read)?.collect())
    }

    fn script(&self, sql: &str) -> Result<()> {
        attempt(|| Ok(self.execute_batch(sql)?))
    }
}

/// Lets `work` use `?` on SQLite's and the file system's errors.
pub(super) fn attempt<T>(work: impl FnOnce() -> Result<T, Fault>) -> Result<T> {
    Ok(work()?)
}

/// A count or a position as a column. SQLite's integers are signed.
pub(super) fn integer(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// An instant as a column: microseconds since 1970.
#[derive(Clone, Copy, Debug)]
pub(super) struct Micros(pub(super) Timestamp);

impl ToSql for Micros {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(self.0.as_microsecond().into())
    }
}

impl FromSql for Micros {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let micros = value.as_i64()?;
        Timestamp::from_microsecond(micros).map(Self).map_err(|_| FromSqlError::OutOfRange(micros))
    }
}

/// A value as a column of JSON text.
pub(super) struct Json<T>(pub(super) T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        let text = serde_json::to_string(&self.0);
        text.map(ToSqlOutput::from).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(|error| FromSqlError::Other(error.into()))
    }
}

impl ToSql for StoredStatus {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(self.name().into())
    }
}

impl FromSql for StoredStatus {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let name = value.as_str()?;
        Self::ALL.into_iter().find(|status| status.name() == name).ok_or(FromSqlError::InvalidType)
    }
}

macro_rules! integer_columns {
    ($($wrapper:ty),*) => {$(
        impl ToSql for $wrapper {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                self.0.to_sql()
            }
        }

        impl FromSql for $wrapper {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_i64().map(Self)
            }
        }
    )*};
}
integer_columns!(Owner, RunKey);
