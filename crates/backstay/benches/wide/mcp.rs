//! A tool of an MCP server, which is this program in another process.

use std::io;

use backstay::tool::Command;
use backstay::tool::mcp::McpServer;
use serde_json::{Value, json};

use crate::inputs::text;
use crate::tools::{calling, time_run};
use crate::{Meter, Result};

/// The argument that makes this program the server.
pub const SERVE: &str = "mcp-server";

/// One step whose call sends this much text and gets it back.
pub async fn call(meter: &Meter, kilobytes: usize) -> Result<f64> {
    const STEPS: usize = 20;
    let server = McpServer::stdio(Command::new(std::env::current_exe()?).args([SERVE])).connect().await?;
    let steps = (0..STEPS).map(|seed| vec![("echo", json!({"text": text(seed, kilobytes * 1_000)}))]);
    let run = time_run(meter, calling(steps).tools(server.tools()), STEPS).await?;
    server.close().await;
    Ok(run / STEPS as f64)
}

pub fn serve() -> Result<()> {
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let result = match request.get("method").and_then(Value::as_str) {
            Some("initialize") => json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "echo", "version": "1"},
            }),
            Some("tools/list") => json!({"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}),
            Some("tools/call") => {
                json!({"content": [{"type": "text", "text": request.pointer("/params/arguments/text")}]})
            }
            _ => continue,
        };
        println!("{}", json!({"jsonrpc": "2.0", "id": request.get("id"), "result": result}));
    }
    Ok(())
}
