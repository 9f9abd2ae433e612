//! Folds the records of the latest reply and its calls into the log.

use std::sync::Arc;

use super::RunLog;
use super::details::Details;
use super::open_call::OpenCall;
use super::record::{Body, Record};
use crate::model::{Message, ToolCall};
use crate::run::decision::Decision;
use crate::run::machine::{CallOutcome, Entry};
use crate::tool::CallKey;

impl RunLog {
    /// Closes the last step, whose results the model has now read, and opens the calls of its reply.
    pub(super) fn open_step(&mut self, reply: &Body) {
        let unknown: Vec<_> = self.open_unknown_calls().collect();
        self.earlier_unknown.extend(unknown);
        self.reusable_keys.note(&self.calls, self.machine.limits().revision);
        self.transcript.extend_from_slice(&reply.messages);
        self.results_at = self.transcript.len();

        let step = self.machine.steps();
        let mut reused = Vec::new();
        let open = |(position, call): (usize, &ToolCall)| {
            // Of identical calls in one reply, only the first is the repeat of an earlier step's.
            let key = self.reusable_keys.of(call).filter(|key| !reused.contains(key));
            reused.extend(key);
            OpenCall::new(call.clone(), key.unwrap_or(CallKey { step, position }))
        };
        self.calls = reply.messages.iter().flat_map(Message::tool_calls).enumerate().map(open).collect();
        self.missing_results = self.calls.len();
    }

    /// Takes a record that is about one call.
    pub(super) fn note_call(&mut self, record: &Record) {
        let Some(position) = record.entry.call() else { return };
        let Some(open) = self.calls.get_mut(position).filter(|open| open.result.is_none()) else { return };
        match (&record.entry, &record.body.details) {
            (Entry::ApprovalChecked { .. }, Details::Approval { request }) => open.request = Some(Arc::clone(request)),
            (Entry::EditRefused(_), _) => open.refuse_edit(record.body.error.clone()),
            (Entry::ToolStarted(_), _) => open.error = None,
            (Entry::ToolFinished(_, outcome), _) => self.note_result(position, *outcome, &record.body),
            (Entry::Decided(..), Details::Decision(decided)) => {
                open.decide(decided);
                // A service would take other arguments under a used key for the old call, or refuse them.
                if matches!(decided.decision, Decision::Edit { .. }) && self.machine.limits().revision > 0 {
                    let own = CallKey { step: self.machine.steps(), position };
                    open.key = self.reusable_keys.of(&open.call).unwrap_or(own);
                }
            }
            _ => {}
        }
    }

    /// Takes back the results that the model has not seen, of the calls that the machine has opened again.
    pub(super) fn reopen_calls(&mut self) {
        for (position, open) in self.calls.iter_mut().enumerate() {
            if !self.machine.is_rerun(position) {
                // The person's word was for one try, and a crash has cut that try off.
                open.inside_rerun_by = None;
            }
            if self.machine.outcome(position).is_some() {
                continue;
            }
            let Some(result) = open.result.take() else { continue };
            open.held_result = self.machine.is_unresolved(position).then_some(result);
            self.missing_results += 1;
            self.transcript.truncate(self.results_at);
            self.trimmed.truncate(self.results_at);
        }
    }

    /// A person who allowed a call before an unknown outcome did not know of it, so their word opens no closed tool.
    pub(super) fn outdate_decisions(&mut self) {
        self.calls.iter_mut().for_each(|open| open.is_allowed_by_person = false);
    }

    fn note_result(&mut self, position: usize, outcome: CallOutcome, body: &Body) {
        if let CallOutcome::Unknown | CallOutcome::Held = outcome {
            self.outdate_decisions();
        }
        let reply_at = self.reply_at();
        let Some(open) = self.calls.get_mut(position) else { return };
        open.error.clone_from(&body.error);
        let Some(result) = body.messages.first().cloned() else { return };
        if outcome == CallOutcome::Held {
            open.held_result = Some(result);
            return;
        }
        open.result = Some(result);
        self.missing_results = self.missing_results.saturating_sub(1);
        if let Details::ToolResult { whole } = &body.details {
            self.wholes.insert((reply_at, position), Arc::clone(whole));
        }
        if self.missing_results == 0 {
            self.transcript.extend(self.calls.iter().filter_map(|open| open.result.clone()));
        }
    }
}
