//! Making the store's schema, and bringing it to the current format.

use super::fault::storage;
use super::session::Session;
use super::values::{Columns, integer, params};
use crate::error::Result;

/// One entry for each format. A released entry never changes.
const FORMATS: [&str; 1] = [include_str!("schema/1.sql")];

/// The advisory lock under which one process changes the schema.
const FORMAT_LOCK: i64 = i64::from_be_bytes(*b"BSTYfrmt");

/// Runs when a store is opened, in one transaction. A store in the current format takes no lock.
pub(super) fn prepare(session: &Session<'_>) -> Result<()> {
    if version(session)? < FORMATS.len() {
        session.execute("SELECT FROM pg_advisory_xact_lock($1)", params![FORMAT_LOCK])?;
        migrate(session)?;
    }
    // Only the commit that is in flight needs its row.
    session.execute(
        "DELETE FROM backstay.commits WHERE worker IN
         (SELECT worker FROM backstay.commits WHERE at < now() - interval '2 days' FOR UPDATE SKIP LOCKED)",
        &[],
    )
}

fn migrate(session: &Session<'_>) -> Result<()> {
    // Another process may have done it while this one waited for the lock.
    let from = version(session)?;
    if from == 0 {
        if !session.any("SELECT WHERE current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')", &[])? {
            return Err(storage("the database's encoding cannot hold every text; use a database in UTF8"));
        }
        // `IF NOT EXISTS` would need the right to create schemas even where an administrator has made this one.
        if !session.any("SELECT FROM pg_catalog.pg_namespace WHERE nspname = 'backstay'", &[])? {
            session.execute("CREATE SCHEMA backstay", &[])?;
        }
    }
    FORMATS.iter().skip(from).try_for_each(|sql| session.connection.script(sql))?;
    session.execute("UPDATE backstay.format SET version = $1", params![integer(FORMATS.len())])
}

/// The store's format, or 0 if there is no store yet. One that is newer than this release is an error.
fn version(session: &Session<'_>) -> Result<usize> {
    if !session.any("SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'backstay' AND tablename = 'format'", &[])? {
        return Ok(0);
    }
    match session.one("SELECT version FROM backstay.format", &[], |row| row.count("version"))? {
        Some(version) if version <= FORMATS.len() => Ok(version),
        Some(version) => Err(storage(format!(
            "a newer backstay wrote it, in format {version}; this one reads up to {}",
            FORMATS.len()
        ))),
        None => Err(storage("the schema `backstay` is not a backstay store")),
    }
}
