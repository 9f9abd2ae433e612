//! Tools from [MCP](https://modelcontextprotocol.io) servers, over stdio and streamable HTTP.
//!
//! ```no_run
//! use backstay::tool::Command;
//! use backstay::tool::mcp::McpServer;
//!
//! # async fn example(client: backstay::Client) -> backstay::Result<()> {
//! let files = McpServer::stdio(Command::new("./file-server")).requires_approval(["write_file"]).connect().await?;
//! let agent = client.agent("some-model").tools(files.tools()).build()?;
//! println!("{}", agent.prompt("What is in notes.txt?").await?);
//! files.close().await;
//! # Ok(()) }
//! ```

mod builder;
mod catalogue;
mod connection;
mod content;
mod fault;
mod handle;
mod http;
mod names;
mod service;
mod stdio;

use std::fmt;
use std::sync::Arc;

pub use builder::McpBuilder;
use builder::Target;
pub use catalogue::SkippedTool;
use handle::ServerHandle;

use super::{Command, Tool};

/// The largest message taken from a server, and the largest list of tools.
const LARGEST_MESSAGE: usize = 16 * 1024 * 1024;

/// A connected server. If it dies, the next call starts or reaches it again; no call is ever sent twice.
///
/// The connection lasts until [`close`](Self::close), or until this value, its clones and its tools are all dropped.
#[derive(Clone)]
pub struct McpServer {
    handle: Arc<ServerHandle>,
    tools: Vec<Tool>,
    skipped: Vec<SkippedTool>,
}

impl McpServer {
    /// A server that runs as a child process.
    pub fn stdio(command: Command) -> McpBuilder {
        McpBuilder::new(Target::Program(command))
    }

    /// A server at a streamable HTTP endpoint. Redirects are not followed.
    pub fn http(url: impl Into<String>) -> McpBuilder {
        McpBuilder::new(Target::Url(url.into().into()))
    }

    /// Its tools, as listed when it was connected.
    pub fn tools(&self) -> Vec<Tool> {
        self.tools.clone()
    }

    /// The tools that it listed but that cannot be used. Each was also logged as a warning.
    pub fn skipped(&self) -> &[SkippedTool] {
        &self.skipped
    }

    /// Ends the session, or the child and its process group, and waits a few seconds at most for that. Calls in flight
    /// end with an unknown outcome, and later ones fail.
    pub async fn close(&self) {
        self.handle.close().await;
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer")
            .field("at", &self.handle.label())
            .field("tools", &self.tools)
            .finish_non_exhaustive()
    }
}
