//! Moving one store's work into another. The command line's live tests do it with PostgreSQL as the target.

use std::path::{Path, PathBuf};

use backstay::Store;
use backstay::store::RunFilter;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A store with every kind of work in flight, and an empty one.
async fn source_and_target() -> (TempDir, PathBuf, Store) {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("store.db");
    std::fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/store/format-1.db"), &source).unwrap();
    let target = Store::open(folder.path().join("target.db")).await.unwrap();
    (folder, source, target)
}

/// All that can be read of the runs and jobs, but for who is at work on them.
async fn contents(store: &Store) -> Value {
    let mut contents = Vec::new();
    for mut summary in store.runs(RunFilter::default()).await.unwrap() {
        let run = store.run(&summary.run_id).await.unwrap().unwrap();
        summary.attended = false;
        contents.push(json!([summary, run.timeline(), run.pending()]));
    }
    for job in store.jobs().await.unwrap() {
        let history = store.job_history(&job.name, usize::MAX).await.unwrap();
        contents.push(json!([job.name, job.schedule, job.paused, job.counters, history]));
    }
    contents.push(json!(store.activity(jiff::Timestamp::UNIX_EPOCH).await.unwrap()));
    contents.into()
}

#[tokio::test]
async fn an_import_copies_everything_and_retires_the_file() {
    let (_folder, path, target) = source_and_target().await;
    let source = Store::open(&path).await.unwrap();
    let before = contents(&source).await;
    assert!(target.import(&path).await.unwrap_err().message.contains("stop every backstay"));
    source.close().await;

    let imported = target.import(&path).await.unwrap();
    assert_eq!((imported.runs, imported.unfinished_runs), (11, 4));
    assert_eq!(contents(&target).await, before);
    assert!(Store::open(&path).await.unwrap_err().message.contains("imported into another store"));
    assert!(target.import(&path).await.unwrap_err().is_conflict());
    assert_eq!(contents(&Store::open(path.with_added_extension("imported")).await.unwrap()).await, before);
}

#[tokio::test]
async fn a_whole_import_is_not_made_twice_and_one_that_was_cut_off_can_be_made_again() {
    let (folder, path, target) = source_and_target().await;
    target.import(&path).await.unwrap();
    let empty = Store::open(folder.path().join("empty.db")).await.unwrap();
    assert!(empty.import(&path).await.unwrap_err().is_conflict());

    // This is the state that a kill before the commit leaves: the first notice, and an empty target.
    let first_notice = "An import of this store into another has begun. If it was cut off, run it again. \
                        The store's last state is in the .imported file beside this one.\n";
    std::fs::write(&path, first_notice).unwrap();
    empty.import(&path).await.unwrap();
    assert_eq!(contents(&empty).await, contents(&target).await);
}

#[tokio::test]
async fn a_connection_string_is_not_taken_for_a_path() {
    for location in ["host=db user=ada password=hush", "postgres:/ada:hush@db/shop", "Host=db;Password=hush"] {
        let error = Store::open(location).await.unwrap_err();
        assert!(error.message.contains("postgres:// URL") && !error.message.contains("hush"), "{error}");
    }
}

#[tokio::test]
async fn an_import_that_fails_copies_nothing_and_leaves_the_file_in_use() {
    let (_folder, path, target) = source_and_target().await;
    let damage = "UPDATE run_records SET records = '[7]' WHERE run = (SELECT key FROM runs WHERE id = 'waiting')";
    Store::open(&path).await.unwrap().close().await;
    rusqlite::Connection::open(&path).unwrap().execute(damage, []).unwrap();

    let error = target.import(&path).await.unwrap_err();
    assert!(error.message.contains("the run `waiting`"), "{error}");
    assert!(target.runs(RunFilter::default()).await.unwrap().is_empty());
    assert_eq!(Store::open(&path).await.unwrap().runs(RunFilter::default()).await.unwrap().len(), 11);
    assert!(Store::in_memory().unwrap().import(&path).await.unwrap_err().message.contains("in memory"));
}
