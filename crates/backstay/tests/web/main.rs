//! Browser events and chat, over real sockets.
#![cfg(all(feature = "testing", feature = "web"))]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod activity;
mod app;
mod browser;
mod chat;
mod jobs;
mod runs;
