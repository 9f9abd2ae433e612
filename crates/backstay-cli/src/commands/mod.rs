//! The commands. Each is a module with its `Args` and a `run`.

mod ask;
mod batch;
mod completions;
mod config;
mod cron;
mod embed;
mod import;
mod init;
mod jobs;
mod mock;
pub mod run;
mod runs;
mod serve;

use std::time::Duration;

use tokio::runtime::{Builder, RuntimeFlavor};

use crate::console::Console;
use crate::failure::{CommandResult, configuration};
use crate::telemetry::traces;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Ask a model one question
    Ask(ask::Args),
    /// Turn texts into vectors
    Embed(embed::Args),
    /// Write a manifest that works as it stands
    Init(init::Args),
    /// Check the manifest, and show each bound in force with its source
    Config(config::Args),
    /// Run an agent from the manifest
    Run(run::Args),
    /// List, inspect, decide on and continue stored runs
    Runs(runs::Args),
    /// Run the manifest's jobs, continue unfinished runs, and serve the API and dashboard
    Serve(serve::Args),
    /// List, pause and trigger scheduled jobs, and show their history
    Jobs(jobs::Args),
    /// Run an agent on each row of a CSV or JSON Lines file
    Batch(batch::Args),
    /// Copy a SQLite store into PostgreSQL, unfinished work included
    Import(import::Args),
    /// Play a provider on a loopback port, with faults and a rate limit
    Mock(mock::Args),
    /// Show when a cron expression fires
    Cron(cron::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Command {
    pub fn run(self, console: &Console) -> CommandResult {
        // `serve` does this itself, as it has a log of its own for the warnings.
        if matches!(self, Self::Ask(_) | Self::Embed(_) | Self::Run(_) | Self::Runs(_) | Self::Batch(_)) {
            traces::start_on_console(console);
        }
        match self {
            Self::Ask(args) => block_on(ask::run(args, console)),
            Self::Embed(args) => block_on(embed::run(args, console)),
            Self::Init(args) => init::run(args, console),
            Self::Config(args) => block_on(config::run(args, console)),
            Self::Run(args) => block_on(run::run(args, console)),
            Self::Runs(args) => block_on(runs::run(args, console)),
            Self::Serve(args) => block_on_with(Builder::new_multi_thread(), serve::run(args, console)),
            Self::Jobs(args) => block_on(jobs::run(args, console)),
            Self::Batch(args) => block_on(batch::run(args, console)),
            Self::Import(args) => block_on(import::run(args, console)),
            Self::Mock(args) => block_on(mock::run(args, console)),
            Self::Cron(args) => cron::run(&args, console),
            Self::Completions(args) => completions::run(&args, console),
        }
    }
}

/// One thread is enough for work that mostly waits, and starts soonest.
fn block_on(command: impl Future<Output = CommandResult>) -> CommandResult {
    block_on_with(Builder::new_current_thread(), command)
}

fn block_on_with(mut builder: Builder, command: impl Future<Output = CommandResult>) -> CommandResult {
    let runtime = builder.enable_all().build();
    let runtime = runtime.map_err(|error| configuration(format!("cannot start the runtime: {error}")))?;
    let outcome = runtime.block_on(command);
    // Workers must drop their tasks, which kills the tools, before the process ends. Dropping the runtime would also
    // wait for a DNS look-up that a time-out has given up on.
    let has_workers = runtime.handle().runtime_flavor() == RuntimeFlavor::MultiThread;
    runtime.shutdown_timeout(if has_workers { Duration::from_secs(2) } else { Duration::ZERO });
    crate::storage::close_all();
    outcome
}
