//! Durable runs on real SQLite files. Two `Store`s on one file stand for two processes.
#![cfg(all(feature = "testing", feature = "store"))]
#![allow(missing_docs, clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

mod conversations;
mod decisions;
mod deploys;
mod identity;
mod limits;
mod owners;
mod pruning;
mod repeats;
mod secrets;
mod shop;
mod sub_agents;
mod trouble;
mod unknown_outcomes;
