use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::model::Bound;
use crate::policy::{Budget, Deadline, Meter, Spend, Timeouts};
use crate::secret::Redactor;
use crate::tool::{CallKey, CallSite, ToolContext};

/// A [`ToolContext`] for calling a tool's function outside any run. It has the given run `context` and `token`, the run
/// id `test`, and the default `tool_execution_timeout` as its deadline.
pub fn tool_context(context: Value, token: CancellationToken) -> ToolContext {
    ToolContext::new(CallSite {
        run_id: "test".into(),
        key: CallKey { step: 1, position: 0 },
        caller: None,
        context: Arc::new(context),
        deadline: Deadline::after(Timeouts::default().get(Bound::ToolExecution)),
        token,
        meter: Meter::new(Budget::default(), Spend::default(), None),
        redactor: Redactor::default(),
        unknown_rules: Default::default(),
    })
}
