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
use uuid::{Builder, Uuid, Version};

use crate::fault::{configuration, storage};

/// The storage for messages, results and job histories. Every worker and client of a fleet needs the same one.
#[derive(Clone, Debug)]
pub struct Objects {
    store: Arc<dyn ObjectStore>,
    fleet: FleetTag,
}

/// Marks the keys of one fleet's objects. Fleets that share a location can have runs of the same id, as two with the
/// same cron job do, and one must not delete the other's objects.
type FleetTag = [u8; 4];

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
        Self { store: Arc::new(store), fleet: FleetTag::default() }
    }

    /// These objects as the fleet on this task queue uses them.
    pub(crate) fn for_fleet(self, namespace: &str, task_queue: &str) -> Self {
        let digest = serde_json::json!(Digest::of(&serde_json::json!([namespace, task_queue])));
        Self { fleet: (digest.as_u64().unwrap_or_default() as u32).to_be_bytes(), ..self }
    }

    /// The objects of one run or job. Its name is hashed, as it may be any text.
    pub(crate) fn of(&self, kind: &str, name: &str) -> ObjectSet {
        let hash = serde_json::to_string(&Digest::of(&name.into())).unwrap_or_default();
        ObjectSet { store: Arc::clone(&self.store), fleet: self.fleet, prefix: format!("{kind}/{hash}") }
    }
}

/// Names one object in an [`ObjectSet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Key(Uuid);

impl Key {
    pub(crate) fn new() -> Self {
        Self(Uuid::now_v7())
    }

    /// A new key that starts with the tag. That takes the place of the high bits of a time, so no randomness is lost.
    fn tagged(fleet: FleetTag) -> Self {
        let mut bytes = Uuid::now_v7().into_bytes();
        bytes[..4].copy_from_slice(&fleet);
        Self(Builder::from_bytes(bytes).with_version(Version::Custom).into_uuid())
    }

    /// Whether it has another tag than `fleet`. The keys of 0.1.0 have none.
    fn is_foreign_to(self, fleet: FleetTag) -> bool {
        self.0.get_version() == Some(Version::Custom) && !self.0.as_bytes().starts_with(&fleet)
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
    fleet: FleetTag,
    prefix: String,
}

impl ObjectSet {
    pub(crate) async fn put(&self, value: &impl Serialize) -> Result<Key> {
        let key = Key::tagged(self.fleet);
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

    /// Discards every object, but for those that another fleet wrote.
    pub(crate) async fn clear(&self) {
        let paths = self.store.list(Some(&self.prefix.as_str().into())).map_ok(|object| object.location);
        let fleet = self.fleet;
        let paths = paths.try_filter(move |path| ready(!key_of(path).is_some_and(|key| key.is_foreign_to(fleet))));
        self.store.delete_stream(paths.boxed()).try_for_each(|_| ready(Ok(()))).await.unwrap_or_else(log_litter);
    }

    fn path(&self, key: Key) -> Path {
        format!("{}/{key}.json", self.prefix).into()
    }

    fn fault(&self, verb: &str, key: Key, cause: &dyn std::fmt::Display) -> backstay::Error {
        storage(format!("the object {} in {} cannot be {verb}: {cause}", self.path(key), self.store))
    }
}

fn key_of(path: &Path) -> Option<Key> {
    path.filename()?.strip_suffix(".json")?.parse().ok().map(Key)
}

fn log_litter(error: object_store::Error) {
    tracing::debug!(%error, "an object that is no longer needed was not deleted");
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn deleting_a_run_spares_another_fleets_run_of_the_same_id() {
        let objects = Objects::new(object_store::memory::InMemory::new());
        let run_on = |namespace, queue| objects.clone().for_fleet(namespace, queue).of("runs", "report@07:00");
        let own = run_on("default", "staging");
        let untagged = Key::new();
        own.overwrite(untagged, &0).await.unwrap();
        let mut keys = vec![untagged];
        for run in [&own, &run_on("default", "production"), &run_on("other", "staging")] {
            keys.push(run.put(&0).await.unwrap());
        }
        own.clear().await;
        let mut is_kept = Vec::new();
        for key in keys {
            is_kept.push(own.find::<u8>(key).await.unwrap().is_some());
        }
        assert_eq!(is_kept, [false, false, true, true]);
    }
}
