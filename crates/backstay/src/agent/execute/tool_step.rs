//! One tool call of a run: its arguments, its execution, or the reason that it does not run.

use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::tool_result::Slot;
use super::{Executor, upstream};
use crate::error::{Error, ErrorCode};
use crate::model::{Bound, BoundSource, EffectiveBound, ResultStatus};
use crate::policy::{Budget, Deadline, Meter, Spend};
use crate::run::{CallOutcome, Decision, Entry, Record, RunLog, SkipReason};
use crate::tool::{CallSite, Invocation, LinkedTool, ToolContext, ToolError};

impl Executor {
    /// Prepares [`Action::StartTool`](crate::run::Action::StartTool). If the call cannot run, gives its result at once.
    /// Otherwise commit `ToolStarted`, then poll the future, which starts the tool's time. `stop` cancels it.
    pub fn start_tool(
        &self,
        log: &RunLog,
        position: usize,
        stop: &CancellationToken,
    ) -> Result<impl Future<Output = Record> + Send + use<>, Box<Record>> {
        let slot = self.slot(log, position);
        let (tool, arguments) = match self.prepare(log, position) {
            Ok(prepared) => prepared,
            Err(error) => return Err(Box::new(self.finished(slot, Err(error)))),
        };
        let own_bound = |value| EffectiveBound { name: Bound::ToolExecution, value, source: BoundSource::Tool };
        let bound = tool.timeout().map_or_else(|| self.bound(Bound::ToolExecution), own_bound);
        let (call, this, token) = (Invocation::of(tool), self.clone(), stop.child_token());
        let span = tracing::info_span!(
            "execute_tool",
            otel.name = format_args!("execute_tool {}", tool.name()),
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = tool.name(),
            gen_ai.tool.call.id = slot.result.call_id,
            error.type = tracing::field::Empty,
            otel.status_code = tracing::field::Empty,
        );
        let key = log.open_calls().get(position).map(|open| open.key).unwrap_or_default();
        let running = async move {
            // A meter with no budget of its own tells what this call's sub-agent spent.
            let meter = Meter::new(Budget::default(), Spend::default(), Some(this.0.meter.clone()));
            let context = ToolContext::new(CallSite {
                run_id: Arc::clone(&this.0.run_id),
                key,
                caller: this.0.caller.clone(),
                context: Arc::clone(&this.0.context),
                deadline: this.0.deadline.earlier(Deadline::after(bound)),
                token,
                meter,
                redactor: this.0.secrets.everywhere.clone(),
                unknown_rules: Default::default(),
            });
            let reply = call.run(arguments, &context).await;
            if let Err(failure) = &reply {
                super::ending::mark_span_failed(&failure.error);
            }
            let mut record = this.finished(slot, reply);
            if let Some(usage) = context.usage() {
                (record.body.usage, record.body.spend) = (Some(usage), Some(context.site().meter.spent()));
                this.0.caller.iter().for_each(|caller| caller.add_usage(usage));
            }
            record
        };
        Ok(running.instrument(span))
    }

    /// Performs [`Action::Answer`](crate::run::Action::Answer).
    pub fn answer(&self, log: &RunLog, position: usize, why: SkipReason) -> Record {
        let slot = self.slot(log, position);
        let error = match why {
            SkipReason::Rejected => self.prepare(log, position).err().unwrap_or_else(|| {
                ToolError::failed("not run: it could not run when it was asked for. Make the call again")
            }),
            SkipReason::UpstreamFailed(upstream) => upstream::failed(log.call(upstream).map_or("", |call| &call.name)),
            SkipReason::WouldRepeat => ToolError::failed(
                "not run: an identical call has an unknown outcome, and repeating it could repeat its effect. \
                 Find out another way whether it worked, or tell the user",
            ),
            SkipReason::WaitedTooLong => {
                let what = "not run: the tools that it depends on did not finish";
                ToolError::definite(Error::timed_out(self.bound(Bound::DependencyWait), what))
            }
            SkipReason::Decided => return self.decided(log, slot),
        };
        self.finished(slot, Err(error))
    }

    /// The record of a call whose runner was lost, so that nobody knows how it ended.
    pub fn lost_tool(&self, log: &RunLog, position: usize, cause: Error) -> Record {
        self.finished(self.slot(log, position), Err(ToolError::unanswered(cause)))
    }

    fn decided(&self, log: &RunLog, mut slot: Slot) -> Record {
        let position = slot.position;
        let open = log.open_calls().get(position);
        let reason = match open.and_then(|open| Some((open, open.decision.as_ref()?))) {
            Some((open, Decision::Supply { result })) => return self.supplied(slot, open, result),
            Some((_, Decision::Deny { reason })) if !reason.is_empty() => format!(": {reason}"),
            _ => String::new(),
        };
        let mut doubt = "";
        if log.machine().has_unknown_outcome(position) {
            doubt = "\nIt had started before and gave no answer, so it may have had its effect.";
            slot.result.status = ResultStatus::Unknown;
        }
        let refusal = ToolError::failed(format!("a person refused this call{reason}{doubt}"));
        let mut record = self.finished(slot, Err(refusal));
        record.entry = Entry::ToolFinished(position, CallOutcome::Denied);
        record
    }

    /// The tool and its whole arguments: the model's, validated, with upstream results and private data filled in.
    fn prepare(&self, log: &RunLog, position: usize) -> Result<(&LinkedTool, Value), ToolError> {
        let open = log.open_calls().get(position);
        let call = open.map(|open| &open.call);
        let tool = call.filter(|_| log.machine().is_offered(position)).and_then(|call| self.tool(&call.name));
        let (Some(open), Some(tool)) = (open, tool) else {
            let message = format!("there is no tool named `{}`", call.map_or("", |call| &call.name));
            return Err(ToolError::definite(Error::new(ErrorCode::UnknownTool, message)));
        };
        let mut arguments = tool.checked(&*self.arguments_as_written(open)?)?;
        for link in &tool.links {
            let result = upstream::resolve(log, &self.0.secrets, link, &open.call.arguments)?;
            arguments.extend(link.argument.clone().zip(result));
        }
        for (key, argument) in tool.private_arguments() {
            let missing = || ToolError::failed(format!("not run: the run has no private data named `{key}`"));
            arguments.insert(argument.to_owned(), self.0.secrets.value(key).ok_or_else(missing)?.expose().into());
        }
        Ok((tool, Value::Object(arguments)))
    }
}
