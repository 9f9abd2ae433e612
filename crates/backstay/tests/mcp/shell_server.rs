//! A stdio server in POSIX shell. Each test replaces some of its functions.

use std::path::Path;

use backstay::model::ToolResult;
use backstay::tool::Command;
use backstay::tool::mcp::{McpBuilder, McpServer};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{read, result, shell};

pub struct ShellServer {
    folder: TempDir,
    pub script: String,
}

impl ShellServer {
    pub fn new(changes: &str) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), script: [include_str!("server.sh"), changes, "\nserve"].concat() }
    }

    /// Lists these tools, and answers each call with the name that it was called by.
    pub fn listing(tools: Value) -> Self {
        let call = r#"call() { name=${line#*\"name\":\"}; say "${name%%\"*}"; }"#;
        Self::new(&format!("list() {{ answer '{}'; }}; {call}", json!({"tools": tools})))
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn command(&self) -> Command {
        shell(&self.script, self.folder())
    }

    pub fn builder(&self) -> McpBuilder {
        McpServer::stdio(self.command())
    }

    pub async fn connect(&self) -> McpServer {
        self.builder().connect().await.unwrap()
    }

    pub async fn act(&self) -> ToolResult {
        result(self.connect().await.tools(), "act", json!({})).await
    }

    pub fn heard(&self, method: &str) -> Vec<Value> {
        let heard = read(self.folder(), "heard");
        let messages = heard.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        messages.filter(|message| message["method"] == method).collect()
    }

    /// One for each time that it was started.
    pub fn pids(&self) -> Vec<String> {
        read(self.folder(), "pids").lines().map(str::to_owned).collect()
    }
}
