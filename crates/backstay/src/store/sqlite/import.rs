//! Moves a SQLite store into another store. Its unfinished work must not go on in both, so the file is retired first:
//! it gets another name, and a notice takes its place.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::fault::{busy, storage, unblock};
use super::file::{self, IMPORTED_NOTICE, IMPORTING_NOTICE};
use super::sql::attempt;
use crate::error::{Error, Result};
use crate::store::copy::{CopyError, Imported, copy, require_empty};
use crate::store::handle::Store;

impl Store {
    /// Copies every run, conversation, batch and job of the SQLite store at `path` into this store, in one transaction.
    /// Unfinished work goes on here, with its ids and idempotency keys.
    ///
    /// This store must be empty, and no process may have the file open. The file is renamed to `PATH.imported`, and a
    /// notice that no backstay opens takes its place. If the import is interrupted, call it again.
    pub async fn import(&self, path: impl AsRef<Path>) -> Result<Imported> {
        if !self.is_shared() {
            return Err(Error::configuration("a store in memory cannot import another, whose work would be lost"));
        }
        self.read(require_empty).await?;
        let path = path.as_ref();
        let path =
            fs::canonicalize(path).map_err(|error| storage(format!("cannot open {}: {error}", path.display())))?;
        if file::holds_notice(&path, IMPORTED_NOTICE) {
            let problem = "was imported before, and its unfinished work would be done in both stores";
            return Err(Error::conflict(format!("{} {problem}", path.display())));
        }
        let is_second_try = file::holds_notice(&path, IMPORTING_NOTICE);
        if !is_second_try {
            // This checks the file, migrates it, and folds its log into it.
            Self::open(&path).await?.close().await;
            let path = path.clone();
            unblock(move || retire(&path)).await?;
        }
        let retired = retired_name(&path);
        if !retired.exists() {
            return Err(storage(format!("{} was imported before, and {} is gone", path.display(), retired.display())));
        }
        let source = Self::builder().check_integrity(is_second_try).open(&retired).await?;
        let copied = copy(&source, self).await;
        source.close().await;
        match copied {
            Ok(imported) => {
                if let Err(error) = unblock(move || attempt(|| Ok(put_notice(&path, IMPORTED_NOTICE)?))).await {
                    tracing::warn!(%error, "the import is whole, but its file could not be marked so");
                }
                Ok(imported)
            }
            // An earlier try may have copied the file into some other store, so only this try's own retiring is undone.
            Err(CopyError::NotCopied(error)) if is_second_try => Err(error),
            Err(CopyError::NotCopied(error)) => attempt(|| Ok(fs::rename(&retired, &path)?)).and(Err(error)),
            Err(CopyError::UnknownOutcome(mut error)) => {
                error.message += "; import again, and if the store is then not empty, it has the whole copy";
                Err(error)
            }
        }
    }
}

fn retired_name(path: &Path) -> PathBuf {
    file::beside(path, ".imported")
}

/// At every moment, `path` is either the store or the notice. A missing file would be taken for a new, empty store.
fn retire(path: &Path) -> Result<()> {
    // The last connection to close deletes the log.
    if file::beside(path, "-wal").exists() {
        let problem = format!("another process has {} open; stop every backstay that uses it", path.display());
        return Err(busy(problem));
    }
    let retired = retired_name(path);
    attempt(|| {
        match fs::hard_link(path, &retired) {
            // An earlier try was interrupted just after this.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && file::is_same(path, &retired) => {}
            linked => {
                linked.map_err(|error| io::Error::other(format!("cannot make {}: {error}", retired.display())))?
            }
        }
        Ok(put_notice(path, IMPORTING_NOTICE)?)
    })
}

/// Replaces the file at `path` in one step.
fn put_notice(path: &Path, text: &str) -> io::Result<()> {
    let draft = file::beside(path, ".notice");
    let mut notice = fs::File::create(&draft)?;
    notice.write_all(text.as_bytes())?;
    notice.sync_all()?;
    fs::rename(&draft, path)?;
    // The rename must outlast a power cut, as the copy will.
    #[cfg(unix)]
    fs::File::open(path.parent().unwrap_or(path))?.sync_all()?;
    Ok(())
}
