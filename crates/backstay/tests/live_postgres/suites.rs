//! The shared suites, on each server.

use backstay::Store;

use crate::jobs_on_store::OnStore;
use crate::servers::{fresh_database, server};
use crate::{contention, job_suite, run_suite, runs_on_store};

/// Decisions and cancellations come through a second store, as from another host.
async fn runs(server: &str) {
    run_suite::run(async |case| {
        let url = fresh_database(server, case).await;
        runs_on_store::backend(Store::open(&url).await.unwrap(), Store::open(&url).await.unwrap())
    })
    .await;
}

async fn jobs(server: &str) {
    job_suite::run(async |case| {
        let url = fresh_database(server, case).await;
        OnStore { store: Store::open(&url).await.unwrap(), location: Some(url) }
    })
    .await;
}

async fn contention(server: &str) {
    contention::run(async |case| fresh_database(server, case).await).await;
}

macro_rules! on_servers {
    ($($module:ident: $server:literal,)*) => {$(
        mod $module {
            on_servers!($server => runs, jobs, contention);
        }
    )*};
    ($server:literal => $($suite:ident),*) => {$(
        #[tokio::test(flavor = "multi_thread")]
        #[ignore = "needs PostgreSQL"]
        async fn $suite() {
            super::$suite(&super::server($server)).await;
        }
    )*};
}

on_servers! {
    on_15: "15",
    on_the_newest: "NEWEST",
    through_pgbouncer: "PGBOUNCER",
}
