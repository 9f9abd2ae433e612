//! An agent as another's tool.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Agent;
use crate::error::{Error, ErrorCode, Result};
use crate::model::{Message, Role};
use crate::tool::{Tool, ToolContext, ToolError, tool};

#[derive(Deserialize, JsonSchema)]
struct Task {
    /// The whole task, with all that is needed to do it.
    prompt: String,
}

impl Agent {
    /// Makes this agent a tool that takes a `prompt`. Its runs share the calling run's context, deadline, token and
    /// budget, and their usage counts towards that run's. The tool is idempotent if all of this agent's tools are.
    ///
    /// Only the outermost run can wait for a person, so this fails if one of the agent's tools requires approval. Require
    /// approval of the tool that this returns.
    pub fn as_tool(&self, name: impl Into<String>) -> Result<Tool> {
        if let Some(gated) = self.0.tools.iter().find(|tool| tool.may_need_approval()) {
            return Err(Error::configuration(format!(
                "the agent `{}` cannot be a tool, as its `{}` requires approval: move that tool to the outer agent",
                self.name(),
                gated.name()
            )));
        }
        let agent = self.clone();
        let tool = tool(name).try_execute(move |task: Task, caller: ToolContext| agent.clone().answer(task, caller));
        let tool = tool.with_secrets(&self.redactor());
        Ok(if self.0.tools.iter().all(|tool| tool.is_idempotent()) { tool.idempotent() } else { tool })
    }

    async fn answer(self, task: Task, caller: ToolContext) -> Result<Value, ToolError> {
        let mut run =
            self.start(task.prompt).id(caller.idempotency_key()).cancellation_token(caller.cancellation_token());
        run.options.context = std::sync::Arc::clone(&caller.site().context);
        run.options.deadline = Some(caller.deadline());
        run.options.meter = Some(caller.site().meter.clone());
        (run.options.reopen, run.options.managed) = (true, true);
        run.options.caller = Some(caller);
        match run.await {
            // It gave no answer in words, so the results that stopped it are what it found.
            Ok(run) if run.stopped_early => {
                let last_step =
                    run.transcript.rsplit(|message| message.role() != Role::Tool).next().unwrap_or_default();
                let results = last_step.iter().flat_map(Message::tool_results).map(|result| result.content.as_str());
                Ok(results.collect::<Vec<_>>().join("\n").into())
            }
            Ok(run) => Ok(run.object.unwrap_or(Value::String(run.output_text))),
            Err(error) => {
                let message = format!("the agent `{}` failed: {error}", self.name());
                Err(match error.context.acted || error.code == ErrorCode::Waiting {
                    true => ToolError::unknown_outcome(message),
                    false => ToolError::failed(message),
                })
            }
        }
    }
}
