//! Opening: who may read the file, whose file it is, and its format version.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use rusqlite_migration::{M, Migrations};

use super::busy::when_free;
use super::fault::{Fault, Outcome, storage};
use super::{Sql, StoreBuilder, lock};
use crate::error::{Error, Result};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"BSTY");

/// One entry for each format version. A released entry never changes.
const VERSIONS: &[M<'static>] = &[M::up(concat!(
    include_str!("schema/owners.sql"),
    include_str!("schema/runs.sql"),
    include_str!("schema/jobs.sql")
))];

/// Returns the file's real path and its writing connection.
pub(super) fn open(path: &Path, settings: &StoreBuilder) -> Result<(PathBuf, Connection)> {
    open_checked(path, settings).map_err(|fault| {
        let mut error = Error::from(fault);
        error.message = format!("cannot open {}: {}", path.display(), error.message);
        error
    })
}

pub(super) fn in_memory(settings: &StoreBuilder) -> Result<Connection> {
    let mut connection = connect(Path::new(":memory:"), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    prepare(&mut connection, settings)?;
    Ok(connection)
}

pub(super) fn connect(path: &Path, access: OpenFlags) -> Outcome<Connection> {
    let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(Duration::ZERO)?;
    connection.set_prepared_statement_cache_capacity(128);
    Ok(connection)
}

fn open_checked(path: &Path, settings: &StoreBuilder) -> Outcome<(PathBuf, Connection)> {
    create_private(path)?;
    // An absolute path is never taken for a URI or for `:memory:`, and the log lies beside a link's target.
    let path = fs::canonicalize(path)?;
    let metadata = fs::metadata(&path)?;
    // SQLite would take a file of one byte for an empty one, and overwrite it.
    if !metadata.is_file() || metadata.len() == 1 {
        return Err(foreign());
    }
    let mut connection = connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    // Closing a refused file must not fold in a log that was there before.
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, beside(&path, "-wal").exists())?;
    when_free(Instant::now(), settings.busy_timeout, || inspect(&connection, settings))?;
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    #[cfg(unix)]
    keep_private(&path)?;
    when_free(Instant::now(), settings.busy_timeout, || {
        // Journal rows of a few kilobytes leave a third of each 4 KiB page empty. This affects only a new file.
        connection.pragma_update(None, "page_size", 8192)?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        prepare(&mut connection, settings)
    })?;
    Ok((path, connection))
}

fn create_private(path: &Path) -> io::Result<()> {
    // Closing a file drops every lock that the process has on it, so no other thread may connect until it is closed.
    static CREATING: Mutex<()> = Mutex::new(());
    let _creating = lock(&CREATING);
    let mut folder = DirBuilder::new();
    #[cfg(unix)]
    folder.mode(0o700);
    if let Some(parent) = path.parent() {
        folder.recursive(true).create(parent)?;
    }
    match create_new(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// A file for its owner alone.
pub(super) fn create_new(path: &Path) -> io::Result<File> {
    let mut file = OpenOptions::new();
    #[cfg(unix)]
    file.mode(0o600);
    file.write(true).create_new(true).open(path)
}

/// Narrows a file that was copied or made by hand. SQLite gives new side files the mode of the main one.
#[cfg(unix)]
fn keep_private(path: &Path) -> io::Result<()> {
    for file in ["", "-wal", "-shm"].map(|suffix| beside(path, suffix)) {
        let narrowed = fs::metadata(&file).and_then(|metadata| match metadata.permissions().mode() {
            mode if mode & 0o077 == 0 => Ok(()),
            mode => fs::set_permissions(&file, fs::Permissions::from_mode(mode & 0o700)),
        });
        narrowed.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn foreign() -> Fault {
    storage("the file is not a backstay store").into()
}

/// Accepts an empty database or a sound store that this version understands. It only reads.
fn inspect(connection: &Connection, settings: &StoreBuilder) -> Outcome<()> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    let known = VERSIONS.len();
    match connection.one(sql, [], |row| Ok(<(i32, i32, i64)>::try_from(row)?))? {
        Some((0, 0, 0)) => return Ok(()),
        Some((APPLICATION_ID, version @ 1.., _)) if usize::try_from(version).is_ok_and(|it| it <= known) => {}
        Some((APPLICATION_ID, version @ 1.., _)) => {
            let message = format!("a newer backstay wrote it, in format {version}; this one reads up to {known}");
            return Err(storage(message).into());
        }
        _ => return Err(foreign()),
    }
    if settings.check_integrity {
        let verdict = connection.one("PRAGMA quick_check(1)", [], |row| Ok(row.get::<_, String>(0)?))?;
        if let Some(damage) = verdict.filter(|verdict| verdict != "ok") {
            return Err(storage("the store is corrupt; restore it from a backup").with_source(damage).into());
        }
    }
    Ok(())
}

fn prepare(connection: &mut Connection, settings: &StoreBuilder) -> Outcome<()> {
    // `fullfsync` is what makes macOS flush the drive's cache.
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;
         PRAGMA cache_size = -8192; PRAGMA journal_size_limit = 16777216;",
    )?;
    connection.set_transaction_behavior(TransactionBehavior::Immediate);
    migrate(connection)?;
    if let Some(bytes) = settings.max_size {
        let page_size: u32 = connection.pragma_query_value(None, "page_size", |row| row.get(0))?;
        let pages = u32::try_from(bytes / u64::from(page_size.max(1))).unwrap_or(u32::MAX);
        connection.pragma_update(None, "max_page_count", pages.max(1))?;
    }
    Ok(())
}

fn migrate(connection: &mut Connection) -> Outcome<()> {
    let mut attempt = || {
        Migrations::from_slice(VERSIONS).to_latest(connection).map_err(|error| match error {
            rusqlite_migration::Error::RusqliteError { err, .. } => Fault::from(err),
            other => storage("its format cannot be brought up to date").with_source(other).into(),
        })
    };
    // The version is read before the lock is taken, so a process that gets the lock second fails once.
    attempt().or_else(|fault| if fault.is_busy() { Err(fault) } else { attempt() })
}
