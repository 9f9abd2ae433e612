//! Where a fleet keeps what must stay out of Temporal's histories.

use std::sync::Arc;

use backstay::Result;
use backstay::model::Digest;
use futures_util::{StreamExt, TryStreamExt, future::ready};
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::fault::{configuration, storage};

/// The storage for messages, results and job histories. Every worker and client of a fleet needs the same one.
#[derive(Clone, Debug)]
pub struct Objects(Arc<dyn ObjectStore>);

impl Objects {
    /// `s3://BUCKET/PREFIX`, with credentials and endpoint from the `AWS_*` variables, or else a [folder](Self::folder).
    pub fn open(location: &str) -> Result<Self> {
        let Some((scheme, place)) = location.split_once("://") else { return Self::folder(location) };
        if !scheme.eq_ignore_ascii_case("s3") {
            return Err(configuration(format!(
                "objects are kept in a folder or at s3://BUCKET/PREFIX, not {scheme}://"
            )));
        }
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        if bucket.is_empty() || bucket.contains('@') {
            return Err(configuration(
                "an S3 location is s3://BUCKET/PREFIX; credentials come from the AWS_* variables",
            ));
        }
        let s3 = AmazonS3Builder::from_env().with_bucket_name(bucket).build();
        Ok(Self::new(PrefixStore::new(s3.map_err(|error| configuration(format!("{location}: {error}")))?, prefix)))
    }

    /// A folder that every machine has mounted. If it is missing, it is made, for its owner alone.
    pub fn folder(path: impl AsRef<std::path::Path>) -> Result<Self> {
        let path = path.as_ref();
        let unusable = |error: &dyn std::error::Error| storage(format!("the folder {}: {error}", path.display()));
        let mut folder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(path).map_err(|error| unusable(&error))?;
        let files = LocalFileSystem::new_with_prefix(path).map_err(|error| unusable(&error))?;
        // A history that names an object must not outlive it in a crash.
        Ok(Self::new(files.with_fsync(true).with_automatic_cleanup(true)))
    }

    /// Any other store. An object must be readable everywhere once it has been written.
    pub fn new(store: impl ObjectStore) -> Self {
        Self(Arc::new(store))
    }

    /// The objects of one run or job. Its name is hashed, as it may be any text.
    pub(crate) fn of(&self, kind: &str, name: &str) -> ObjectSet {
        let hash = serde_json::to_string(&Digest::of(&name.into())).unwrap_or_default();
        ObjectSet { store: Arc::clone(&self.0), prefix: format!("{kind}/{hash}") }
    }
}

/// Names one object in an [`ObjectSet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Key(Uuid);

impl Key {
    pub(crate) fn new() -> Self {
        Self(Uuid::now_v7())
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// Each write makes a new object, which counts only once a workflow has accepted its key. So an activity that was given
/// up for lost can leave litter, and can change nothing.
#[derive(Clone, Debug)]
pub(crate) struct ObjectSet {
    store: Arc<dyn ObjectStore>,
    prefix: String,
}

impl ObjectSet {
    pub(crate) async fn put(&self, value: &impl Serialize) -> Result<Key> {
        let key = Key::new();
        self.overwrite(key, value).await.map(|()| key)
    }

    /// Only for an object's equal with a secret removed.
    pub(crate) async fn overwrite(&self, key: Key, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(value).map_err(|error| self.fault("written", key, &error))?;
        self.store.put(&self.path(key), json.into()).await.map(drop).map_err(|error| self.fault("written", key, &error))
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, key: Key) -> Result<T> {
        let missing = || self.fault("read", key, &"it is not there; do all workers and clients use the same objects?");
        self.find(key).await?.ok_or_else(missing)
    }

    pub(crate) async fn find<T: DeserializeOwned>(&self, key: Key) -> Result<Option<T>> {
        match async { self.store.get(&self.path(key)).await?.bytes().await }.await {
            Ok(json) => serde_json::from_slice(&json).map(Some).map_err(|error| self.fault("read", key, &error)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.fault("read", key, &error)),
        }
    }

    pub(crate) async fn discard(&self, key: Key) {
        self.store.delete(&self.path(key)).await.unwrap_or_else(log_litter);
    }

    /// Discards every object.
    pub(crate) async fn clear(&self) {
        let paths = self.store.list(Some(&self.prefix.as_str().into())).map_ok(|object| object.location);
        self.store.delete_stream(paths.boxed()).try_for_each(|_| ready(Ok(()))).await.unwrap_or_else(log_litter);
    }

    fn path(&self, key: Key) -> Path {
        format!("{}/{key}.json", self.prefix).into()
    }

    fn fault(&self, verb: &str, key: Key, cause: &dyn std::fmt::Display) -> backstay::Error {
        storage(format!("the object {} in {} cannot be {verb}: {cause}", self.path(key), self.store))
    }
}

fn log_litter(error: object_store::Error) {
    tracing::debug!(%error, "an object that is no longer needed was not deleted");
}
