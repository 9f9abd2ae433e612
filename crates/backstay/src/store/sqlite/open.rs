//! Opening a database: checking that it is a sound store, and bringing it to the current format.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig::{SQLITE_DBCONFIG_ENABLE_QPSG, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE};
use rusqlite::{Connection, OpenFlags};

use super::busy::{retry_while_busy, when_free};
use super::fault::{busy, corrupt, foreign, storage};
use super::sql::{Sql, attempt};
use super::{file, format};
use crate::error::Result;
use crate::store::handle::StoreBuilder;

/// Returns the file's real path and its writing connection.
pub(super) fn file(path: &Path, settings: &StoreBuilder) -> Result<(PathBuf, Connection)> {
    open_file(path, settings).map_err(|mut error| {
        error.message = format!("cannot open {}: {}", path.display(), error.message);
        error
    })
}

pub(super) fn memory(settings: &StoreBuilder) -> Result<Connection> {
    let connection = connect(Path::new(":memory:"), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    prepare(&connection, settings)?;
    Ok(connection)
}

pub(super) fn connect(path: &Path, access: OpenFlags) -> Result<Connection> {
    attempt(|| {
        let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(Duration::ZERO)?;
        connection.set_prepared_statement_cache_capacity(128);
        // Otherwise SQLite compiles a cached statement anew whenever a bound value might change its plan.
        connection.set_db_config(SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        Ok(connection)
    })
}

fn open_file(path: &Path, settings: &StoreBuilder) -> Result<(PathBuf, Connection)> {
    let (path, metadata) = attempt(|| {
        file::create_private(path)?;
        // An absolute path is never taken for a URI or for `:memory:`, and the log lies beside a link's target.
        Ok((fs::canonicalize(path)?, fs::metadata(path)?))
    })?;
    if file::holds_notice(&path, file::IMPORTED_NOTICE) {
        return Err(storage("it was imported into another store, where its work goes on"));
    }
    if file::holds_notice(&path, file::IMPORTING_NOTICE) {
        return Err(storage("it is being imported into another store; if that was cut off, import it there again"));
    }
    // SQLite would take a file of one byte for an empty one, and overwrite it.
    if !metadata.is_file() || metadata.len() == 1 {
        return Err(foreign());
    }
    let (mut connection, version) = inspect(&path, settings)?;
    #[cfg(unix)]
    attempt(|| Ok(file::keep_private(&path)?))?;
    if (1..format::CURRENT).contains(&version) {
        drop(connection);
        migrate_alone(&path, version, settings)?;
        connection = connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    }
    when_free(Instant::now(), settings.busy_timeout, || {
        // Journal rows of a few kilobytes would leave a third of each 4 KiB page empty. Only a new file takes this size.
        connection.script("PRAGMA page_size = 8192; PRAGMA journal_mode = WAL;")?;
        prepare(&connection, settings)
    })?;
    Ok((path, connection))
}

/// Accepts an empty database, or a sound store of a known format, and gives that format. It only reads.
fn inspect(path: &Path, settings: &StoreBuilder) -> Result<(Connection, u32)> {
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let keep_log_on_close = |keep| attempt(|| Ok(connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep)?));
    // A file that is refused must stay as it was, so closing it must not fold in a log that was there before.
    keep_log_on_close(file::beside(path, "-wal").exists())?;
    let version = when_free(Instant::now(), settings.busy_timeout, || {
        let version = format::version(&connection)?;
        if settings.check_integrity {
            check_integrity(&connection)?;
        }
        Ok(version)
    })?;
    keep_log_on_close(false)?;
    Ok((connection, version))
}

fn check_integrity(connection: &Connection) -> Result<()> {
    let verdict = connection.one("PRAGMA quick_check(1)", [], |row| Ok(row.get::<_, String>(0)?))?;
    verdict.filter(|verdict| verdict != "ok").map_or(Ok(()), |damage| Err(corrupt().with_source(damage)))
}

/// Migrates the file once no other connection has it open. An older release would go on writing in its own format.
///
/// Every connection to a database in WAL mode holds a shared lock on the file until it closes, even while it is idle. So
/// the exclusive lock is granted only when there is no other connection.
fn migrate_alone(path: &Path, from: u32, settings: &StoreBuilder) -> Result<()> {
    let migrated = retry_while_busy(Instant::now(), settings.busy_timeout, || {
        // Another process of this release may have migrated the file meanwhile, and will keep it open.
        if format::version(&connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?)? == format::CURRENT {
            return Ok(());
        }
        let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.script("PRAGMA locking_mode = EXCLUSIVE")?;
        configure(&connection)?;
        format::migrate(&connection)
    })?;
    migrated.ok_or_else(|| {
        busy(format!(
            "it must be migrated from format {from} to {}, but another process has it open; stop every older backstay \
             that uses it, and try again",
            format::CURRENT
        ))
    })
}

fn prepare(connection: &Connection, settings: &StoreBuilder) -> Result<()> {
    configure(connection)?;
    format::migrate(connection)?;
    let Some(bytes) = settings.max_size else { return Ok(()) };
    attempt(|| {
        let page_size: u32 = connection.pragma_query_value(None, "page_size", |row| row.get(0))?;
        let pages = u32::try_from(bytes / u64::from(page_size.max(1))).unwrap_or(u32::MAX);
        Ok(connection.pragma_update(None, "max_page_count", pages.max(1))?)
    })
}

fn configure(connection: &Connection) -> Result<()> {
    // `fullfsync` is what makes macOS flush the drive's cache.
    connection.script(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;
         PRAGMA cache_size = -8192; PRAGMA journal_size_limit = 16777216;",
    )
}
