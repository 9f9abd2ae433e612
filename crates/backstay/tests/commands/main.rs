//! Tools that are programs, called through an agent.
#![cfg(all(unix, feature = "testing"))]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod contract;
mod ending;
mod failures;
mod orphans;
mod output;
mod support;

use std::path::Path;

use backstay::Tool;
use backstay::model::ToolResult;
use serde_json::{Value, json};

fn script(text: &str, folder: &Path) -> Tool {
    backstay::tool("script").raw_schema(json!({"type": "object"})).execute_command(support::shell(text, folder))
}

async fn run(text: &str, arguments: Value) -> ToolResult {
    let folder = tempfile::tempdir().unwrap();
    support::result(vec![script(text, folder.path())], "script", arguments).await
}
