//! The shared suite on a store in memory and on a SQLite file.

use backstay::Store;
use backstay::testing::TestClock;

use crate::on_store::OnStore;
use crate::suite;
use crate::support::at;

#[tokio::test(start_paused = true)]
async fn jobs_keep_their_rules_in_memory() {
    let builder = Store::builder().clock(TestClock::starting_at(at(0)).clock());
    suite::run(async |_| OnStore { store: builder.clone().in_memory().unwrap(), location: None }).await;
}

#[tokio::test(start_paused = true)]
async fn jobs_keep_their_rules_in_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let builder = Store::builder().clock(TestClock::starting_at(at(0)).clock());
    suite::run(async |case| {
        let path = folder.path().join(case).to_str().unwrap().to_owned();
        OnStore { store: builder.clone().open(&path).await.unwrap(), location: Some(path) }
    })
    .await;
}
