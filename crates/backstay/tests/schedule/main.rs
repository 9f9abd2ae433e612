#![cfg(all(feature = "testing", feature = "schedule"))]
#![allow(missing_docs, clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

mod agents;
mod callbacks;
mod controls;
mod cron;
mod drivers;
mod history;
#[path = "../common/log.rs"]
mod log;
mod on_store;
mod plan;
mod policies;
mod processes;
mod resumes;
mod retry;
mod shape;
mod suite;
mod support;
mod ticker;
mod timing;
mod unknown_outcomes;

use suite as job_suite;
