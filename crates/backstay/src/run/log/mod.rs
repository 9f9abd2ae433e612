//! A run's records, folded into its transcript and totals.

mod details;
mod ending;
mod format;
mod history;
mod keys;
mod open_call;
mod pending;
mod record;
mod redaction;
mod step;
mod trim;
mod unknown;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::error::PartialRun;
use crate::model::{EffectiveBound, Message, ResultStatus, Role, ToolCall, ToolResult, Usage};
use crate::policy::{Budget, Spend};
use crate::run::machine::{Entry, Machine, ReplyKind};
use crate::secret::Sealed;
pub use details::{ApprovalRequest, DecisionDetails, Details, StartDetails, Terms};
pub(crate) use ending::broken;
pub(crate) use history::{UnknownCall, since_last_answer, unknown_calls};
use keys::ReusableKeys;
pub(crate) use open_call::OpenCall;
pub use record::{Body, Record, TimedEvent};
use trim::Trimmed;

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
    /// The calls of the latest reply.
    calls: Vec<OpenCall>,
    /// How many of those calls have no result yet.
    missing_results: usize,
    /// The whole of results that the model got cut or redacted, by the reply's place in the transcript and the call's.
    wholes: HashMap<(usize, usize), Arc<Sealed>>,
    reusable_keys: ReusableKeys,
    /// The calls of unknown outcome from before the latest reply.
    earlier_unknown: Vec<UnknownCall>,
    /// How often the run has waited for a person.
    suspensions: usize,
    trimmed: Trimmed,
    context: Arc<Value>,
    usage: Usage,
    spend: Spend,
    budget: Option<Budget>,
    total: Option<EffectiveBound>,
}

impl RunLog {
    /// The log of a run that follows `history`, after these records.
    pub fn replay(history: Vec<Message>, records: impl IntoIterator<Item = Record>) -> Self {
        let mut log = Self { history_len: history.len(), transcript: history, ..Self::default() };
        records.into_iter().for_each(|record| log.push(record));
        log
    }

    /// Adds the next record.
    pub fn push(&mut self, mut record: Record) {
        record.mark_repair_request();
        if matches!(record.entry, Entry::Resumed { .. }) && self.machine.running().next().is_some() {
            // A crash has cut calls off.
            self.outdate_decisions();
        }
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
                self.earlier_unknown = unknown_calls(&self.transcript);
            }
            Entry::Replied(turn) if *turn != ReplyKind::Malformed => self.open_step(body),
            Entry::Trimmed(results) => self.trimmed = Trimmed::new(&self.transcript, *results),
            Entry::Suspended(_) => self.suspensions += 1,
            Entry::Resumed { .. } => self.reopen_calls(),
            _ => self.note_call(&record),
        }
        self.records.push(record);
    }

    /// Puts each record in place of the one with its number.
    pub(crate) fn replace(&mut self, changed: Vec<(usize, Record)>) {
        if changed.is_empty() {
            return;
        }
        let mut changed: HashMap<usize, Record> = changed.into_iter().collect();
        let records = std::mem::take(&mut self.records);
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
        if self.missing_results > 0 {
            let result_of = |(position, open): (usize, &OpenCall)| match &open.result {
                Some(result) => result.clone(),
                None if self.machine.has_unknown_outcome(position) => Message::tool_result(open.unknown_result()),
                None => {
                    let text = "The run stopped before this call, which did not run.";
                    Message::tool_result(ToolResult::new(&open.call, ResultStatus::Failed, text))
                }
            };
            transcript.extend(self.calls.iter().enumerate().map(result_of));
        }
        PartialRun { transcript, usage_total: self.usage, steps: self.machine.steps() }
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

    /// The text of the model's latest answer. It spans several replies if the provider paused the model in between.
    pub(crate) fn turn_text(&self) -> String {
        let own = self.transcript.get(self.history_len..).unwrap_or_default();
        let input = self.records.first().map_or(0, |started| started.body.messages.len());
        let replies = own.get(input..).unwrap_or_default();
        let turn = replies.rsplit(|message| message.role() != Role::Assistant).next().unwrap_or_default();
        turn.iter().map(Message::text).collect()
    }
}
