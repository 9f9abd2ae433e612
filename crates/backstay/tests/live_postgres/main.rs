//! Tests against real PostgreSQL servers. `scripts/live/postgres.sh` starts those, and runs the tests.
#![cfg(all(feature = "postgres", feature = "testing", feature = "web"))]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

#[path = "../web/app.rs"]
#[allow(dead_code)]
mod app;
mod backend;
#[path = "../web/browser.rs"]
#[allow(dead_code)]
mod browser;
#[path = "../runs/contention/mod.rs"]
mod contention;
#[path = "../schedule/suite/mod.rs"]
mod job_suite;
#[path = "../schedule/on_store.rs"]
mod jobs_on_store;
mod network;
mod proxy;
#[path = "../runs/suite/mod.rs"]
mod run_suite;
#[path = "../runs/on_store.rs"]
mod runs_on_store;
mod servers;
mod suites;
mod tls;
mod web;
