//! `backstay runs resume`: continues a stored run in this process.

use std::time::Instant;

use backstay::Result;
use backstay::agent::AgentBuilder;

use crate::commands::run::drive::{Driven, Driver};
use crate::commands::run::{conclude, report};
use crate::console::Console;
use crate::failure::CommandResult;
use crate::flags::AgentFlags;
use crate::manifest::Assembly;
use crate::signal;
use crate::storage::StoreFlags;
use crate::variables::Variables;

#[derive(Debug, clap::Args)]
#[group(id = "Resume")]
pub struct Args {
    /// The run's id
    id: String,
    /// Wait for each whole reply, also in a terminal
    #[arg(long)]
    no_stream: bool,
    #[command(flatten)]
    overrides: AgentFlags,
}

pub async fn run(args: Args, flags: &StoreFlags, console: &Console) -> CommandResult {
    let (started, id) = (Instant::now(), args.id.clone());
    let driven = resume(args, flags, console).await.map_err(|error| report::failed(error, Some(id)))?;
    conclude(driven, started, flags, console)
}

async fn resume(args: Args, flags: &StoreFlags, console: &Console) -> Result<Driven> {
    #[cfg(feature = "temporal")]
    if let Some(fleet) = flags.fleet().await? {
        if !args.overrides.given().is_empty() {
            return Err(crate::failure::configuration("with --temporal, change the agent in the workers' manifest"));
        }
        return crate::temporal::follow(&fleet, &args.id, fleet.resume(&args.id), console).await;
    }
    let store = &flags.open_existing().await?;
    let stored = super::find(store, &args.id).await?;
    let manifest = flags.manifest.load()?;
    let (name, usual) = (&stored.summary.agent, manifest.agent(&stored.summary.agent)?);
    let overrides = args.overrides.over_those_of(Some(&stored), usual, console)?;
    let spec = &overrides.spec(usual);
    let has_schema = stored.output_schema().is_some();
    let streams = console.is_live() && !args.no_stream && !has_schema && !spec.answers_in_json();

    let token = &signal::cancellation_token()?;
    let with_flags = |builder: AgentBuilder| overrides.apply(builder).cancellation_token(token.clone());
    let variables = Variables::default();
    let mut assembly = Assembly::new(&manifest, console, &variables).with_store(store);
    let driven = async {
        let agent = &signal::unless_cancelled(token, assembly.agent_with(name, spec, with_flags)).await?;
        Driver { agent, store, flags, console, token, streams }.drive(agent.resume(args.id)).await
    }
    .await;
    assembly.close().await;
    driven
}
