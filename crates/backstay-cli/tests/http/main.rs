//! The HTTP side of the real `backstay serve`.
#![cfg(unix)]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod api;
mod guard;
mod served;
#[path = "../cli/support.rs"]
#[allow(dead_code)]
mod support;
