//! Tools whose code fails or misbehaves in the caller's own process.
#![cfg(feature = "testing")]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod blocking;
mod errors;
mod panics;
#[path = "../commands/support.rs"]
mod support;
