//! Where the store is, and how a command opens it.

use std::fs::{File, OpenOptions, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backstay::store::StoreBuilder;
use backstay::{Result, Store};

use crate::console::text::shell_word;
use crate::failure::configuration;
use crate::flags::ManifestFlags;
use crate::manifest::DEFAULT_PATH;
use crate::settings::{Set, positive_duration};
use crate::temporal::TemporalFlags;

const DEFAULT_FOLDER: &str = ".backstay";

/// A handle of each store that this process has opened.
fn opened() -> MutexGuard<'static, Vec<Store>> {
    static OPENED: Mutex<Vec<Store>> = Mutex::new(Vec::new());
    OPENED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Finishes the stores' last writes and closes their files. It follows the runtime's end, which waits for neither.
pub fn close_all() {
    opened().clear();
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Store")]
pub struct StoreFlags {
    #[command(flatten)]
    pub manifest: ManifestFlags,
    /// The store [default: .backstay/store.db beside the manifest]
    #[arg(long, value_name = "FILE", global = true)]
    store: Option<PathBuf>,
    /// How long this process may be silent before another takes its work over [default: 15s]
    #[arg(long, value_name = "TIME", value_parser = positive_duration, global = true)]
    pub lease: Option<Duration>,
    /// How long a write waits for another process's lock [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = positive_duration, global = true)]
    busy_timeout: Option<Duration>,
    #[command(flatten)]
    pub temporal: TemporalFlags,
}

impl StoreFlags {
    pub fn path(&self) -> PathBuf {
        let beside_manifest = || self.manifest.path().with_file_name(DEFAULT_FOLDER).join("store.db");
        self.store.clone().unwrap_or_else(beside_manifest)
    }

    /// Opens or makes the store, in a time that does not depend on its size.
    pub async fn open(&self) -> Result<Store> {
        self.open_with(Store::builder().check_integrity(false)).await
    }

    /// Opens or makes the store, and reads all of it to look for damage.
    pub async fn open_and_check(&self) -> Result<Store> {
        self.open_with(Store::builder()).await
    }

    /// Opens the store without making one. A manifest that has never been run has an empty one.
    pub async fn open_existing(&self) -> Result<Store> {
        self.temporal.refuse()?;
        if self.path().exists() {
            self.open().await
        } else if self.store.is_none() && self.manifest.path().exists() {
            Store::in_memory()
        } else {
            let advice = "--store names one, and --config the manifest that it is beside";
            Err(configuration(format!("there is no store at {}: {advice}", self.path().display())))
        }
    }

    async fn open_with(&self, builder: StoreBuilder) -> Result<Store> {
        self.temporal.refuse()?;
        let path = self.path();
        let is_new_default = self.store.is_none() && !path.exists();
        let builder = builder.set(self.lease, StoreBuilder::lease).set(self.busy_timeout, StoreBuilder::busy_timeout);
        let store = builder.open(&path).await?;
        if is_new_default {
            // The folder is in the user's project, and transcripts do not belong in its history.
            drop(std::fs::write(path.with_file_name(".gitignore"), "*\n"));
        }
        opened().push(store.clone());
        Ok(store)
    }

    /// A command for the user to type, with the flags that bring it to this store.
    pub fn command(&self, words: &[&str]) -> String {
        let config = Some(self.manifest.path()).filter(|path| *path != Path::new(DEFAULT_PATH));
        let flags = [("--config", config), ("--store", self.store.as_deref())];
        let flags =
            flags.into_iter().filter_map(|(flag, path)| Some(format!("{flag} {}", shell_word(path?.to_str()?))));
        let words = ["backstay"].iter().chain(words).map(|word| shell_word(word));
        let temporal = self.temporal.given().map(|(flag, value)| format!("{flag} {}", shell_word(value)));
        words.chain(flags).chain(temporal).collect::<Vec<_>>().join(" ")
    }
}

/// Shows other commands that a `serve` has the store, for as long as it is kept. The system drops it with the process.
pub struct Presence {
    _lock: File,
}

impl Presence {
    /// `None` if the lock cannot be had. Only advice depends on it.
    pub fn announce(store: &Store) -> Option<Self> {
        let file = OpenOptions::new().create(true).append(true).read(true).open(Self::path(store)?).ok()?;
        file.lock_shared().ok().map(|()| Self { _lock: file })
    }

    pub fn is_served(store: &Store) -> bool {
        let file = Self::path(store).and_then(|path| File::open(path).ok());
        file.is_some_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    fn path(store: &Store) -> Option<PathBuf> {
        Some(store.path()?.with_added_extension("serving"))
    }
}
