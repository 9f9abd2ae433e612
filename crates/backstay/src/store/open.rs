//! Opening a store by its location.

use std::path::Path;

use super::handle::{Store, StoreBuilder};
use crate::error::{Error, Result};

impl Store {
    /// Opens the store at `location`, which is a file's path or a `postgres://` URL, and makes it if need be. A store of
    /// an older format is migrated. One that is newer, foreign or corrupt is a `Storage` error, and is left as it was.
    ///
    /// A path needs the `sqlite` feature. The file and its folder are made for their owner alone. A URL needs the
    /// `postgres` feature. The tables are in the schema `backstay`, and the password may come from `PGPASSWORD`.
    pub async fn open(location: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open(location).await
    }
}

impl StoreBuilder {
    /// As [`Store::open`].
    pub async fn open(self, location: impl AsRef<Path>) -> Result<Store> {
        self.validate()?;
        let path = location.as_ref().to_owned();
        let text = path.to_string_lossy().into_owned();
        let scheme = text.split_once("://").map(|(scheme, _)| scheme.trim().to_ascii_lowercase());
        // No message quotes the location, which may hold a password.
        let refusal = match scheme.as_deref() {
            #[cfg(feature = "postgres")]
            Some("postgres" | "postgresql") => return self.open_postgres(&text).await,
            #[cfg(not(feature = "postgres"))]
            Some("postgres" | "postgresql") => "a store on PostgreSQL needs backstay's `postgres` feature",
            Some(_) => "a store's location is a file's path or a postgres:// URL",
            None if is_connection_string(&text) => "a store on PostgreSQL is named by a postgres:// URL",
            #[cfg(feature = "sqlite")]
            None => return self.open_file(path).await,
            #[cfg(not(feature = "sqlite"))]
            None => "a store in a file needs backstay's `sqlite` feature",
        };
        Err(Error::configuration(refusal))
    }
}

/// Whether the text is libpq's `host=.. password=..`, or a URL with a slash missing. Taken for a path, it would put the
/// store on one host's disk, and the password into the file's name.
pub fn is_connection_string(text: &str) -> bool {
    let text = text.trim().to_ascii_lowercase();
    let names_setting =
        |word: &str| word.split_once('=').is_some_and(|(key, _)| matches!(key, "host" | "dbname" | "password"));
    text.starts_with("postgres:") || text.starts_with("postgresql:") || text.split([' ', ';']).any(names_setting)
}
