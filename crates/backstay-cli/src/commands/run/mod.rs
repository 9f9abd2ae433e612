//! `backstay run`: one run of an agent from the manifest.

mod approval;

use std::path::PathBuf;
use std::time::Instant;

use backstay::agent::{AgentBuilder, AgentRun, Outcome as RunOutcome, Run};
use backstay::model::JsonObject;
use backstay::{Agent, CancellationToken, Error, Result};
use serde_json::json;

use crate::console::{Console, text};
use crate::failure::{Failure, Outcome};
use crate::flags::{BoundFlags, ManifestFlags, ModelFlags, SamplingFlags};
use crate::manifest::Assembly;
use crate::settings::{Set, apply_bounds, apply_sampling};
use crate::variables::Variables;
use crate::{input, signal};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The agent's name in the manifest
    agent: String,
    /// What to ask it, or - to read that from standard input
    prompt: String,
    #[command(flatten)]
    manifest: ManifestFlags,
    /// The run's id, which is part of each tool call's idempotency key [default: a new UUID]
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    run_id: Option<String>,
    /// A JSON Schema that the answer must fit
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// The cap on model calls
    #[arg(long, value_name = "N")]
    max_steps: Option<u32>,
    /// Wait for each whole reply, also in a terminal
    #[arg(long)]
    no_stream: bool,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    sampling: SamplingFlags,
    #[command(flatten)]
    bounds: BoundFlags,
}

/// A run that has its answer.
struct Answered {
    run: AgentRun,
    /// The answer has been printed as it came.
    streamed: bool,
}

pub async fn run(args: Args, console: &Console) -> Outcome {
    let started = Instant::now();
    let mut run_id = args.run_id.clone();
    let Answered { run, streamed } = answer(args, console, &mut run_id).await.map_err(|error| failed(error, run_id))?;
    if console.wants_json() {
        let mut report = json!({
            "run_id": run.run_id,
            "status": "succeeded",
            "output_text": run.output_text,
            "steps": run.steps,
            "usage": run.usage_total,
        });
        if let (Some(report), Some(object)) = (report.as_object_mut(), run.object) {
            report.insert("object".into(), object);
        }
        return console.json(&report);
    }
    match &run.object {
        Some(object) => console.json(object)?,
        None => console.line(if streamed { "" } else { &run.output_text })?,
    }
    let steps = if run.steps == 1 { "1 step".to_owned() } else { format!("{} steps", run.steps) };
    console.note(&format!("{steps} · {} · {}", text::spent(&run.usage_total), text::elapsed(started.elapsed())));
    Ok(())
}

/// Sets `run_id` as soon as there is one.
async fn answer(args: Args, console: &Console, run_id: &mut Option<String>) -> Result<Answered> {
    let manifest = args.manifest.load()?;
    let mut spec = manifest.agent(&args.agent)?.clone();
    spec.model = args.model.over(spec.model);
    let schema = args.schema.as_deref().map(input::json_file).transpose()?;
    let prompt = input::prompt(&args.prompt)?;
    // An object is shown only once it has been validated.
    let streamed = console.is_live() && !args.no_stream && schema.is_none() && !spec.answers_in_json();

    let token = signal::cancellation_token()?;
    let with_flags = |builder: AgentBuilder| {
        apply_sampling!(apply_bounds!(builder, args.bounds.into()), args.sampling.into())
            .set(args.max_steps, AgentBuilder::max_steps)
            .set(schema, AgentBuilder::output_schema)
            .cancellation_token(token.clone())
    };
    let variables = Variables::default();
    let mut assembly = Assembly::new(&manifest, console, &variables);
    let answered = async {
        let agent = signal::unless_cancelled(&token, assembly.agent_with(&args.agent, &spec, with_flags)).await?;
        let run = agent.start(prompt).set(args.run_id, Run::id);
        *run_id = Some(run.run_id().to_owned());
        Ok(Answered { run: drive(&agent, run, streamed, console, &token).await?, streamed })
    }
    .await;
    assembly.close().await;
    answered
}

/// Takes a run to its answer, through any questions to the person at the terminal.
async fn drive(
    agent: &Agent,
    mut run: Run,
    streamed: bool,
    console: &Console,
    token: &CancellationToken,
) -> Result<AgentRun> {
    loop {
        if streamed {
            run = run.with_deltas().allow_restarts().on_event(console.answer_observer());
        }
        match run.outcome().await? {
            RunOutcome::Finished(finished) => return Ok(finished),
            RunOutcome::Suspended(mut suspended) => {
                approval::decide(&mut suspended, console, token).await?;
                run = agent.resume(suspended);
            }
        }
    }
}

fn failed(error: Error, run_id: Option<String>) -> Failure {
    let mut fields = JsonObject::from_iter([("run_id".into(), json!(run_id)), ("status".into(), json!("failed"))]);
    if let Some(so_far) = error.partial_run() {
        fields.extend([("steps".into(), json!(so_far.steps)), ("usage".into(), json!(so_far.usage_total))]);
    }
    Failure::Work { error, fields }
}
