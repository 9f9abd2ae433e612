//! The store's values as parameters and columns.
//!
//! Each parameter is sent with its type. So a statement needs no preparing, which saves a round trip and works behind a
//! pooler in transaction mode.

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, ToSql, Type};

use crate::error::{BoxError, Error, ErrorCode, Result};
use crate::store::rows::unfit_value;

/// A Rust type that is always sent as one SQL type.
pub(super) trait Typed: ToSql + Sync {
    const TYPE: Type;
}

macro_rules! typed {
    ($($rust:ty => $sql:ident),*) => {$(
        impl Typed for $rust {
            const TYPE: Type = Type::$sql;
        }
    )*};
}
typed!(bool => BOOL, i32 => INT4, i64 => INT8, f64 => FLOAT8, &str => TEXT, String => TEXT, Vec<i64> => INT8_ARRAY);
typed!(Vec<String> => TEXT_ARRAY, Vec<Option<&str>> => TEXT_ARRAY);

impl<T: Typed> Typed for Option<T> {
    const TYPE: Type = T::TYPE;
}

pub(super) fn param<T: Typed>(value: &T) -> (&(dyn ToSql + Sync), Type) {
    (value, T::TYPE)
}

/// The parameters of a statement, from `$1` on.
macro_rules! params {
    ($($value:expr),* $(,)?) => {
        &[$(super::values::param(&$value)),*]
    };
}
pub(super) use params;

/// A count or a position as a column. PostgreSQL's integers are signed.
pub(super) fn integer(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// A positive number that no other process picks. It is not from `fastrand`, which a program may seed alike on all hosts.
pub(super) fn unique_id() -> i64 {
    (xxhash_rust::xxh3::xxh3_64(uuid::Uuid::now_v7().as_bytes()) >> 1).cast_signed()
}

pub(super) fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(unfit_value)
}

/// A run's title as a column, which cannot hold a NUL. The journal is JSON, and keeps that character escaped.
pub(super) fn title(title: &str) -> String {
    title.replace('\0', "\u{fffd}")
}

/// A name to look for. The server refuses one with a NUL, so that becomes NULL, which matches nothing.
pub(super) fn findable(name: &str) -> Option<&str> {
    (!name.contains('\0')).then_some(name)
}

/// Reads a row's columns by name. One that does not fit is an error, and never a panic.
pub(super) trait Columns {
    fn value<'a, T: FromSql<'a>>(&'a self, column: &str) -> Result<T>;

    fn count<T: TryFrom<i64>>(&self, column: &str) -> Result<T> {
        T::try_from(self.value(column)?).map_err(|_| unfit(column, "it is out of range"))
    }

    fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        serde_json::from_str(self.value::<Option<&str>>(column)?.unwrap_or("null")).map_err(unfit_value)
    }

    fn time(&self, column: &str) -> Result<Timestamp> {
        self.time_if_any(column)?.ok_or_else(|| unfit(column, "it is NULL"))
    }

    fn time_if_any(&self, column: &str) -> Result<Option<Timestamp>> {
        let micros: Option<i64> = self.value(column)?;
        micros.map(Timestamp::from_microsecond).transpose().map_err(|cause| unfit(column, cause))
    }
}

impl Columns for Row {
    fn value<'a, T: FromSql<'a>>(&'a self, column: &str) -> Result<T> {
        self.try_get(column).map_err(|cause| unfit(column, cause))
    }
}

pub(super) fn unfit(column: &str, cause: impl Into<BoxError>) -> Error {
    Error::new(ErrorCode::Storage, format!("the column `{column}` does not fit the store's format")).with_source(cause)
}
