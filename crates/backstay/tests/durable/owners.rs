//! What an owner's lock file proves.

use std::fs;

use backstay::Store;
use backstay::store::StoredStatus;

use crate::shop::{Shop, status, until};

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
