//! One tool call of a run: its arguments and its execution.

use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt};
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Executor, upstream};
use crate::error::{Error, ErrorCode};
use crate::model::{Bound, BoundSource, EffectiveBound};
use crate::policy::{Budget, Deadline, Meter, Spend};
use crate::run::{OpenCall, Record, RunLog};
use crate::tool::{CallSite, Invocation, LinkedTool, ToolContext, ToolError, UnknownRules};

/// A call that can run.
pub(super) struct PreparedCall<'a> {
    pub(super) open: &'a OpenCall,
    pub(super) tool: &'a LinkedTool,
    /// All that the tool gets, secrets included.
    pub(super) arguments: Value,
}

impl Executor {
    /// Prepares [`Action::StartTool`](crate::run::Action::StartTool). If the call cannot run, gives its result at once.
    /// Otherwise commit `ToolStarted`, then call the function with the moment from which the tool's time counts.
    /// `stop` cancels the tool.
    pub fn start_tool(
        &self,
        log: &RunLog,
        position: usize,
        stop: &CancellationToken,
    ) -> Result<impl FnOnce(Instant) -> BoxFuture<'static, Record> + Send + use<>, Box<Record>> {
        let mut draft = self.result_draft(log, position);
        let PreparedCall { open, tool, arguments } = match self.prepare(log, position) {
            Ok(prepared) => prepared,
            Err(error) => return Err(Box::new(self.result_record(draft, Err(error)))),
        };
        let own_bound = |value| EffectiveBound { name: Bound::ToolExecution, value, source: BoundSource::Tool };
        let bound = tool.timeout().map_or_else(|| self.bound(Bound::ToolExecution), own_bound);
        let span = tracing::info_span!(
            "execute_tool",
            otel.name = format_args!("execute_tool {}", tool.name()),
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = tool.name(),
            gen_ai.tool.call.id = draft.result.call_id,
            error.type = tracing::field::Empty,
            otel.status_code = tracing::field::Empty,
        );
        let key = open.key;
        let unknown_rules = UnknownRules { rerun_by: open.inside_rerun_by.clone(), ..self.unknown_rules(Some(tool)) };
        let inner_effect = (self.0.caller.is_some() && !tool.is_idempotent()).then(|| open.call.clone());
        let call = Invocation::of(tool);
        let token = stop.child_token();
        let this = self.clone();
        let run = move |began| async move {
            // A meter with no budget of its own tells what this call's sub-agent spent.
            let meter = Meter::new(Budget::default(), Spend::default(), Some(this.0.meter.clone()));
            let context = ToolContext::new(CallSite {
                run_id: Arc::clone(&this.0.run_id),
                key,
                caller: this.0.caller.clone(),
                context: Arc::clone(&this.0.context),
                deadline: this.0.deadline.earlier(Deadline::starting_at(began, bound)),
                token,
                meter,
                redactor: this.redactor(),
                unknown_rules,
            });
            if let Some(call) = &inner_effect {
                context.report_to_callers(Some(call));
            }
            let reply = call.run(arguments, &context).await;
            if inner_effect.is_some() && !reply.as_ref().is_err_and(|failure| failure.unknown) {
                context.report_to_callers(None);
            }
            if let Err(failure) = &reply {
                super::ending::mark_span_failed(&failure.error);
            }
            draft.result.unknown_inside = context.unknown_inside();
            let mut record = this.result_record(draft, reply);
            if let Some(usage) = context.usage() {
                record.body.usage = Some(usage);
                record.body.spend = Some(context.site().meter.spent());
                this.0.caller.iter().for_each(|caller| caller.add_usage(usage));
            }
            record
        };
        Ok(move |began| run(began).instrument(span).boxed())
    }

    /// The tool and its whole arguments: the model's, validated, with upstream results and private data filled in.
    pub(super) fn prepare<'a>(&'a self, log: &'a RunLog, position: usize) -> Result<PreparedCall<'a>, ToolError> {
        let open = log.open_calls().get(position);
        let call = open.map(|open| &open.call);
        let tool = call.filter(|_| log.machine().is_offered(position)).and_then(|call| self.tool(&call.name));
        let (Some(open), Some(tool)) = (open, tool) else {
            let message = format!("there is no tool named `{}`", call.map_or("", |call| &call.name));
            return Err(ToolError::definite(Error::new(ErrorCode::UnknownTool, message)));
        };
        self.check_not_closed(log, open, tool)?;
        let written = self.arguments_as_written(open)?;
        let mut arguments = tool.checked(&written)?;
        for link in &tool.links {
            let result = upstream::resolve(log, &self.0.secrets, link, &written)?;
            arguments.extend(link.argument.clone().zip(result));
        }
        for (key, argument) in tool.private_arguments() {
            let missing = || ToolError::failed(format!("not run: the run has no private data named `{key}`"));
            arguments.insert(argument.to_owned(), self.0.secrets.value(key).ok_or_else(missing)?.expose().into());
        }
        Ok(PreparedCall { open, tool, arguments: Value::Object(arguments) })
    }
}
