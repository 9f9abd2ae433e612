//! `backstay completions`: a completion script for a shell.

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use crate::Cli;
use crate::console::Console;
use crate::failure::CommandResult;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: &Args, console: &Console) -> CommandResult {
    // Into memory first, as the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "backstay", &mut script);
    let script = String::from_utf8_lossy(&script);
    if console.wants_json() { console.json(&json!({ "script": script })) } else { console.line(&script) }
}
