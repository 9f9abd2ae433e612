//! The versions of the file's format, and the migration from each to the next.

use rusqlite::Connection;

use super::fault::{foreign, storage};
use super::runs;
use super::sql::{Json, Sql};
use crate::error::Result;
use crate::store::rows::RunKey;

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"BSTY");

/// The migration to each format, from 1 on. A released one never changes. A new store goes through all of them.
const MIGRATIONS: &[fn(&Connection) -> Result<()>] = &[to_format_1, to_format_2];

pub(super) const CURRENT: u32 = MIGRATIONS.len() as u32;

/// The database's format, which is 0 if it is empty. Fails if it is newer than this release, or is no store.
pub(super) fn version(connection: &Connection) -> Result<u32> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    match connection.one(sql, [], |row| Ok(<(i32, i32, i64)>::try_from(row)?))? {
        Some((0, 0, 0)) => Ok(0),
        Some((APPLICATION_ID, version @ 1.., _)) if version.unsigned_abs() <= CURRENT => Ok(version.unsigned_abs()),
        Some((APPLICATION_ID, version @ 1.., _)) => {
            Err(storage(format!("a newer backstay wrote it, in format {version}; this one reads up to {CURRENT}")))
        }
        _ => Err(foreign()),
    }
}

/// Brings the database to the current format in one transaction, so a crash leaves it in the old format or the new.
pub(super) fn migrate(connection: &Connection) -> Result<()> {
    if version(connection)? == CURRENT {
        return Ok(());
    }
    connection.script("BEGIN IMMEDIATE")?;
    // The version is read again under the lock, because another process may have been first.
    let migrated = version(connection).and_then(|from| {
        MIGRATIONS.iter().skip(from as usize).try_for_each(|migration| migration(connection))?;
        connection.script(&format!("PRAGMA user_version = {CURRENT}; COMMIT;"))
    });
    if !connection.is_autocommit() {
        drop(connection.script("ROLLBACK"));
    }
    migrated
}

fn to_format_1(connection: &Connection) -> Result<()> {
    connection.script(include_str!("schema/1.sql"))
}

fn to_format_2(connection: &Connection) -> Result<()> {
    connection.script(include_str!("schema/2-runs.sql"))?;
    connection.script(include_str!("schema/2-jobs.sql"))?;
    // Only a journal with this word in it can have an unknown outcome, so few are parsed.
    let sql = "SELECT DISTINCT run FROM run_records WHERE instr(records, '\"unknown\"]')";
    for key in connection.all(sql, [], |row| Ok(row.get::<_, RunKey>(0)?))? {
        // A damaged journal is an error for whoever reads that run. It must not keep the other runs from going on.
        let Ok(log) = runs::journal(connection, key, 0)?.log() else { continue };
        connection.execute_cached(
            "UPDATE runs SET unknown_outcomes = ? WHERE key = ?",
            (Json(log.unknown_outcomes()), key),
        )?;
    }
    Ok(())
}
