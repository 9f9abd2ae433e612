//! The suite for runs, in memory and on a SQLite file. `scripts/live/temporal.sh` runs it on Temporal.
#![cfg(all(feature = "testing", feature = "schedule"))]
#![allow(missing_docs, clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

mod contention;
mod on_store;
mod suite;

use backstay::Store;
use on_store::backend;
use suite as run_suite;

#[tokio::test(flavor = "multi_thread")]
async fn in_memory() {
    suite::run(async |_| {
        let store = Store::in_memory().unwrap();
        backend(store.clone(), store)
    })
    .await;
}

/// The file is opened twice, so that decisions and cancellations come as from another process.
#[tokio::test(flavor = "multi_thread")]
async fn on_a_sqlite_file() {
    let folder = tempfile::tempdir().unwrap();
    suite::run(async |case| {
        let path = folder.path().join(format!("{case}.db"));
        backend(Store::open(&path).await.unwrap(), Store::open(&path).await.unwrap())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn processes_contend_for_a_sqlite_file() {
    let folder = tempfile::tempdir().unwrap();
    contention::run(async |case| folder.path().join(case).to_str().unwrap().to_owned()).await;
}
