//! The results of calls that do not run.

use super::executor::Executor;
use super::{unknown, upstream};
use crate::error::{Error, ErrorCode};
use crate::model::{Bound, Message, ResultStatus};
use crate::run::{CallOutcome, Decision, Entry, OpenCall, Record, RunLog, SkipReason};
use crate::tool::ToolError;

impl Executor {
    /// Performs [`Action::Answer`](crate::run::Action::Answer).
    pub fn answer(&self, log: &RunLog, position: usize, why: SkipReason) -> Record {
        let tool_at = |position| log.call(position).map_or("", |call| &call.name);
        let error = match why {
            SkipReason::Rejected => self.prepare(log, position).err().unwrap_or_else(|| {
                ToolError::failed("not run: it could not run when it was asked for. Make the call again")
            }),
            SkipReason::UpstreamFailed(upstream) => upstream::failed(tool_at(upstream)),
            SkipReason::WouldRepeat => unknown::closed(tool_at(position)),
            SkipReason::WaitedTooLong => {
                let what = "not run: the tools that it depends on did not finish";
                ToolError::definite(Error::timed_out(self.bound(Bound::DependencyWait), what))
            }
            SkipReason::Lost => ToolError::unknown_outcome("the process that ran it was lost"),
            SkipReason::Duplicate(first) => return self.duplicate(log, position, first),
            SkipReason::Decided => return self.decided(log, position),
        };
        self.result_record(self.result_draft(log, position), Err(error))
    }

    /// The record of a call whose task or worker was lost, so that nobody knows how it ended.
    pub fn lost_tool(&self, log: &RunLog, position: usize, cause: Error) -> Record {
        self.result_record(self.result_draft(log, position), Err(ToolError::unknown(cause)))
    }

    /// The record of a call that is identical to the call at `first`, and succeeds or fails with it.
    fn duplicate(&self, log: &RunLog, position: usize, first: usize) -> Record {
        let text = format!(
            "Not run again: this call is identical to call {} of the same reply, whose result stands for both.",
            first.saturating_add(1)
        );
        let (outcome, status) = match log.machine().outcome(first) {
            Some(CallOutcome::Succeeded) => (CallOutcome::Succeeded, ResultStatus::Ok),
            Some(CallOutcome::Denied) => (CallOutcome::Denied, ResultStatus::Failed),
            _ => (CallOutcome::Failed, ResultStatus::Failed),
        };
        let mut record = self.record(Entry::ToolFinished(position, outcome));
        record.body.error = (status != ResultStatus::Ok).then(|| Error::new(ErrorCode::ToolExecutionFailed, &text));
        let mut result = self.result_draft(log, position).result;
        result.status = status;
        result.duplicate = true;
        result.set_output(text);
        record.body.messages = vec![Message::tool_result(result)];
        record
    }

    fn decided(&self, log: &RunLog, position: usize) -> Record {
        let mut draft = self.result_draft(log, position);
        let open = log.open_calls().get(position);
        let mut text = "a person refused this call".to_owned();
        match open.zip(open.and_then(OpenCall::decision)) {
            Some((open, Decision::Supply { result })) => return self.supplied(draft, open, result),
            Some((_, Decision::Deny { reason })) if !reason.is_empty() => text = format!("{text}: {reason}"),
            _ => {}
        }
        // A refusal does not settle what an earlier try did, but the person is not asked again.
        draft.follows_unknown_try = false;
        if let Some(open) = open.filter(|_| log.machine().has_unknown_outcome(position)) {
            text.push_str("\nIt had started before and gave no answer, so it may have had its effect.");
            draft.result.status = ResultStatus::Unknown;
            draft.result.unknown_inside = open.unknown_result().unknown_inside;
        }
        let mut record = self.result_record(draft, Err(ToolError::failed(text)));
        record.entry = Entry::ToolFinished(position, CallOutcome::Denied);
        record
    }
}
