//! Drives the real binary.
#![cfg(unix)]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod ask;
mod cron;
mod init;
mod manifest;
mod mcp;
mod mock;
mod output;
mod run;
mod secrets;
mod signals;
mod support;
mod terminal;
mod tools;
