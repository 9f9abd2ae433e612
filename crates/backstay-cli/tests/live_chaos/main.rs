//! Four `serve` processes on one PostgreSQL are killed and frozen at seeded random moments, while the server crashes and
//! their connections are cut. The tools' own ledger then shows whether any effect was repeated or lost.
//!
//! `scripts/live/chaos.sh` runs it. `BACKSTAY_TEST_KILLS` sets the number of kills and freezes, and `BACKSTAY_TEST_SEED`
//! the seed.
#![cfg(unix)]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod audit;
mod customers;
mod database;
mod host;
mod operator;
#[path = "../../../backstay/tests/live_postgres/proxy.rs"]
mod proxy;
#[allow(dead_code)]
#[path = "../durable/serve.rs"]
mod serve;
#[allow(dead_code)]
#[path = "../durable/kills/shop.rs"]
mod shop;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;
mod tally;

use std::time::Duration;

use backstay::Store;
use customers::Customers;
use database::Database;
use fastrand::Rng;
use futures_util::future::join_all;
use host::Host;
use operator::Operator;
use shop::{JOBS, Shop, setting};
use support::PATIENCE;
use tally::Tally;
use tokio::time::{sleep, timeout};

/// How far each host's wall clock is off, in seconds. Three are off by more than a lease.
const CLOCK_OFFSETS: [i32; 4] = [0, 5, -7, -60];

/// After this long, and the child guard's half second, a charge that has not acted never will.
const CHARGE_TIMEOUT: Duration = Duration::from_secs(2);

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn no_fault_repeats_an_effect_or_loses_a_run_or_a_slot() {
    let faults = setting("BACKSTAY_TEST_KILLS", 40);
    let seed = setting("BACKSTAY_TEST_SEED", 1);
    println!("seed {seed}");
    let mut random = Rng::with_seed(seed);
    let tally = Tally::default();
    let database = Database::from_env();
    let shop = Shop::with_charge_timeout(CHARGE_TIMEOUT).await;
    let store = Store::open(&database.url).await.unwrap();
    let hosts = join_all(CLOCK_OFFSETS.map(|offset| Host::new(&shop.project, &database.url, offset))).await;
    let customers = Customers::new(&shop.project);
    let mut operator = Operator::new(&shop, &store, CHARGE_TIMEOUT + Duration::from_millis(1500));

    let host_faults = join_all(hosts.iter().map(|host| host.suffer(faults / 4, random.fork(), &tally)));
    let test = async {
        tokio::select! {
            _ = host_faults => {}
            () = database.suffer(&hosts, random.fork(), &tally) => {}
            () = customers.order(&hosts, random.fork()) => {}
        }
        database.recover(&hosts).await;
        finish(&hosts, &store).await;
    };
    tokio::select! {
        () = test => {}
        () = operator.watch(&tally) => {}
    }

    audit::check(&shop, &store, &customers.accepted(), &operator, &tally).await;
    for fault in ["kills", "freezes", "server crashes", "cuts", "lost answers", "accepted runs", "fires"] {
        assert!(tally.get(fault) > 0, "the test had no {fault}");
    }
}

/// Has fresh hosts finish all that is left, with no further fault.
async fn finish(hosts: &[Host<'_>], store: &Store) {
    let serving = join_all(hosts.iter().map(Host::start)).await;
    for (job, _) in JOBS {
        store.pause_job(job).await.unwrap();
    }
    let done = async {
        while !audit::unfinished(store).await.is_empty() {
            sleep(Duration::from_millis(500)).await;
        }
    };
    assert!(timeout(PATIENCE, done).await.is_ok(), "never finished: {:#?}", audit::unfinished(store).await);
    join_all(serving.into_iter().map(serve::Serve::stop)).await;
}
