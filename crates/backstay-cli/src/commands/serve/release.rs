//! One version of the manifest, built and ready to take over.

use std::collections::HashMap;
use std::sync::Arc;

use backstay::agent::AgentBuilder;
use backstay::schedule::{ForAgent, JobBuilder};
use backstay::tool::mcp::McpServer;
use backstay::{Agent, CancellationToken, Result, Store};

use super::hooks::Hooks;
use super::log::Log;
use super::narration;
use crate::console::Console;
use crate::flags::AgentFlags;
use crate::manifest::{Assembly, Manifest, in_section};
use crate::settings::Set;
use crate::variables::Variables;

pub struct Release {
    /// For the API and for recovery.
    pub agents: Vec<Agent>,
    /// Each job with its prompt.
    pub jobs: Vec<(JobBuilder<ForAgent>, String)>,
    pub servers: Vec<McpServer>,
    /// Fires when no run, fire or job has one of its agents any more, and so none needs its servers.
    pub unused: CancellationToken,
}

impl Release {
    /// Does all that a bad manifest can fail at, and changes nothing in the store.
    pub async fn build(manifest: &Manifest, store: Option<&Store>, hooks: &Hooks, log: &Log) -> Result<Self> {
        let (console, variables, unused) = (Console::new(true, true), Variables::default(), CancellationToken::new());
        let mut assembly = Assembly::new(manifest, &console, &variables).set(store, Assembly::with_store);
        let in_use = Arc::new(unused.clone().drop_guard());
        // A hook lives as long as the last clone of its agent.
        let observed = |is_fire: bool| {
            let (in_use, log) = (Arc::clone(&in_use), log.clone());
            move |builder: AgentBuilder| {
                builder.on_event(move |run_id, event| {
                    let _ = &in_use;
                    narration::trouble(run_id, event, &log);
                    if !is_fire {
                        narration::run_event(run_id, event, &log);
                    }
                })
            }
        };
        let (mut agents, mut jobs) = (Vec::new(), Vec::new());
        let built = async {
            for (name, spec) in &manifest.agents {
                let builder = assembly.builder_with(name, spec, observed(false)).await?;
                let builder = AgentFlags::honour(builder, spec, assembly.clients());
                agents.push(builder.build().map_err(|error| in_section("agents", name, error))?);
            }
            // The scheduler tells how fires begin and end, so their agents do not.
            let mut for_jobs = HashMap::new();
            for (name, job) in &manifest.jobs {
                let agent = match for_jobs.remove(&job.agent) {
                    Some(agent) => agent,
                    None => assembly.agent_with(&job.agent, manifest.agent(&job.agent)?, observed(true)).await?,
                };
                let builder = hooks.attach(job.builder(name, &agent), job, &agent, &variables, store);
                jobs.push((builder.map_err(|error| in_section("jobs", name, error))?, job.prompt.clone()));
                for_jobs.insert(&job.agent, agent);
            }
            Ok(())
        }
        .await;
        match built {
            Ok(()) => Ok(Self { agents, jobs, servers: assembly.into_servers(), unused }),
            Err(error) => {
                assembly.close().await;
                Err(error)
            }
        }
    }
}
