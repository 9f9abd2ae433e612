//! `backstay run`: one durable run of an agent from the manifest.

pub mod approval;
pub mod drive;
pub mod report;

use std::path::PathBuf;
use std::time::Instant;

use backstay::Result;
use backstay::agent::{AgentBuilder, Outcome, Run};

use crate::console::Console;
use crate::failure::CommandResult;
use crate::flags::AgentFlags;
use crate::manifest::Assembly;
use crate::settings::Set;
use crate::storage::StoreFlags;
use crate::variables::Variables;
use crate::{input, signal};
use drive::{Driven, Driver};

#[derive(Debug, clap::Args)]
// A worker's manifest says which model its agents ask, and how.
// Not global here: clap cannot complete a global flag that conflicts with a group.
#[command(mut_arg("temporal", |flag| flag.global(false).conflicts_with_all(["ModelFlags", "SamplingFlags", "max_steps"])))]
pub struct Args {
    /// The agent's name in the manifest
    agent: String,
    /// What to ask it, or - to read that from standard input
    prompt: String,
    /// The run's id; the same id again continues that run, or gives its outcome [default: a new UUID]
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    run_id: Option<String>,
    /// A JSON Schema that the answer must fit
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Wait for each whole reply, also in a terminal
    #[arg(long)]
    no_stream: bool,
    #[command(flatten)]
    overrides: AgentFlags,
    #[command(flatten)]
    store: StoreFlags,
}

pub async fn run(args: Args, console: &Console) -> CommandResult {
    let (started, flags, mut run_id) = (Instant::now(), args.store.clone(), args.run_id.clone());
    let driven = start(args, console, &mut run_id).await.map_err(|error| report::failed(error, run_id))?;
    conclude(driven, started, &flags, console)
}

/// Prints the answer, or what the run waits for.
pub fn conclude(
    Driven { outcome, shown }: Driven,
    started: Instant,
    flags: &StoreFlags,
    console: &Console,
) -> CommandResult {
    match outcome {
        Outcome::Finished(run) => report::answered(run, shown, started.elapsed(), console),
        Outcome::Suspended(run) => report::waiting(run.run_id(), &run.pending(), flags, console),
    }
}

/// Sets `run_id` as soon as there is one.
async fn start(args: Args, console: &Console, run_id: &mut Option<String>) -> Result<Driven> {
    let flags = &args.store;
    #[cfg(feature = "temporal")]
    if let Some(fleet) = flags.fleet().await? {
        use backstay_temporal::RunRequest;
        let schema = args.schema.as_deref().map(input::json_file).transpose()?;
        let request = RunRequest::new(args.agent, input::prompt(&args.prompt)?).set(args.run_id, RunRequest::id);
        let request =
            crate::temporal::bounded(request, args.overrides.bounds.into()).set(schema, RunRequest::output_schema);
        let id = run_id.insert(request.run_id().to_owned());
        return crate::temporal::follow(&fleet, id, fleet.run(request), console).await;
    }
    flags.temporal.refuse()?;
    let manifest = flags.manifest.load()?;
    let spec = manifest.agent(&args.agent)?;
    let schema = args.schema.as_deref().map(input::json_file).transpose()?;
    let prompt = input::prompt(&args.prompt)?;
    // An object is shown only once it has been validated.
    let streams = console.is_live() && !args.no_stream && schema.is_none() && !spec.answers_in_json();

    let token = &signal::cancellation_token()?;
    let store = &signal::unless_cancelled(token, flags.open()).await?;
    let stored = if let Some(id) = &args.run_id { store.run(id).await? } else { None };
    let overrides = args.overrides.over_those_of(stored.as_ref(), spec, console)?;
    let spec = overrides.spec(spec);
    let with_flags = |builder: AgentBuilder| overrides.apply(builder).cancellation_token(token.clone());
    let variables = Variables::default();
    let mut assembly = Assembly::new(&manifest, console, &variables).with_store(store);
    let driven = async {
        let agent = &signal::unless_cancelled(token, assembly.agent_with(&args.agent, &spec, with_flags)).await?;
        // The schema is the run's and not the agent's, so that it is stored and holds for whoever continues the run.
        let run = agent.start(prompt).set(args.run_id, Run::id).set(schema, Run::output_schema);
        *run_id = Some(run.run_id().to_owned());
        Driver { agent, store, flags, console, token, streams }.drive(run).await
    }
    .await;
    assembly.close().await;
    driven
}
