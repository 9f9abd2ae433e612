//! The store's files on the disk: who may read them, and whether they are still the ones that were opened.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::fault::storage;
use crate::error::Result;
use crate::store::sync::lock;

/// The database and its write-ahead log, as they were when the store was opened.
///
/// SQLite goes on writing to a file that has been deleted or replaced, and those writes vanish with the process.
pub(super) struct OpenFiles {
    files: [(PathBuf, Option<FileId>); 2],
    /// When the write-ahead log was last found in place.
    wal_seen_at: Mutex<Option<Instant>>,
    has_logged_loss: AtomicBool,
}

/// The write-ahead log is looked at no more often than this. Once Linux has shown a file's times, the next write has to
/// store new ones, which makes its `fsync` dearer.
const WAL_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// The device and the inode.
type FileId = (u64, u64);

impl OpenFiles {
    pub(super) fn new(database: &Path) -> Self {
        let files = ["", "-wal"].map(|suffix| {
            let path = beside(database, suffix);
            let id = file_id(&path).ok();
            (path, id)
        });
        Self { files, wal_seen_at: Mutex::default(), has_logged_loss: AtomicBool::new(false) }
    }

    /// Fails if a path no longer leads to the file that is open.
    pub(super) fn check(&self) -> Result<()> {
        let mut wal_seen_at = lock(&self.wal_seen_at);
        let is_wal_due = wal_seen_at.is_none_or(|at| at.elapsed() >= WAL_CHECK_INTERVAL);
        for (path, opened) in self.files.iter().take(if is_wal_due { 2 } else { 1 }) {
            let Some(opened) = opened else { continue };
            let fate = match file_id(path) {
                Ok(id) if id == *opened => continue,
                Ok(_) => "replaced",
                Err(error) if error.kind() == io::ErrorKind::NotFound => "deleted or moved",
                // A process that has dropped its privileges may be unable to look, though the file is in place.
                Err(_) => continue,
            };
            let error = storage(format!(
                "the store's file {} was {fate} while it was open; put it back, or restart this process",
                path.display()
            ));
            if !self.has_logged_loss.swap(true, Ordering::Relaxed) {
                tracing::error!(%error, "the store takes no more work");
            }
            return Err(error);
        }
        if is_wal_due {
            *wal_seen_at = Some(Instant::now());
        }
        Ok(())
    }
}

#[cfg(unix)]
fn file_id(path: &Path) -> io::Result<FileId> {
    fs::metadata(path).map(|metadata| (metadata.dev(), metadata.ino()))
}

/// Windows does not let an open database be deleted or replaced.
#[cfg(not(unix))]
fn file_id(path: &Path) -> io::Result<FileId> {
    fs::metadata(path).map(|_| FileId::default())
}

/// Creates the file and its folder for this user alone, unless they exist.
pub(super) fn create_private(path: &Path) -> io::Result<()> {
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

/// Creates a file that, on Unix, only this user can read or write.
pub(super) fn create_new(path: &Path) -> io::Result<File> {
    let mut file = OpenOptions::new();
    #[cfg(unix)]
    file.mode(0o600);
    file.write(true).create_new(true).open(path)
}

/// Takes others' access away from a file that was copied or made by hand.
/// SQLite gives new side files the mode of the main one.
#[cfg(unix)]
pub(super) fn keep_private(path: &Path) -> io::Result<()> {
    for file in ["", "-wal", "-shm"].map(|suffix| beside(path, suffix)) {
        let narrowed = fs::metadata(&file).and_then(|metadata| match metadata.permissions().mode() {
            mode if mode & 0o077 == 0 => Ok(()),
            mode => fs::set_permissions(&file, fs::Permissions::from_mode(mode & 0o700)),
        });
        narrowed.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

/// What stands in the place of a store from the start of its import into another.
pub(super) const IMPORTING_NOTICE: &str = "An import of this store into another has begun. If it was cut off, run it again. The store's last state is in the .imported file beside this one.\n";

/// What stands there once the import is known to be whole.
pub(super) const IMPORTED_NOTICE: &str = "This store was imported into another, where its work goes on. Its last state is in the .imported file beside this one.\n";

pub(super) fn holds_notice(path: &Path, notice: &str) -> bool {
    // No database is this short, so this never opens one: closing it again would drop the process's locks on it.
    fs::metadata(path).is_ok_and(|file| file.len() == notice.len() as u64)
        && fs::read(path).is_ok_and(|text| text == notice.as_bytes())
}

/// Whether both paths lead to one file. Only Unix can tell.
pub(super) fn is_same(one: &Path, other: &Path) -> bool {
    cfg!(unix) && file_id(one).is_ok_and(|id| file_id(other).is_ok_and(|other| id == other))
}

pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
