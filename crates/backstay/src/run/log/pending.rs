//! The calls that wait for a person, and the rules for deciding on them.

use jiff::Timestamp;
use serde_json::Value;

use super::RunLog;
use super::details::{ApprovalRequest, DecisionDetails, Details};
use super::ending::broken;
use super::open_call::OpenCall;
use super::record::Record;
use crate::call::Schema;
use crate::error::{Error, Result};
use crate::model::Digest;
use crate::run::decision::{Decision, PendingCall, WaitReason};
use crate::run::machine::{Entry, RunStatus, Verdict};
use crate::run::nesting;

impl RunLog {
    /// The calls of a suspended run that still need a decision.
    pub fn pending(&self) -> Vec<PendingCall> {
        let pending = self.waiting().map(|(id, _, reason, open)| PendingCall {
            id,
            call: open.shown(),
            reason,
            cause: open.error.as_ref().filter(|_| reason != WaitReason::ToolChanged).map(|error| error.message.clone()),
        });
        pending.collect()
    }

    /// The record of a person's decision on the pending call with this [`PendingCall::id`]. It fails if the decision
    /// does not suit the call, which then still waits.
    pub fn decision(&self, id: &str, mut decision: Decision, by: &str, now: Timestamp) -> Result<Record> {
        if let Some(expiry) = self.expiry(now) {
            return Err(expiry.body.error.unwrap_or_else(|| broken("its bound")));
        }
        let Some((_, position, reason, open)) = self.waiting().find(|(waiting, ..)| waiting == id) else {
            return Err(Error::conflict(format!("no call `{id}` is waiting: it may have been decided already")));
        };
        if let Decision::Edit { arguments: value } | Decision::Supply { result: value } = &decision {
            nesting::check("the decision", value)?;
        }
        let verdict = verdict(&mut decision, reason, open)?;
        let details = Details::Decision(Box::new(DecisionDetails { decision, by: by.to_owned(), sealed: None }));
        Ok(self.next_record(Entry::Decided(position, verdict), now).with_details(details))
    }

    /// Each waiting call with its id, position and reason. An id names one wait of one call, so that a stale decision
    /// cannot apply to a later wait.
    fn waiting(&self) -> impl Iterator<Item = (String, usize, WaitReason, &OpenCall)> {
        let is_waiting = self.machine().status() == RunStatus::Waiting;
        let undecided = self.machine().undecided().filter(move |_| is_waiting);
        undecided.filter_map(|(position, reason)| {
            Some((format!("{}.{position}", self.suspensions), position, reason, self.open_calls().get(position)?))
        })
    }
}

/// What `decision` means for a call that waits for `reason`, or why it does not suit the call.
fn verdict(decision: &mut Decision, reason: WaitReason, open: &OpenCall) -> Result<Verdict> {
    let about_call = |problem: &str| format!("the call of `{}` {problem}", open.call.name);
    match (decision, reason) {
        (Decision::Deny { .. }, _) => Ok(Verdict::Deny),
        (Decision::Supply { .. }, _) => Ok(Verdict::Supply),
        (Decision::Approve, WaitReason::Approval) => Ok(Verdict::Run),
        (Decision::Edit { arguments }, WaitReason::Approval) => match check_edit(arguments, open.request.as_deref()) {
            Ok(()) => Ok(Verdict::RunEdited(Digest::of_call(&open.call.name, arguments))),
            Err(problem) => Err(Error::invalid_request(about_call(&problem))),
        },
        (Decision::Rerun, WaitReason::Approval) => {
            Err(Error::conflict(about_call("has not run yet: approve, edit or deny it")))
        }
        (Decision::Rerun, _) => Ok(Verdict::Run),
        _ => Err(Error::conflict(about_call("does not wait for approval: rerun it, supply its result or deny it"))),
    }
}

/// Checks edited arguments against the tool's schema. A person may send the filled arguments back as they were shown;
/// those are taken out, as the model must not see them.
fn check_edit(arguments: &mut Value, request: Option<&ApprovalRequest>) -> Result<(), String> {
    let Value::Object(fields) = arguments else { return Err("takes a JSON object as its arguments".to_owned()) };
    // A log of format 1 has no schema. Its edit is checked when the run goes on.
    let Some(request) = request else { return Ok(()) };
    for (name, shown) in &request.filled {
        if fields.shift_remove(name).is_some_and(|edited| Digest::of(&edited) != Digest::of(shown)) {
            return Err(format!("still waits: its argument `{name}` is filled in for it, and cannot be edited"));
        }
    }
    let schema = Schema::compile(&request.schema).map_err(|error| error.message.clone())?;
    schema.check(arguments).map_err(|problem| format!("still waits: the edit does not fit its schema: {problem}"))
}
