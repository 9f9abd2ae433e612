//! Tells the state machine what it needs to know of a reply's tool calls.

use std::collections::HashMap;
use std::sync::Arc;

use super::executor::Executor;
use super::upstream;
use crate::call::ChatRequest;
use crate::model::{Digest, ToolCall};
use crate::run::{Gate, PlannedCall};
use crate::tool::LinkedTool;

impl Executor {
    pub(super) fn plan(&self, request: &ChatRequest, reply: &[ToolCall]) -> Vec<PlannedCall> {
        let mut first_of_kind = HashMap::new();
        let plan = |(position, call): (usize, &ToolCall)| {
            let digest = Digest::of_call(&call.name, &call.arguments);
            let Some(tool) = self.offered(request, &call.name) else {
                return PlannedCall { digest, tool: None, gate: Gate::Rejected, after: Vec::new() };
            };
            let first = if reply.len() > 1 { *first_of_kind.entry(digest).or_insert(position) } else { position };
            let (gate, after) = match (first == position, tool.may_need_approval()) {
                (false, _) => (Gate::Duplicate(first), vec![first]),
                (true, true) => (Gate::Unchecked, upstreams(tool, call, reply)),
                (true, false) => (Gate::Open, upstreams(tool, call, reply)),
            };
            PlannedCall { digest, tool: Some(self.facts(tool)), gate, after }
        };
        reply.iter().enumerate().map(plan).collect()
    }

    /// The tool of this name, unless `prepare_step` took it out of the request.
    fn offered(&self, request: &ChatRequest, name: &str) -> Option<&LinkedTool> {
        let offers_all = Arc::ptr_eq(&request.tools, &self.0.agent.0.tools.specs);
        self.tool(name).filter(|_| offers_all || request.tools.iter().any(|spec| spec.name == name))
    }
}

/// The positions of the calls in `reply` that `call` depends on.
fn upstreams(tool: &LinkedTool, call: &ToolCall, reply: &[ToolCall]) -> Vec<usize> {
    let mut positions = Vec::new();
    for link in &tool.links {
        let agrees = upstream::agreement(link, &call.arguments);
        let agreeing = reply.iter().enumerate().filter(|(_, other)| agrees(&other.name, &other.arguments));
        positions.extend(agreeing.map(|(position, _)| position));
    }
    positions
}
