//! A run's records, folded into its transcript and totals.

mod details;
mod ending;
mod format;
mod record;
mod trim;
mod unreported;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::error::{Error, PartialRun};
use crate::model::{Digest, EffectiveBound, Message, ResultStatus, Role, ToolCall, ToolResult, Usage};
use crate::policy::{Budget, Spend};
use crate::run::{Decision, Entry, Machine, ReplyKind};
use crate::secret::Sealed;
use crate::tool::CallKey;
pub use details::{DecisionDetails, Details, StartDetails, Terms};
pub(crate) use ending::broken;
pub use record::{Body, Record, TimedEvent};
use trim::Trimmed;
pub(crate) use unreported::{since_last_answer, unknown_calls};

/// Everything that a run has done. Resuming, approving and reporting a failure all start by replaying records into it.
#[derive(Clone, Debug, Default)]
pub struct RunLog {
    machine: Machine,
    records: Vec<Record>,
    /// Ends in the latest reply while any of its calls lacks a result, and in all of their results after that.
    transcript: Vec<Message>,
    /// How many messages came before the run's own, from earlier turns of a conversation.
    history_len: usize,
    /// Where in the transcript the latest reply's results go.
    results_at: usize,
    calls: Vec<OpenCall>,
    unanswered: usize,
    /// The whole of results that the model got cut or redacted, by the reply's place in the transcript and the call's.
    wholes: HashMap<(usize, usize), Arc<Sealed>>,
    /// The keys of calls whose outcome is still unknown. A repeat takes the same one, or no service could deduplicate.
    unsettled: HashMap<Digest, CallKey>,
    trimmed: Trimmed,
    context: Arc<Value>,
    usage: Usage,
    spend: Spend,
    budget: Option<Budget>,
    total: Option<EffectiveBound>,
}

/// A call of the latest reply.
#[derive(Clone, Debug)]
pub(crate) struct OpenCall {
    /// With a person's arguments, if they edited the model's.
    pub(crate) call: ToolCall,
    pub(crate) key: CallKey,
    pub(crate) is_edited: bool,
    pub(crate) decision: Option<Decision>,
    /// The whole decision, if that is redacted.
    pub(crate) sealed_decision: Option<Arc<Sealed>>,
    /// The same for the latest edit, which a later `Rerun` does not undo.
    pub(crate) sealed_edit: Option<Arc<Sealed>>,
    pub(crate) result: Option<Message>,
    pub(crate) error: Option<Error>,
}

impl RunLog {
    /// The log of a run that follows `history`, after these records.
    pub fn replay(history: Vec<Message>, records: impl IntoIterator<Item = Record>) -> Self {
        let mut log = Self { history_len: history.len(), transcript: history, ..Self::default() };
        records.into_iter().for_each(|record| log.push(record));
        log
    }

    /// Adds the next record.
    pub fn push(&mut self, record: Record) {
        self.machine.apply(&record.entry);
        let body = &record.body;
        self.usage += body.usage.unwrap_or_default();
        self.spend += body.spend.unwrap_or_default();
        if let Some(terms) = record.terms() {
            self.budget = terms.budget.or(self.budget);
            self.total = terms.total.or(self.total);
        }
        match &record.entry {
            Entry::Started { .. } => {
                self.transcript.extend_from_slice(&body.messages);
                self.context = record.start().map(|start| Arc::clone(&start.context)).unwrap_or_default();
            }
            Entry::Replied(turn) if *turn != ReplyKind::Malformed => self.open_step(body),
            Entry::Trimmed(results) => self.trimmed = Trimmed::new(&self.transcript, *results),
            Entry::ToolFinished(position, _) => self.answer(*position, body),
            Entry::Decided(position, _) if let Some(decided) = record.decision() => {
                self.note_decision(*position, decided)
            }
            Entry::Resumed { .. } => self.reopen_calls(),
            _ => {}
        }
        self.records.push(record);
    }

    /// Puts each record in place of the one with its number.
    pub(crate) fn replace(&mut self, changed: Vec<(usize, Record)>) {
        if changed.is_empty() {
            return;
        }
        let (mut changed, records) = (HashMap::<_, _>::from_iter(changed), std::mem::take(&mut self.records));
        let records = records.into_iter().enumerate().map(|(number, record)| changed.remove(&number).unwrap_or(record));
        *self = Self::replay(self.history().to_vec(), records);
    }

    /// The state machine, after every record.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// The records, in order.
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// What the run has used, its sub-agents included.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The variant of its agent that had the run last.
    pub fn variant(&self) -> Option<&Value> {
        self.records().iter().rev().find_map(|record| record.terms()?.variant.as_deref())
    }

    /// What the run began with. `None` before its first record.
    pub fn start(&self) -> Option<&StartDetails> {
        self.records.first()?.start()
    }

    /// The results that tell the model of a call whose outcome is unknown.
    pub fn unknown_outcomes(&self) -> Vec<ToolResult> {
        let results = since_last_answer(&self.transcript).iter().flat_map(Message::tool_results);
        results.filter(|result| result.status == ResultStatus::Unknown).cloned().collect()
    }

    /// The run's context.
    pub fn context(&self) -> &Arc<Value> {
        &self.context
    }

    /// The bound on the whole run, as it was set when the run began or was last reopened.
    pub fn total_bound(&self) -> Option<EffectiveBound> {
        self.total
    }

    /// How much of that bound has been used.
    pub fn elapsed(&self) -> Duration {
        Duration::from_millis(self.records.last().map_or(0, |record| record.elapsed_ms))
    }

    /// A call of the latest reply, with the arguments that it runs with.
    pub fn call(&self, position: usize) -> Option<&ToolCall> {
        self.calls.get(position).map(|open| &open.call)
    }

    /// The transcript with every call answered, those that have no result yet included, and the totals.
    pub fn partial_run(&self) -> PartialRun {
        let mut transcript = self.transcript.clone();
        if self.unanswered > 0 {
            let stand_in = |position, call| {
                Message::tool_result(if self.machine.has_unknown_outcome(position) {
                    let text = "The run stopped during this call. Its outcome is unknown: it may have had its effect.";
                    ToolResult::new(call, ResultStatus::Unknown, text)
                } else {
                    ToolResult::new(call, ResultStatus::Failed, "The run stopped before this call, which did not run.")
                })
            };
            let calls = self.calls.iter().enumerate();
            transcript.extend(calls.map(|(at, open)| open.result.clone().unwrap_or_else(|| stand_in(at, &open.call))));
        }
        PartialRun { transcript, usage_total: self.usage, steps: self.machine.steps() }
    }

    /// Whether a tool that `has_effects` may have had one in this run, or in the broken-off work that it continues.
    pub(crate) fn may_have_acted(&self, has_effects: impl Fn(&str) -> bool) -> bool {
        let transcript = self.partial_run().transcript;
        let mut results = since_last_answer(&transcript).iter().flat_map(Message::tool_results);
        results.any(|result| result.status != ResultStatus::Failed && has_effects(&result.name))
    }

    /// The messages from earlier turns of a conversation, which are in no record of this run.
    pub(crate) fn history(&self) -> &[Message] {
        self.transcript.get(..self.history_len).unwrap_or_default()
    }

    pub(crate) fn transcript(&self) -> &[Message] {
        &self.transcript
    }

    pub(crate) fn spend(&self) -> Spend {
        self.spend
    }

    pub(crate) fn budget(&self) -> Option<Budget> {
        self.budget
    }

    pub(crate) fn trimmed(&self) -> &Trimmed {
        &self.trimmed
    }

    pub(crate) fn open_calls(&self) -> &[OpenCall] {
        &self.calls
    }

    /// Where the latest reply is in the transcript.
    pub(crate) fn reply_at(&self) -> usize {
        self.results_at.saturating_sub(1)
    }

    pub(crate) fn whole(&self, reply_at: usize, position: usize) -> Option<&Arc<Sealed>> {
        self.wholes.get(&(reply_at, position))
    }

    /// The text of the run's last turn, which a pause may have split over several replies.
    pub(crate) fn turn_text(&self) -> String {
        let own = self.transcript.get(self.history_len..).unwrap_or_default();
        let input = self.records.first().map_or(0, |started| started.body.messages.len());
        let replies = own.get(input..).unwrap_or_default();
        let turn = replies.rsplit(|message| message.role() != Role::Assistant).next().unwrap_or_default();
        turn.iter().map(Message::text).collect()
    }

    fn open_step(&mut self, body: &Body) {
        self.transcript.extend_from_slice(&body.messages);
        self.results_at = self.transcript.len();
        let calls = body.messages.iter().flat_map(Message::tool_calls).cloned();
        self.note_unsettled();
        let step = self.machine.steps();
        let mut inherited = Vec::new();
        let open = |(position, call): (usize, ToolCall)| {
            let unsettled = (!self.unsettled.is_empty()).then(|| self.unsettled.get(&digest(&call))).flatten();
            // Of identical calls in one reply, only the first is the repeat.
            let repeated = unsettled.copied().filter(|key| !inherited.contains(key));
            inherited.extend(repeated);
            let key = repeated.unwrap_or(CallKey { step, position });
            OpenCall {
                call,
                key,
                is_edited: false,
                decision: None,
                sealed_decision: None,
                sealed_edit: None,
                result: None,
                error: None,
            }
        };
        self.calls = calls.enumerate().map(open).collect();
        self.unanswered = self.calls.len();
    }

    fn note_unsettled(&mut self) {
        for open in &self.calls {
            match open.result.iter().flat_map(Message::tool_results).next().map(|result| result.status) {
                Some(ResultStatus::Unknown) => _ = self.unsettled.insert(digest(&open.call), open.key),
                Some(ResultStatus::Ok) if !self.unsettled.is_empty() => {
                    self.unsettled.retain(|_, key| *key != open.key)
                }
                _ => {}
            }
        }
    }

    fn answer(&mut self, position: usize, body: &Body) {
        let reply_at = self.reply_at();
        let Some(open) = self.calls.get_mut(position).filter(|open| open.result.is_none()) else { return };
        open.result = body.messages.first().cloned();
        open.error.clone_from(&body.error);
        self.unanswered = self.unanswered.saturating_sub(usize::from(open.result.is_some()));
        if let Details::ToolResult { whole } = &body.details {
            self.wholes.insert((reply_at, position), Arc::clone(whole));
        }
        if self.unanswered == 0 {
            self.transcript.extend(self.calls.iter().filter_map(|open| open.result.clone()));
        }
    }

    fn note_decision(&mut self, position: usize, decided: &DecisionDetails) {
        let Some(open) = self.calls.get_mut(position) else { return };
        if let Decision::Edit { arguments } = &decided.decision {
            open.call.arguments = arguments.clone();
            open.is_edited = true;
            open.sealed_edit.clone_from(&decided.sealed);
        }
        open.decision = Some(decided.decision.clone());
        open.sealed_decision.clone_from(&decided.sealed);
    }

    /// Takes back the results that the model has not seen, of the calls that the machine has opened again.
    fn reopen_calls(&mut self) {
        for (position, open) in self.calls.iter_mut().enumerate() {
            if !self.machine.is_done(position) && open.result.take().is_some() {
                self.unanswered += 1;
                self.transcript.truncate(self.results_at);
                self.trimmed.truncate(self.results_at);
            }
        }
    }
}

fn digest(call: &ToolCall) -> Digest {
    Digest::of_call(&call.name, &call.arguments)
}
