//! The real binary's metrics and spans, as Prometheus and a collector get them.
#![cfg(unix)]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod collector;
mod metrics;
mod served;
mod spans;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;
