//! The `backstay` command.

mod admin;
mod commands;
mod console;
mod failure;
mod flags;
mod http;
mod input;
mod manifest;
mod model;
mod open_files;
mod settings;
mod signal;
mod storage;
mod telemetry;
mod temporal;
mod variables;

use std::process::ExitCode;

use backstay::internal::secret::without_password;
use clap::Parser;
use clap::error::ErrorKind;

use commands::Command;
use console::Console;
use failure::configuration;

/// LLM calls and tool-using agents that never hang and never pass off half an answer.
#[derive(Debug, Parser)]
#[command(name = "backstay", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print exactly one JSON object on standard output, also on failure
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
    /// Show no progress on standard error
    #[arg(long, short, global = true, help_heading = "Output")]
    quiet: bool,
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return refuse_flags(&error),
    };
    open_files::raise_limit();
    let console = Console::new(cli.json, cli.quiet);
    let status = cli.command.run(&console).map_or_else(|failure| console.report(failure), |()| ExitCode::SUCCESS);
    telemetry::traces::flush();
    status
}

fn refuse_flags(error: &clap::Error) -> ExitCode {
    let wants_json = std::env::args_os().skip(1).take_while(|word| word != "--").any(|word| word == "--json");
    let is_help = matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion);
    let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let text = words.fold(error.to_string(), |text, word| hide_password(text, &word));
    if is_help || (!wants_json && text == error.to_string()) {
        error.exit();
    }
    if !wants_json {
        clap::Error::raw(error.kind(), text.trim_start_matches("error: ")).exit();
    }
    let message = text.split("\n\nUsage:").next().unwrap_or_default().trim_start_matches("error: ").trim_end();
    Console::new(true, false).report(configuration(message).into())
}

/// A usage error quotes the `word` that it refuses, which may be a database's URL in the wrong place.
fn hide_password(text: String, word: &str) -> String {
    let url = match word.split_once('=') {
        Some((flag, value)) if !flag.contains("://") => value,
        _ => word,
    };
    if !url.contains("://") {
        return text;
    }
    text.replace(url, without_password(url).as_deref().unwrap_or("URL"))
}
