//! `[agents.NAME]`: a model with instructions, tools and limits.

use std::path::PathBuf;

use backstay::agent::{AgentBuilder, ContextOverflow, ToolErrorPolicy};
use backstay::policy::Budget;
use backstay::{Bound, Client, OnUnknownOutcome};
use serde_json::Value;

use super::{Scope, Table, model, tool};
use crate::input;
use crate::model::Model;
use crate::settings::{Bounds, EFFORTS, Sampling, Set, apply_bounds, apply_sampling};

#[derive(Clone, Debug)]
pub struct AgentSpec {
    pub model: Model,
    pub fallbacks: Vec<Model>,
    pub tools: Vec<String>,
    pub servers: Vec<String>,
    bounds: Bounds,
    sampling: Sampling,
    instructions: Option<String>,
    max_steps: Option<u32>,
    max_concurrent_tools: Option<usize>,
    max_result_bytes: Option<usize>,
    tool_error_policy: Option<ToolErrorPolicy>,
    on_unknown_outcome: Option<OnUnknownOutcome>,
    context_overflow: Option<ContextOverflow>,
    budget: Option<Budget>,
    pub output_schema: Option<Value>,
    max_repairs: Option<u32>,
}

const POLICIES: [(&str, ToolErrorPolicy); 2] =
    [("continue", ToolErrorPolicy::ContinueAsToolResult), ("fail_fast", ToolErrorPolicy::FailFast)];

const OVERFLOWS: [(&str, ContextOverflow); 2] =
    [("fail", ContextOverflow::Fail), ("drop_oldest_tool_results", ContextOverflow::DropOldestToolResults)];

impl AgentSpec {
    pub(super) fn read(table: &mut Table<'_>, scope: &Scope) -> Self {
        table.at_most_one("instructions", "instructions_file");
        let from_file = |path: PathBuf| input::file(&scope.folder.join(path)).map_err(|error| error.message.clone());
        Self {
            model: model::read(table, scope),
            fallbacks: table.list("fallbacks", |fallback| model::read(fallback, scope)),
            tools: scope.tools.several(table, "tools"),
            servers: scope.servers.several(table, "mcp"),
            bounds: bounds(table),
            sampling: sampling(table),
            instructions: table.get("instructions").or(table.parse("instructions_file", from_file)),
            max_steps: table.count("max_steps"),
            max_concurrent_tools: table.count("max_concurrent_tools"),
            max_result_bytes: table.count("max_result_bytes"),
            tool_error_policy: table.choice("tool_error_policy", &POLICIES),
            on_unknown_outcome: tool::on_unknown_outcome(table),
            context_overflow: table.choice("context_overflow", &OVERFLOWS),
            budget: table.table("budget", budget),
            output_schema: tool::schema(table, "output_schema").map(|(schema, _)| schema),
            max_repairs: table.get("max_repairs"),
        }
    }

    /// All but the tools, which take I/O to find.
    pub(super) fn builder(&self, name: &str, client: &Client) -> AgentBuilder {
        let builder = (client.agent(&self.model.name).name(name))
            .set(&self.instructions, AgentBuilder::instructions)
            .set(self.max_steps, AgentBuilder::max_steps)
            .set(self.max_concurrent_tools, AgentBuilder::max_concurrent_tools)
            .set(self.max_result_bytes, AgentBuilder::max_result_bytes)
            .set(self.tool_error_policy, AgentBuilder::tool_error_policy)
            .set(self.on_unknown_outcome, AgentBuilder::on_unknown_outcome)
            .set(self.context_overflow, AgentBuilder::context_overflow)
            .set(self.budget, AgentBuilder::budget)
            .set(self.output_schema.clone(), AgentBuilder::output_schema)
            .set(self.max_repairs, AgentBuilder::max_repairs);
        apply_sampling!(apply_bounds!(builder, self.bounds.clone()), self.sampling.clone())
    }

    /// Whether the manifest sets `max_retries`.
    pub fn sets_retries(&self) -> bool {
        self.bounds.max_retries.is_some()
    }

    /// Whether the answer is JSON that fits a schema.
    pub fn answers_in_json(&self) -> bool {
        self.output_schema.is_some()
    }
}

fn bounds(table: &mut Table<'_>) -> Bounds {
    let timeouts = Bound::ALL.iter().filter_map(|&bound| Some((bound, table.duration(bound.name())?))).collect();
    Bounds { timeouts, max_retries: table.get("max_retries") }
}

fn sampling(table: &mut Table<'_>) -> Sampling {
    Sampling {
        temperature: table.number("temperature", 0.0, 2.0),
        top_p: table.number("top_p", 0.0, 1.0),
        max_output_tokens: table.count("max_output_tokens"),
        stop_sequences: table.or_default("stop_sequences"),
        reasoning_effort: table.choice("reasoning_effort", &EFFORTS),
        prompt_cache: table.get("prompt_cache"),
        provider_options: table.object("provider_options"),
    }
}

fn budget(table: &mut Table<'_>) -> Budget {
    let mut budget = Budget::default();
    budget.tokens = table.count("tokens");
    budget.usd = table.number("usd", 0.0, f64::MAX);
    budget
}
