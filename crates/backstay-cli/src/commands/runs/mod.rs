//! `backstay runs`: the stored runs, from any process. Only `resume` needs the manifest and its keys.

mod decide;
mod resume;
mod view;

use std::time::Duration;

use backstay::admin::Admin;
use backstay::store::{RunFilter, StoredRun, StoredStatus};
use backstay::{Error, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::console::Console;
use crate::failure::{CommandResult, configuration};
use crate::storage::StoreFlags;
use decide::{Approve, Deny, Resolve, Ruling};

/// Several of the owner's looks for a request to cancel.
const STOP_WAIT: Duration = Duration::from_secs(3);

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    store: StoreFlags,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List runs, newest first
    List(List),
    /// Show a run: what it did, who decided what, and what it waits for
    Show {
        /// The run's id
        id: String,
    },
    /// Continue a run that was interrupted or decided, or try a failed one again
    Resume(Box<resume::Args>),
    /// Let a call that needs approval run
    Approve(Approve),
    /// Refuse a waiting call; the model is told, and the run goes on
    Deny(Deny),
    /// Settle a call whose outcome is unknown, or whose tool has changed
    Resolve(Resolve),
    /// Stop a run, in whichever process has it
    Cancel {
        /// The run's id
        id: String,
    },
    /// Delete finished runs; their ids are then free to run again
    Prune {
        /// Only those that ended longer ago than this, like 30d
        #[arg(long, value_name = "TIME", value_parser = backstay::policy::parse_duration)]
        older_than: Duration,
        /// Declare this batch finished, so that its rows may go once that is as long ago; OUT.batch has its name
        #[arg(long, value_name = "NAME")]
        finish_batch: Vec<String>,
    },
}

#[derive(Debug, clap::Args)]
struct List {
    /// Only this agent's
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only those with this status
    #[arg(long, value_parser = status())]
    status: Option<StoredStatus>,
    /// Only those older than this run, for the next page
    #[arg(long, value_name = "ID")]
    before: Option<String>,
    /// At most this many
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

pub async fn run(args: Args, console: &Console) -> CommandResult {
    let flags = &args.store;
    let decide = async |ruling: Ruling| {
        let admin = flags.admin().await?;
        let decided = ruling.record(&*admin, &find(&*admin, ruling.run_id()).await?, &flags.manifest).await?;
        let run = find(&*admin, ruling.run_id()).await?;
        view::decided(&ruling, &decided, &run, flags.is_served().await, flags, console)
    };
    match args.action {
        Action::List(list) => {
            let mut runs = flags.admin().await?.runs(list.filter()).await?;
            let has_more = runs.len() > list.limit as usize;
            runs.truncate(list.limit as usize);
            view::list(&runs, has_more, console)
        }
        Action::Show { id } => view::show(&find(&*flags.admin().await?, &id).await?, flags, console),
        Action::Resume(args) => resume::run(*args, flags, console).await,
        Action::Approve(approve) => decide(approve.into()).await,
        Action::Deny(deny) => decide(deny.into()).await,
        Action::Resolve(resolve) => decide(resolve.into()).await,
        Action::Cancel { id } => view::cancelled(&id, cancel(&*flags.admin().await?, &id).await?, console),
        Action::Prune { .. } if cfg!(feature = "temporal") && flags.temporal.temporal.is_some() => {
            Err(configuration("Temporal deletes runs by its namespace's retention").into())
        }
        Action::Prune { older_than, finish_batch } => {
            let store = flags.open_existing().await?;
            for name in finish_batch {
                store.finish_batch(&name).await?;
            }
            view::pruned(store.prune_runs(older_than).await?, console)
        }
    }
}

impl List {
    /// One more than the limit, to learn whether there is another page.
    fn filter(&self) -> RunFilter {
        let mut filter = RunFilter::default();
        (filter.agent, filter.status, filter.before) = (self.agent.clone(), self.status, self.before.clone());
        filter.limit = Some(self.limit.saturating_add(1));
        filter
    }
}

async fn find(admin: &dyn Admin, id: &str) -> Result<StoredRun> {
    admin.stored_run(id).await?.ok_or_else(|| Error::not_found(format!("there is no run `{id}` in this store")))
}

/// Gives the run's status once its owner has had time to stop it.
async fn cancel(admin: &dyn Admin, id: &str) -> Result<StoredStatus> {
    admin.cancel(id).await?;
    let limit = tokio::time::Instant::now() + STOP_WAIT;
    loop {
        let status = admin.run_summary(id).await?.map_or(StoredStatus::Cancelled, |run| run.status);
        if status.is_finished() || tokio::time::Instant::now() >= limit {
            return Ok(status);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

fn status() -> impl TypedValueParser<Value = StoredStatus> {
    PossibleValuesParser::new(StoredStatus::ALL.map(StoredStatus::name))
        .try_map(|name| serde_json::from_value(name.into()))
}
