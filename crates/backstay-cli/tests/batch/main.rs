//! `backstay batch`, through the real binary.
#![cfg(unix)]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod crashes;
mod input;
mod open_files;
mod output;
mod rig;
mod stopping;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;
