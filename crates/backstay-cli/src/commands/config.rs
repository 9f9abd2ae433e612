//! `backstay config`: checks the manifest, and shows each bound in force with its source.

use backstay::model::{BoundSource, EffectiveBound};
use backstay::{Agent, Bound};
use serde::Serialize;
use serde_json::json;

use crate::console::{Console, text};
use crate::failure::{CommandResult, configuration};
use crate::flags::ManifestFlags;
use crate::manifest::{AgentSpec, Assembly, in_section};
use crate::model::Model;
use crate::signal;
use crate::variables::Variables;

const MAX_RETRIES: &str = "BACKSTAY_MAX_RETRIES";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    manifest: ManifestFlags,
    /// Also insist on every key, variable and program, and start the MCP servers to check their tools
    #[arg(long)]
    strict: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    name: &'a str,
    provider: &'a str,
    model: &'a str,
    fallbacks: Vec<String>,
    tools: &'a [String],
    mcp: &'a [String],
    bounds: Vec<EffectiveBound>,
    max_retries: u32,
    max_retries_source: BoundSource,
}

pub async fn run(args: Args, console: &Console) -> CommandResult {
    let manifest = args.manifest.load()?;
    // A manifest is often checked on a machine that lacks its secrets and programs, so by default those fail nothing.
    let variables = if args.strict { Variables::default() } else { Variables::for_checking() };
    let mut assembly = Assembly::new(&manifest, console, &variables);
    let reports = async {
        let mut reports = Vec::new();
        for (name, spec) in &manifest.agents {
            reports.push(Report::of(name, spec, &assembly.agent(name).await?));
        }
        for (name, job) in &manifest.jobs {
            job.commands(&variables).map_err(|error| in_section("jobs", name, error))?;
        }
        Ok(reports)
    };
    let agents = signal::unless_cancelled(&signal::cancellation_token()?, reports).await;
    assembly.close().await;
    let agents = agents?;
    let warnings = [variables.missing(), manifest.missing_programs()].concat();
    if args.strict && !warnings.is_empty() {
        return Err(configuration(warnings.join("\n")).into());
    }

    let path = manifest.path.display().to_string();
    if console.wants_json() {
        let jobs = manifest.jobs.iter();
        let jobs: Vec<_> =
            jobs.map(|(name, job)| json!({ "name": name, "agent": job.agent, "schedule": job.schedule })).collect();
        return console.json(&json!({ "manifest": path, "agents": agents, "jobs": jobs, "warnings": warnings }));
    }
    console.line(&format!("{path} is valid{}", if agents.is_empty() { ", and has no agents" } else { "" }))?;
    agents.iter().flat_map(Report::lines).try_for_each(|line| console.line(&line))?;
    for (name, job) in &manifest.jobs {
        console.line(&format!("\njob {name}: {}, {}", job.agent, job.schedule.trigger))?;
    }
    warnings.iter().for_each(|warning| console.warn(&format!("warning: {warning}")));
    Ok(())
}

impl<'a> Report<'a> {
    fn of(name: &'a str, spec: &'a AgentSpec, agent: &Agent) -> Self {
        let in_environment = std::env::var(MAX_RETRIES).is_ok_and(|value| !value.trim().is_empty());
        Self {
            name,
            provider: &spec.model.endpoint.provider,
            model: &spec.model.name,
            fallbacks: spec.fallbacks.iter().map(Model::to_string).collect(),
            tools: &spec.tools,
            mcp: &spec.servers,
            bounds: agent.timeouts().iter().collect(),
            max_retries: agent.max_retries(),
            max_retries_source: match (spec.sets_retries(), in_environment) {
                (true, _) => BoundSource::Agent,
                (false, true) => BoundSource::Environment,
                (false, false) => BoundSource::Default,
            },
        }
    }

    fn lines(&self) -> Vec<String> {
        let width = Bound::ALL.iter().map(|bound| bound.name().len()).max().unwrap_or_default();
        let setting = |name: &str, value: String, source, variable: &str| {
            let source = match source {
                BoundSource::Default => "default",
                BoundSource::Environment => variable,
                _ => "manifest",
            };
            format!("  {name:width$}  {value:8}  {source}")
        };
        let mut lines = vec![format!("\n{}: {} on {}", self.name, self.model, self.provider)];
        let lists = [("fallbacks", self.fallbacks.as_slice()), ("tools", self.tools), ("mcp", self.mcp)];
        for (name, items) in lists.into_iter().filter(|(_, items)| !items.is_empty()) {
            lines.push(format!("  {name:width$}  {}", items.join(", ")));
        }
        for EffectiveBound { name, value, source } in &self.bounds {
            lines.push(setting(name.name(), text::span(*value), *source, &name.variable()));
        }
        lines.push(setting("max_retries", self.max_retries.to_string(), self.max_retries_source, MAX_RETRIES));
        lines
    }
}
