//! `backstay batch`: one agent over the rows of a file.

mod claim;
mod input;
mod output;
mod plan;
mod progress;
mod report;
mod template;
mod work;

use std::io;
use std::num::{NonZeroU16, NonZeroU64};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use backstay::batch::Batch;
use backstay::internal::secret::without_credentials;
use backstay::model::Digest;
use backstay::{Agent, Budget, Result};

use crate::console::{Console, text};
use crate::failure::{CommandResult, configuration};
use crate::flags::AgentFlags;
use crate::manifest::{AgentSpec, Assembly};
use crate::settings::Set;
use crate::storage::StoreFlags;
use crate::variables::Variables;
use crate::{open_files, signal};
use claim::{Claim, Definition};
use output::Output;
use plan::{InputFlags, Plan};
use progress::Tally;
use report::Failures;
use template::Template;
use work::Work;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The agent's name in the manifest
    agent: String,
    /// CSV with a header, or JSON Lines; - is standard input
    file: PathBuf,
    /// What to ask for each row, with columns in braces: 'Classify: {text}'
    #[arg(long, value_name = "TEMPLATE", allow_hyphen_values = true)]
    prompt: String,
    /// The file that gets a line of JSON for each row; the same command again goes on from what it has
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    input: InputFlags,
    /// A JSON Schema that each answer must fit
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// The cap on rows in flight
    #[arg(long, value_name = "N", default_value = "8")]
    concurrency: NonZeroU16,
    /// Stop once all rows together have used this many tokens
    #[arg(long, value_name = "N")]
    budget_tokens: Option<NonZeroU64>,
    /// Stop once all rows together have cost this many US dollars
    #[arg(long, value_name = "X", value_parser = dollars)]
    budget_usd: Option<f64>,
    /// Try the rows that failed again
    #[arg(long)]
    retry_failed: bool,
    /// Accept a changed input, prompt, model or base URL: keep the outcome of each row whose prompt is the same, and run the rest
    #[arg(long)]
    update: bool,
    /// Drop the answers so far, and run every row afresh
    #[arg(long, conflicts_with = "update")]
    restart: bool,
    #[command(flatten)]
    overrides: AgentFlags,
    #[command(flatten)]
    store: StoreFlags,
}

pub async fn run(args: Args, console: &Console) -> CommandResult {
    let manifest = args.store.manifest.load()?;
    let mut spec = args.overrides.spec(manifest.agent(&args.agent)?);
    spec.output_schema = args.schema.as_deref().map(crate::input::json_file).transpose()?.or(spec.output_schema);
    let template = Template::parse(&args.prompt)?;
    let out = args.resolve_out().map_err(|error| args.refuse_out(error))?;
    let plan = Plan::make(&args.file, &template, &args.input, out.parent().unwrap_or(&out), console)
        .map_err(|error| configuration(format!("cannot read {}: {error}", args.file.display())))?;
    let definition = Definition {
        batch: format!("{:012x}", getrandom::u64().map_err(|error| configuration(error.to_string()))? >> 16),
        agent: args.agent.clone(),
        model: spec.model.to_string(),
        base_url: spec.model.endpoint.base_url.as_deref().map(|url| without_credentials(url.trim_end_matches('/'))),
        prompt: args.prompt.clone(),
        schema: spec.output_schema.as_ref().map(Digest::of),
        input: plan.digest,
        rows: plan.rows(),
    };

    let stop = signal::cancellation_token()?;
    let store = args.store.open().await?;
    let with_flags = |builder| args.overrides.apply(builder);
    // What each call does would bury the progress.
    let (silent, variables) = (Console::new(true, true), Variables::default());
    let mut assembly = Assembly::new(&manifest, &silent, &variables).with_store(&store);
    let outcome = async {
        let agent = signal::unless_cancelled(&stop, assembly.agent_with(&args.agent, &spec, with_flags)).await?;
        let (batch, mut work) =
            args.begin(&agent, definition, plan, &out, console).map_err(|error| args.refuse_out(error))?;
        let batch = batch.concurrency(args.rows_in_flight(&spec, work.plan.rows(), console));
        let batch = batch.set(spec.output_schema.clone(), Batch::output_schema);
        let ended = work.run(batch, &store, &stop).await;
        let closed = work.output.close().map_err(work::unwritable);
        report::report(closed.and(ended), &work.tally, &work.plan.skipped, work.failures, &args, console)
    }
    .await;
    assembly.close().await;
    outcome
}

impl Args {
    /// The output's one true name, under which two batches meet however each has spelled it.
    fn resolve_out(&self) -> io::Result<PathBuf> {
        if self.out == Path::new("-") || self.out.metadata().is_ok_and(|out| !out.is_file()) {
            return Err(io::Error::other("--out must name a plain file, as a rerun goes on from it"));
        }
        let out = self.out.canonicalize().or_else(|_| {
            let absolute = std::path::absolute(&self.out)?;
            let (folder, name) = absolute.parent().zip(absolute.file_name()).ok_or(io::ErrorKind::InvalidFilename)?;
            std::fs::create_dir_all(folder)?;
            io::Result::Ok(folder.canonicalize()?.join(name))
        })?;
        let input = if self.file == Path::new("-") { Path::new("/dev/stdin") } else { &self.file };
        if input.canonicalize().is_ok_and(|input| input == out) {
            return Err(io::Error::other("it is the input; change --out"));
        }
        Ok(out)
    }

    fn refuse_out(&self, error: io::Error) -> backstay::Error {
        configuration(format!("cannot write to {}: {error}", self.out.display()))
    }

    /// As many as were asked for, if the limit on open files has room for them.
    fn rows_in_flight(&self, spec: &AgentSpec, rows: usize, console: &Console) -> usize {
        // The store, the output and the servers.
        const SHARED: u64 = 64;
        // A connection to each model and one that is being made, and the pipes of two programs.
        let pipes = if spec.tools.is_empty() && spec.servers.is_empty() { 0 } else { 6 };
        let each = 2 + spec.fallbacks.len() as u64 + pipes;
        let (asked, limit) = (usize::from(self.concurrency.get()), open_files::limit().unwrap_or(u64::MAX));
        let room = usize::try_from(limit.saturating_sub(SHARED) / each).unwrap_or(usize::MAX).max(1);
        if room < asked.min(rows) {
            console.warn(&format!(
                "! --concurrency is lowered to {room}, as only {limit} files may be open; raise `ulimit -Hn` for more"
            ));
        }
        asked.min(room)
    }

    /// Takes the output over, to go on with the batch that wrote it or to begin `definition`.
    fn begin<'a>(
        &self,
        agent: &Agent,
        mut definition: Definition,
        plan: Plan,
        out: &Path,
        console: &'a Console,
    ) -> io::Result<(Batch, Work<'a>)> {
        let claim = Claim::take(out)?;
        if let Some(earlier) = &claim.earlier
            && self.goes_on(&definition, earlier, out)?
        {
            definition.batch.clone_from(&earlier.batch);
        }
        let batch = agent
            .batch(&definition.batch)
            .set(self.budget_tokens.map(|tokens| Budget::tokens(tokens.get())), Batch::budget)
            .set(self.budget_usd.map(Budget::usd), Batch::budget);
        let earlier = claim.earlier.as_ref().map(|earlier| agent.batch(&earlier.batch).run_id(""));
        let mut tally = Tally::new(plan.rows());
        let prefixes = (&*batch.run_id(""), earlier.as_deref());
        let mut output = Output::open(out, claim, &plan, prefixes, |line| tally.add(line))?;
        output.claim().record(&definition)?;
        if tally.succeeded > 0 {
            console.note(&format!("going on: {} answered already", text::count(tally.succeeded, "row")));
        }
        let work = Work { plan: Arc::new(plan), output, tally, failures: Failures::default(), console };
        Ok((if self.retry_failed { batch.retry_failed() } else { batch }, work))
    }

    /// Whether this is the batch `earlier`, as against a new one.
    fn goes_on(&self, definition: &Definition, earlier: &Definition, out: &Path) -> io::Result<bool> {
        let changes = definition.changes_since(earlier, &self.file);
        if self.restart || changes.each.is_empty() || self.update && changes.can_update {
            return Ok(!self.restart);
        }
        // With the output moved away, no answer can be lost or mixed with another batch's.
        if !out.exists() {
            return Ok(false);
        }
        let update = if changes.can_update {
            "--update goes on with the change, and keeps the outcome of each row whose prompt is the same; "
        } else {
            ""
        };
        let advice = format!("{update}--restart drops its answers and starts afresh; another --out keeps them");
        Err(io::Error::other(format!("since it was begun, {}\n{advice}", changes.each.join(", and "))))
    }
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let usd = text.trim_start_matches('$').parse().ok().filter(|usd: &f64| *usd > 0.0 && usd.is_finite());
    usd.ok_or("it must be a number above zero, such as 2.50")
}
