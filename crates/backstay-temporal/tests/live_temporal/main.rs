//! Tests against real servers. `scripts/live/temporal.sh` runs them.
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod behaviour;
mod chaos;
mod history;
mod jobs;
mod server;
mod size;
mod stage;
mod workers;
