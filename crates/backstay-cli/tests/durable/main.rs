//! Durable runs and jobs in real processes, which are killed, frozen and reloaded.
#![cfg(unix)]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod deploys;
mod jobs;
mod kills;
mod migration;
mod neighbours;
mod runs;
mod serve;
mod set_aside;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;
mod unknown_outcomes;
