//! What `backstay runs list` and the dashboard ask of a store with a long past.

use std::path::PathBuf;

use backstay::Store;
use backstay::store::{RunFilter, StoredStatus};
use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

use crate::durable::new_store;
use crate::{Meter, Result, ensure};

async fn filled(runs: usize) -> Result<(TempDir, PathBuf)> {
    let (folder, _) = new_store().await?;
    let path = folder.path().join("store.db");
    rusqlite::Connection::open(&path)?.execute(include_str!("fill.sql"), [i64::try_from(runs)?])?;
    Ok((folder, path))
}

/// On default settings, which check the file for damage.
pub async fn open(meter: &Meter, runs: usize) -> Result<f64> {
    let (_folder, path) = filled(runs).await?;
    meter.time(async || Ok(Store::open(&path).await.map(drop)?)).await
}

async fn query(meter: &Meter, runs: usize, ask: impl AsyncFn(&Store) -> Result<()>) -> Result<f64> {
    let (_folder, path) = filled(runs).await?;
    let store = Store::builder().check_integrity(false).open(path).await?;
    meter.time(async || ask(&store).await).await
}

/// A page of 50, from the middle of one agent's failures.
pub async fn list(meter: &Meter, runs: usize) -> Result<f64> {
    let mut filter = RunFilter::default();
    (filter.agent, filter.status) = (Some("agent-1".into()), Some(StoredStatus::Failed));
    filter.before = Some(format!("run-{:032}", runs / 2));
    query(meter, runs, async |store| ensure(store.runs(filter.clone()).await?.len() == 50, "the page is full")).await
}

/// The counts in the dashboard's header.
pub async fn status(meter: &Meter, runs: usize) -> Result<f64> {
    let count = async |store: &Store| {
        let open = store.count_runs(StoredStatus::Running).await? + store.count_runs(StoredStatus::Waiting).await?;
        ensure(open > 0, "some runs wait")
    };
    query(meter, runs, count).await
}

/// The dashboard's chart of the last day, which holds 33,000 runs at either size.
pub async fn activity(meter: &Meter, runs: usize) -> Result<f64> {
    let since = Timestamp::now() - SignedDuration::from_hours(24);
    query(meter, runs, async |store| ensure(store.activity(since).await?.len() >= 24, "each hour has runs")).await
}
