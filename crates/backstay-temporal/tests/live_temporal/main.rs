//! Tests against real servers. `scripts/live/temporal.sh` runs them.
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod chaos;
mod history;
#[path = "../../../backstay/tests/schedule/suite/mod.rs"]
mod job_suite;
mod jobs;
#[path = "../../../backstay/tests/runs/suite/mod.rs"]
mod run_suite;
mod runs;
mod server;
mod size;
mod stage;
mod workers;
