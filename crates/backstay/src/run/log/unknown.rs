//! The calls of a run that may have had an effect which nobody can confirm.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::RunLog;
use super::history::{UnknownCall, since_last_answer};
use crate::model::{Message, ResultStatus, ToolResult};
use crate::run::decision::Decision;
use crate::run::machine::{Entry, ReplyKind};

impl RunLog {
    /// The results of the calls whose outcome is unknown: those that the model was told of, and those that wait for a
    /// person. Calls of the broken-off work that this run continues are among them.
    pub fn unknown_outcomes(&self) -> Vec<ToolResult> {
        self.unknown_calls().map(|unknown| unknown.result.clone()).collect()
    }

    pub(crate) fn unknown_calls(&self) -> impl Iterator<Item = Cow<'_, UnknownCall>> {
        self.earlier_unknown.iter().map(Cow::Borrowed).chain(self.open_unknown_calls().map(Cow::Owned))
    }

    /// The calls of unknown outcome in the latest reply.
    pub(super) fn open_unknown_calls(&self) -> impl Iterator<Item = UnknownCall> {
        self.open_calls().iter().enumerate().filter_map(|(position, open)| {
            // A denial says not to run the call again. What its last try did is still unknown.
            let is_denied = matches!(open.decision(), Some(Decision::Deny { .. }));
            let result = match open.tool_result() {
                Some(result) if result.status == ResultStatus::Unknown => result.clone(),
                None if self.machine().is_unresolved(position) => open.unknown_result(),
                None if is_denied && self.machine().has_unknown_outcome(position) => open.unknown_result(),
                _ => return None,
            };
            Some(UnknownCall { call: open.call.clone(), result })
        })
    }

    /// Whether a tool that `has_effects` may have had one in this run, or in the broken-off work that it continues.
    pub(crate) fn may_have_acted(&self, has_effects: impl Fn(&str) -> bool) -> bool {
        let transcript = self.partial_run().transcript;
        let mut results = since_last_answer(&transcript).iter().flat_map(Message::tool_results);
        results.any(|result| {
            !result.unknown_inside.is_empty() || (result.status != ResultStatus::Failed && has_effects(&result.name))
        })
    }

    /// The tools that were idempotent whenever this run called them. It serves readers who do not have the agent.
    pub(super) fn idempotent_tools(&self) -> Vec<&str> {
        let mut is_idempotent = BTreeMap::new();
        for record in self.records() {
            let Entry::Replied(ReplyKind::Calls(plans)) = &record.entry else { continue };
            let calls = record.body.messages.iter().flat_map(Message::tool_calls);
            for (call, tool) in calls.zip(plans).filter_map(|(call, plan)| Some((call, plan.tool?))) {
                *is_idempotent.entry(call.name.as_str()).or_insert(true) &= tool.idempotent;
            }
        }
        is_idempotent.into_iter().filter_map(|(name, always)| always.then_some(name)).collect()
    }
}
