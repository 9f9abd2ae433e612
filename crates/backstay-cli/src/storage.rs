//! Where the store is, and how a command opens it.

use std::fs::{File, OpenOptions, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backstay::internal::secret::without_password;
use backstay::internal::store::is_connection_string;
use backstay::model::Secret;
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
    /// The store: a SQLite file or a postgres:// URL [default: $BACKSTAY_STORE, or .backstay/store.db beside the manifest]
    #[arg(long, value_name = "FILE|URL", global = true)]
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

/// Where a store is.
pub enum Location {
    File(PathBuf),
    /// A database server. The URL may hold a password.
    Url(Secret),
}

impl Location {
    pub fn of(name: PathBuf) -> Self {
        match name.to_str() {
            Some(url) if url.contains("://") || is_connection_string(url) => Self::Url(url.into()),
            _ => Self::File(name),
        }
    }
}

impl StoreFlags {
    /// The store that the flag or the variable names.
    pub fn named(&self) -> Option<Location> {
        let in_variable = || std::env::var_os("BACKSTAY_STORE").filter(|name| !name.is_empty()).map(PathBuf::from);
        self.store.clone().or_else(in_variable).map(Location::of)
    }

    pub fn location(&self) -> Location {
        self.named().unwrap_or_else(|| Location::File(self.default_path()))
    }

    pub fn default_path(&self) -> PathBuf {
        self.default_folder().join("store.db")
    }

    /// Where the API's token is kept unless `--token-file` says otherwise: beside the store's file, if it has one.
    pub fn default_token_path(&self, store: &Store) -> Result<PathBuf> {
        if let Some(file) = store.path() {
            return Ok(file.with_added_extension("token"));
        }
        let folder = self.default_folder();
        let made = std::fs::create_dir_all(&folder).and_then(|()| folder.canonicalize());
        let folder = made.map_err(|error| {
            configuration(format!("cannot make {} for the token: {error}; give --token-file", folder.display()))
        })?;
        self.hide_default_folder_from_git();
        Ok(folder.join("token"))
    }

    fn default_folder(&self) -> PathBuf {
        self.manifest.path().with_file_name(DEFAULT_FOLDER)
    }

    /// The folder is in the user's project, and transcripts and tokens do not belong in its history.
    fn hide_default_folder_from_git(&self) {
        drop(std::fs::write(self.default_folder().join(".gitignore"), "*\n"));
    }

    /// Opens or makes the store, in a time that does not depend on its size.
    pub async fn open(&self) -> Result<Store> {
        self.open_with(Store::builder().check_integrity(false)).await
    }

    /// Opens or makes the store, and reads all of it to look for damage.
    pub async fn open_and_check(&self) -> Result<Store> {
        self.open_with(Store::builder()).await
    }

    /// Opens the store without making a file. A manifest that has never been run has an empty store.
    pub async fn open_existing(&self) -> Result<Store> {
        self.temporal.refuse()?;
        match self.location() {
            Location::File(path) if !path.exists() => {
                if self.named().is_none() && self.manifest.path().exists() {
                    return Store::in_memory();
                }
                let advice = "--store or BACKSTAY_STORE names one, and --config the manifest that it is beside";
                Err(configuration(format!("there is no store at {}: {advice}", path.display())))
            }
            _ => self.open().await,
        }
    }

    async fn open_with(&self, builder: StoreBuilder) -> Result<Store> {
        self.temporal.refuse()?;
        let is_new_default = self.named().is_none() && !self.default_path().exists();
        let builder = builder.set(self.lease, StoreBuilder::lease).set(self.busy_timeout, StoreBuilder::busy_timeout);
        let store = match self.location() {
            Location::File(path) => builder.open(path).await?,
            Location::Url(url) => builder.open(url.expose()).await?,
        };
        if is_new_default {
            self.hide_default_folder_from_git();
        }
        opened().push(store.clone());
        Ok(store)
    }

    /// A command for the user to type, with the flags that bring it to this store. It holds no password.
    pub fn command(&self, words: &[&str]) -> String {
        let config = Some(self.manifest.path()).filter(|path| *path != Path::new(DEFAULT_PATH));
        let store = self.store.clone().and_then(|name| match Location::of(name) {
            Location::File(path) => path.to_str().map(str::to_owned),
            Location::Url(url) => Some(without_password(url.expose()).unwrap_or_else(|| "URL".to_owned())),
        });
        let flags = [("--config", config.and_then(Path::to_str)), ("--store", store.as_deref())];
        let flags = flags.into_iter().filter_map(|(flag, value)| Some(format!("{flag} {}", shell_word(value?))));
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
