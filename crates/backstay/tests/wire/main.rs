//! The providers over real sockets.
#![cfg(feature = "testing")]
#![allow(missing_docs, clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

mod connections;
mod credentials;
mod providers;
mod secure;
mod server;

use backstay::ChatRequest;
use backstay::providers::{Builder, by_name};
use server::Server;

const KEY: &str = "sk-test-0123456789abcdef";

fn builder(provider: &str, server: &Server) -> Builder {
    by_name(provider).unwrap().base_url(&server.url).api_key(KEY).max_retries(0)
}

fn hello() -> ChatRequest {
    ChatRequest::from_prompt("model", "Hello")
}
