//! A tool's settings, as its builder collects them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::context::ToolContext;
use super::reply::Reply;
use super::unknown::OnUnknownOutcome;
use crate::secret::Redactor;

pub(super) type Handler = Arc<dyn Fn(Value, ToolContext) -> BoxFuture<'static, Reply> + Send + Sync>;

/// Says, from a call's arguments and the run's context, whether a person must approve the call.
type ApprovalPredicate = Arc<dyn Fn(&Value, &Value) -> bool + Send + Sync>;

type TypeCheck = fn(&Value) -> serde_json::Result<()>;

#[derive(Clone, Default)]
pub(super) struct ToolDefinition {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) schema: Option<Value>,
    /// The schema of the type that its code takes.
    pub(super) derived_schema: Option<Value>,
    /// Whether that type takes these arguments. A type may reject what its schema allows.
    pub(super) fits_type: Option<TypeCheck>,
    pub(super) handler: Option<Handler>,
    pub(super) idempotent: bool,
    pub(super) on_unknown_outcome: Option<OnUnknownOutcome>,
    /// If it runs a sub-agent: the tools inside, at any depth, that are not idempotent.
    pub(super) inner_tools: Vec<String>,
    pub(super) timeout: Option<Duration>,
    pub(super) approval: Option<ApprovalPredicate>,
    pub(super) dependencies: Vec<Dependency>,
    pub(super) pairings: Vec<Pairing>,
    pub(super) private_arguments: Vec<PrivateArgument>,
    /// What its program, server or sub-agent was given. The agent removes these from every tool's result.
    pub(super) secrets: Redactor,
    /// It runs another agent, whose answer is redacted already.
    pub(super) is_sub_agent: bool,
}

#[derive(Clone)]
pub(super) struct Dependency {
    pub(super) upstream: String,
    /// Where the upstream's result goes. `None` only orders the calls.
    pub(super) argument: Option<String>,
}

#[derive(Clone)]
pub(super) struct Pairing {
    pub(super) upstream: String,
    /// This tool's argument and the upstream's. `None` takes the latest call, whatever its arguments.
    pub(super) names: Option<(String, String)>,
}

#[derive(Clone)]
pub(super) struct PrivateArgument {
    pub(super) key: String,
    pub(super) argument: String,
}
