//! MCP tools, called through an agent, on servers that misbehave.
#![cfg(all(unix, feature = "testing", feature = "mcp"))]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod content;
mod http;
mod listing;
mod process;
mod shell_server;
#[path = "../commands/support.rs"]
mod support;
mod web_server;
