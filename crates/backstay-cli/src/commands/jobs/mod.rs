//! `backstay jobs`: the scheduled jobs, from any process. A running `serve` notices a change within a second.

pub mod view;

use backstay::admin::Admin;
use backstay::{Error, Result};

use crate::console::Console;
use crate::failure::CommandResult;
use crate::manifest::Manifest;
use crate::storage::StoreFlags;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    store: StoreFlags,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List the jobs, with their next and last fires
    List,
    /// Show a job's fires, newest first
    History {
        #[command(flatten)]
        job: Named,
        /// At most this many [default: 20, or with --json all that are kept]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Hold back a job's scheduled fires, also across restarts
    Pause(Named),
    /// Continue a paused job from now
    Resume(Named),
    /// Queue a fire now, outside the schedule
    Trigger(Named),
    /// Delete the history of a job that has left the manifest
    Remove(Named),
}

#[derive(Debug, clap::Args)]
struct Named {
    /// The job's name
    name: String,
}

pub async fn run(args: Args, console: &Console) -> CommandResult {
    let store = args.store.admin().await?;
    // The manifest only adds to what the store says. One that is being edited must not keep anyone from pausing a job.
    let manifest = args.store.manifest.load().ok();
    let is_listed = |name: &str| manifest.as_ref().map(|manifest| manifest.jobs.contains_key(name));
    let explain = |name: &str, error| explain_if_new(error, is_listed(name), name);
    match args.action {
        Action::List => view::list(&store.jobs().await?, manifest.as_ref(), args.store.is_served().await, console),
        Action::History { job: Named { name }, limit } => {
            let limit = limit.unwrap_or(if console.wants_json() { usize::MAX } else { 20 });
            match store.job_history(&name, limit).await {
                Err(error) if is_new(&error, is_listed(&name)) => view::history(&[], console),
                records => view::history(&records?, console),
            }
        }
        Action::Pause(Named { name }) => {
            store.pause_job(&name).await.map_err(|error| explain(&name, error))?;
            view::switched(&store.job(&name).await?, console)
        }
        Action::Resume(Named { name }) => {
            store.resume_job(&name).await.map_err(|error| explain(&name, error))?;
            view::switched(&store.job(&name).await?, console)
        }
        Action::Trigger(Named { name }) => {
            let record = store.trigger_job(&name).await.map_err(|error| explain(&name, error))?;
            let is_served = if is_listed(&name) == Some(false) { Some(false) } else { args.store.is_served().await };
            view::triggered(&record, is_served, console)
        }
        Action::Remove(Named { name }) => {
            remove(&*store, &name, &args.store.manifest.load()?).await?;
            view::removed(&name, console)
        }
    }
}

async fn remove(store: &dyn Admin, name: &str, manifest: &Manifest) -> Result<()> {
    if manifest.jobs.contains_key(name) {
        let problem = format!("take [jobs.{name}] out of the manifest first, and reload `backstay serve`");
        return Err(Error::conflict(problem));
    }
    store.remove_job(name).await
}

/// Whether the manifest has a job that the store has yet to hear of.
fn is_new(error: &Error, is_listed: Option<bool>) -> bool {
    error.is_not_found() && is_listed == Some(true)
}

/// Replaces "no such job" with what to do, for a job that only the manifest has so far.
fn explain_if_new(mut error: Error, is_listed: Option<bool>, name: &str) -> Error {
    if is_new(&error, is_listed) {
        error.message = format!("the job `{name}` is not in the store yet: start `backstay serve`, or send it SIGHUP");
    }
    error
}
