//! An agent as another's tool.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Agent;
use super::journal::Manager;
use crate::error::{Error, Result};
use crate::model::{Message, Role};
use crate::run::AgentRun;
use crate::tool::{LinkedTool, Tool, ToolContext, ToolError, tool};

#[derive(Deserialize, JsonSchema)]
struct Task {
    /// The whole task, with all that is needed to do it.
    prompt: String,
}

impl Agent {
    /// Makes this agent a tool that takes a `prompt`. Its runs share the calling run's context, deadline, token and
    /// budget, and their usage counts towards that run's. The tool is idempotent if all of this agent's tools are.
    /// An unknown outcome in one of its runs is an unknown outcome of the calling run too.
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
        let tool = tool.running_sub_agent().with_secrets(&self.redactor());
        let effects: Vec<String> = self.0.tools.iter().flat_map(LinkedTool::effects).map(str::to_owned).collect();
        Ok(if effects.is_empty() { tool.idempotent() } else { tool.with_inner_tools(effects) })
    }

    async fn answer(self, task: Task, caller: ToolContext) -> Result<Value, ToolError> {
        let mut run =
            self.start(task.prompt).id(caller.idempotency_key()).cancellation_token(caller.cancellation_token());
        run.options.context = std::sync::Arc::clone(&caller.site().context);
        run.options.deadline = Some(caller.deadline());
        run.options.meter = Some(caller.site().meter.clone());
        run.options.reopen = true;
        run.options.manager = Some(Manager::OuterRun);
        run.options.caller = Some(caller.clone());
        let agent = self.name();
        match (run.await.map(answer_of), caller.unknown_inside().as_slice()) {
            (Ok(answer), []) => Ok(answer),
            (Ok(answer), _) => Err(ToolError::unknown_outcome(format!("the agent `{agent}` answered {answer}"))),
            (Err(error), unknown) => {
                let message = format!("the agent `{agent}` failed: {error}");
                let may_have_acted = error.context.acted || !unknown.is_empty();
                Err(if may_have_acted { ToolError::unknown_outcome(message) } else { ToolError::failed(message) })
            }
        }
    }
}

fn answer_of(run: AgentRun) -> Value {
    if !run.stopped_early {
        return run.object.unwrap_or(Value::String(run.output_text));
    }
    // It gave no answer in words, so the results that stopped it are what it found.
    let last_step = run.transcript.rsplit(|message| message.role() != Role::Tool).next().unwrap_or_default();
    let results = last_step.iter().flat_map(Message::tool_results).filter(|result| !result.duplicate);
    results.map(|result| result.content.as_str()).collect::<Vec<_>>().join("\n").into()
}
