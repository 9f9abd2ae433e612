use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use backstay::schedule::Stop;
use backstay::{ErrorCode, Store};
use rusqlite::Connection;
use tempfile::{TempDir, tempdir};

use crate::dormant;

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

/// Every file in the folder, with its mode and bytes.
fn snapshot(folder: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), (mode(&path), fs::read(path).unwrap()))).collect()
}

fn place() -> (TempDir, PathBuf) {
    let folder = tempdir().unwrap();
    let path = folder.path().join("store.db");
    (folder, path)
}

async fn closed_store() -> (TempDir, PathBuf) {
    let (folder, path) = place();
    Store::open(&path).await.unwrap().close().await;
    (folder, path)
}

async fn assert_refused_untouched(path: &Path, cause: &str) {
    let before = snapshot(path.parent().unwrap());
    let error = Store::open(path).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::Storage);
    assert!(error.message.contains(cause) && error.message.contains("store.db"), "{error}");
    assert!(snapshot(path.parent().unwrap()) == before, "{error}");
}

#[tokio::test]
async fn the_file_its_log_and_a_new_folder_are_private() {
    let folder = tempdir().unwrap();
    let inner = folder.path().join("state");
    let store = Store::open(inner.join("store.db")).await.unwrap();
    dormant(&store, "job").await.unwrap();
    let modes = ["store.db", "store.db-wal", "store.db-shm", ""].map(|name| mode(&inner.join(name)));
    assert_eq!(modes, [0o600, 0o600, 0o600, 0o700]);
}

#[tokio::test]
async fn a_copied_store_or_an_empty_file_is_made_private() {
    let (empty, stored) = (place(), closed_store().await);
    fs::write(&empty.1, "").unwrap();
    for (_folder, path) in [empty, stored] {
        fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
        let _store = Store::open(&path).await.unwrap();
        assert_eq!([mode(&path), mode(&path.with_extension("db-wal"))], [0o600, 0o600]);
    }
}

#[tokio::test]
async fn a_newer_store_is_refused() {
    let (_folder, path) = closed_store().await;
    Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    assert_refused_untouched(&path, "a newer backstay wrote it, in format 99").await;
}

#[tokio::test]
async fn a_foreign_file_is_refused() {
    for text in ["x", "name,amount\n", &"a long letter ".repeat(1000)] {
        let (_folder, path) = place();
        fs::write(&path, text).unwrap();
        assert_refused_untouched(&path, "not a backstay store").await;
    }
    for setup in ["", "PRAGMA journal_mode = WAL;", "PRAGMA user_version = 1;", "PRAGMA application_id = 7;"] {
        let (_folder, path) = place();
        Connection::open(&path).unwrap().execute_batch(&format!("{setup} CREATE TABLE invoices (id)")).unwrap();
        assert_refused_untouched(&path, "not a backstay store").await;
    }
}

#[tokio::test]
async fn a_corrupt_or_truncated_store_is_refused() {
    let damages: [fn(&mut Vec<u8>); 3] =
        [|bytes| bytes[8192..12288].fill(0xAB), |bytes| bytes.truncate(10_000), |bytes| bytes[100..4096].fill(0)];
    for damage in damages {
        let (_folder, path) = closed_store().await;
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        fs::write(&path, bytes).unwrap();
        assert_refused_untouched(&path, "corrupt").await;
    }
}

#[tokio::test]
async fn a_folder_or_an_absurd_setting_is_refused() {
    let folder = tempdir().unwrap();
    assert_eq!(Store::open(folder.path()).await.unwrap_err().code, ErrorCode::Storage);
    assert_eq!(Store::builder().lease(Duration::ZERO).in_memory().unwrap_err().code, ErrorCode::Configuration);
}

#[tokio::test(flavor = "multi_thread")]
async fn stores_that_race_to_make_the_file_and_to_write_all_succeed() {
    let (_folder, path) = place();
    let racers = (0..8).map(|racer| {
        let path = path.clone();
        tokio::spawn(async move {
            let store = Store::builder().busy_timeout(Duration::from_secs(120)).open(path).await.unwrap();
            // Each of these reads and then writes, which fails at once under a deferred transaction.
            let job = dormant(&store, &format!("job-{racer}")).await.unwrap();
            job.stop(Stop::Drain(Duration::ZERO)).await;
            for _ in 0..10 {
                store.trigger_job(job.name()).await.unwrap();
            }
        })
    });
    futures_util::future::try_join_all(racers).await.unwrap();
    let jobs = Store::open(&path).await.unwrap().jobs().await.unwrap();
    assert_eq!(jobs.iter().map(|job| job.counters.skipped).collect::<Vec<_>>(), [9; 8]);
}
