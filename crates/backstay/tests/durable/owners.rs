//! Who owns a run, when its process is dead or frozen.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use backstay::store::StoredStatus;
use backstay::{Decision, ErrorCode, Store};

use crate::shop::{Shop, status, suspended, until};

async fn start_refund(shop: &Shop, store: &Store) {
    let started = shop.refunds().len();
    tokio::spawn(shop.agent(store, shop.slow_refund()).build().unwrap().start("go").id("r").outcome());
    shop.refunds_started(started + 1).await;
}

#[tokio::test]
async fn an_owner_whose_file_was_deleted_keeps_its_run() {
    let shop = Shop::new();
    let (owner, other) = (shop.open().await, shop.open().await);
    start_refund(&shop, &owner).await;
    fs::remove_file(&shop.lock_files()[0]).unwrap();
    assert!(other.recover([shop.agent(&other, shop.refund()).build().unwrap()]).await.unwrap().is_empty());
    assert!(other.run_summary("r").await.unwrap().unwrap().attended);
}

#[tokio::test]
async fn the_owner_of_a_deleted_store_leaves_the_new_stores_file_alone() {
    let shop = Shop::new();
    let old = shop.open().await;
    shop.agent(&old, shop.refund()).build().unwrap().run("go").await.unwrap();
    for extension in ["db", "db-wal", "db-shm"] {
        fs::remove_file(shop.path().with_extension(extension)).unwrap();
    }
    let new = shop.open().await;
    start_refund(&shop, &new).await;
    old.close().await;
    let is_locked = |file: &&std::path::PathBuf| fs::File::open(file).unwrap().try_lock().is_err();
    until(async || shop.lock_files().iter().filter(is_locked).count() == 1).await;
    assert!(shop.path().with_extension("db-wal").exists());
    assert!(shop.open().await.run_summary("r").await.unwrap().unwrap().attended);
}

#[tokio::test]
async fn a_death_still_shows_after_the_write_that_found_it_was_undone() {
    let shop = Shop::new();
    let (dead, other) = (shop.open().await, shop.open().await);
    start_refund(&shop, &dead).await;
    let dead_file = shop.lock_files().remove(0);
    other.cancel("nothing").await.unwrap_err();
    fs::remove_file(&dead_file).unwrap();
    fs::File::create(&dead_file).unwrap();

    let database = rusqlite::Connection::open(shop.path()).unwrap();
    database.execute_batch("CREATE TRIGGER fault BEFORE UPDATE ON runs BEGIN SELECT raise(ABORT, 'no'); END").unwrap();
    other.cancel("r").await.unwrap_err();
    database.execute_batch("DROP TRIGGER fault").unwrap();
    other.cancel("r").await.unwrap();
    assert_eq!((status(&other, "r").await, dead_file.exists()), (StoredStatus::Cancelled, false));
}

#[tokio::test]
async fn a_process_that_froze_after_committing_a_tools_start_does_not_start_it_after_a_takeover() {
    let shop = Arc::new(Shop::new());
    let store = shop.builder().lease(Duration::from_secs(2)).open(shop.path()).await.unwrap();
    let neighbour = Arc::clone(&shop);
    let take_over = async move || {
        let store = neighbour.open().await;
        let agent = neighbour.agent(&store, neighbour.refund()).build().unwrap();
        let waiting = suspended(agent.resume("r").outcome().await);
        store.decide("r", &waiting.pending()[0].id, Decision::Rerun, "ada").await.unwrap();
        agent.resume("r").await.unwrap();
    };
    // The hook comes between the commit and the start, and blocks this runtime's only thread as a freeze would.
    let freeze = move |_: &str, _: &_| {
        let runtime = || tokio::runtime::Runtime::new().unwrap();
        std::thread::scope(|scope| drop(scope.spawn(|| runtime().block_on(take_over()))));
    };
    let agent = shop.agent(&store, shop.refund()).on_tool_start(freeze).build().unwrap();
    assert_eq!(agent.start("go").id("r").outcome().await.unwrap_err().code, ErrorCode::Storage);
    assert_eq!((status(&store, "r").await, shop.refunds().len()), (StoredStatus::Succeeded, 1));
}
