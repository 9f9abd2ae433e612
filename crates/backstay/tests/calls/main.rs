//! Model calls: bounds, cancellation, retries, fallbacks, limits, typed answers and the test kit itself.
#![cfg(feature = "testing")]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod bounds;
mod cancellation;
mod embeddings;
mod fallbacks;
mod field_failures;
mod kit;
mod limits;
#[path = "../common/log.rs"]
mod log;
mod objects;
mod observing;
mod retries;
mod schemas;
mod simulation;
mod support;
