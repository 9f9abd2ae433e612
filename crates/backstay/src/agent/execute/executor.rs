use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::charge::Unreported;
use super::prompt::Prompt;
use crate::agent::answer::AnswerFormat;
use crate::agent::run::Options;
use crate::agent::{Agent, ToolErrorPolicy};
use crate::call::{CallEvent, Observer};
use crate::error::{Error, Result};
use crate::model::{Bound, EffectiveBound, Message};
use crate::policy::{Budget, Clock, Deadline, Meter, Overrides};
use crate::run::{
    AgentEvent, Details, Entry, Input, Limits, Listeners, Record, RunLog, StartDetails, Terms, TimedEvent, ToolFacts,
    UnknownCall, since_last_answer, unknown_calls,
};
use crate::secret::{Redactor, Secrets};
use crate::tool::{LinkedTool, OnUnknownOutcome, ToolContext, UnknownRules};

/// Performs a run's actions, one record at a time. It lives from the run's start or resume until the run ends or
/// waits, and holds what is never logged: the user's code, the secrets, the token and the deadline.
#[derive(Clone)]
pub struct Executor(pub(super) Arc<Session>);

pub(super) struct Session {
    pub(super) agent: Agent,
    pub(super) run_id: Arc<str>,
    pub(super) context: Arc<Value>,
    /// The bounds of the client, the agent and the run together.
    overrides: Overrides,
    /// The bounds of the agent and the run alone. A model call gets these, so that a fallback keeps its client's.
    pub(super) own_overrides: Overrides,
    pub(super) token: CancellationToken,
    pub(super) deadline: Deadline,
    pub(super) meter: Meter,
    pub(super) secrets: Secrets,
    pub(super) format: Option<Arc<AnswerFormat>>,
    pub(super) listeners: Listeners,
    pub(super) streams: bool,
    pub(super) restarts: bool,
    /// The tool call of the outer run, if this is a sub-agent's.
    pub(super) caller: Option<ToolContext>,
    pub(super) unknown_rules: UnknownRules,
    pub(super) observer: Observer,
    pub(super) prompt: Prompt,
    /// The events of the model call in flight.
    call_events: Arc<Mutex<Vec<TimedEvent>>>,
    /// The run has failed before, and this is its next try.
    reopens: bool,
    /// The last of a conversation's earlier turns, and any before it that were broken off.
    recent_history: Vec<Message>,
    total: EffectiveBound,
    /// What the run's caller set, now or before a resume.
    own_budget: Option<Budget>,
    clock: Clock,
    began: Instant,
    elapsed_before: Duration,
}

impl Executor {
    pub(in crate::agent) fn new(
        agent: &Agent,
        options: &Options,
        log: &RunLog,
        token: CancellationToken,
        secrets: Secrets,
        began: Instant,
    ) -> Result<Self> {
        let reopens = options.reopens(log);
        let overrides = agent.overrides().under(&options.overrides);
        let continued = log.total_bound().filter(|_| !reopens);
        let total = continued.unwrap_or(overrides.timeouts().get(Bound::TotalExecution));
        let elapsed_before = if continued.is_some() { log.elapsed() } else { Duration::ZERO };
        let deadline =
            Deadline::with_time_left(total, total.value.saturating_sub(elapsed_before.saturating_add(began.elapsed())));

        let logged_schema = log.start().and_then(|start| start.output_schema.as_ref());
        let format = match (&options.format, logged_schema) {
            (Some(format), _) => Some(Arc::clone(format)),
            (None, Some(schema)) => Some(AnswerFormat::raw(schema.clone())?),
            (None, None) => agent.0.format.clone(),
        };
        let own_budget = log.budget().into_iter().chain(options.budget).reduce(Budget::and);
        let budget = agent.0.budget.and(own_budget.unwrap_or_default());
        let listeners = agent.0.listeners.and(&options.listeners);
        let mut unknown_rules =
            options.caller.as_ref().map(|call| call.site().unknown_rules.clone()).unwrap_or_default();
        unknown_rules.chosen = agent.0.on_unknown_outcome.or(unknown_rules.chosen);
        unknown_rules.is_durable |= agent.0.durability.is_some() || options.is_kept_elsewhere;
        let run_id = Arc::clone(&options.run_id);
        let clock = agent.clock();
        let call_events = Arc::default();
        Ok(Self(Arc::new(Session {
            agent: agent.clone(),
            context: options.context_for(log),
            overrides,
            own_overrides: agent.0.overrides.under(&options.overrides),
            token,
            deadline: deadline.earlier(options.deadline),
            meter: Meter::new(budget, log.spend(), options.meter.clone()),
            secrets,
            format,
            observer: observer(Arc::clone(&run_id), listeners.clone(), clock.clone(), Arc::clone(&call_events)),
            listeners,
            streams: options.streams,
            restarts: options.restarts,
            caller: options.caller.clone(),
            unknown_rules,
            prompt: Prompt::default(),
            run_id,
            call_events,
            reopens,
            recent_history: since_last_answer(log.history()).to_vec(),
            total,
            clock,
            began,
            own_budget,
            elapsed_before,
        })))
    }

    /// When the run must end.
    pub fn deadline(&self) -> Deadline {
        self.0.deadline
    }

    /// The value in force of a bound.
    pub fn bound(&self, name: Bound) -> EffectiveBound {
        self.0.overrides.timeouts().get(name)
    }

    /// A record of `entry`, stamped with the time.
    pub fn record(&self, entry: Entry) -> Record {
        let elapsed = self.0.elapsed_before.saturating_add(self.0.began.elapsed());
        Record::new(entry, self.0.clock.now(), u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX))
    }

    /// The first record of a run that follows `log`'s history.
    pub(super) fn start(&self, input: &Input) -> Record {
        let mut messages = input.messages().to_vec();
        messages.iter_mut().for_each(|message| message.redact(&self.0.secrets.in_model_text));
        let unknown = unknown_calls(&[&self.0.recent_history, messages.as_slice()].concat());
        let unknown = unknown.iter().flat_map(UnknownCall::digests).collect();
        let own_format = self.0.format.as_ref().filter(|format| !self.0.agent.answers_in(format));
        let details = Details::Start(Box::new(StartDetails {
            context: Arc::clone(&self.0.context),
            // Only a store can be given the same id twice.
            input_digest: self.0.agent.0.durability.as_ref().and_then(|_| input.digest(&self.0.context)),
            output_schema: own_format.map(|format| format.schema.schema.clone()),
            terms: self.terms(Some(self.0.total)),
        }));
        let mut record = self.record(Entry::Started { limits: self.limits(), unknown }).with_details(details);
        record.body.messages = messages;
        record
    }

    /// The record that takes a run up again.
    pub(super) fn resume(&self, log: &RunLog) -> Record {
        let tools =
            log.open_calls().iter().map(|open| self.tool(&open.call.name).map(|tool| self.facts(tool))).collect();
        let entry = Entry::Resumed { limits: self.limits(), tools, reopened: self.0.reopens };
        let terms = self.terms(self.0.reopens.then_some(self.0.total));
        self.record(entry).with_details(Details::Resume(Box::new(terms)))
    }

    /// Performs [`Action::Suspend`](crate::run::Action::Suspend).
    pub fn suspend(&self, log: &RunLog) -> Record {
        if self.0.caller.is_some() {
            return self.fail_for_outer_run(log);
        }
        let bound = self.bound(Bound::Approval);
        let until = self.0.clock.now().checked_add(bound.value).unwrap_or(jiff::Timestamp::MAX);
        self.record(Entry::Suspended(until)).with_details(Details::Wait { bound })
    }

    /// Why the run must stop now, if it must: its token has fired, or its deadline has passed.
    pub fn interruption(&self) -> Option<Error> {
        if self.0.token.is_cancelled() {
            return Some(Error::cancelled());
        }
        self.0
            .deadline
            .remaining()
            .is_zero()
            .then(|| Error::timed_out(self.0.deadline.bound(), "the run did not finish"))
    }

    /// Knows the run's secrets, and any key that the client has been given since they were gathered.
    pub(in crate::agent) fn redactor(&self) -> Redactor {
        self.0.secrets.everywhere.and(&self.0.agent.0.client.redactor())
    }

    pub(in crate::agent) fn token(&self) -> &CancellationToken {
        &self.0.token
    }

    pub(super) fn tool(&self, name: &str) -> Option<&LinkedTool> {
        self.0.agent.0.tools.get(name)
    }

    pub(super) fn facts(&self, tool: &LinkedTool) -> ToolFacts {
        let chosen = tool.on_unknown_outcome().or(self.0.unknown_rules.chosen);
        ToolFacts {
            schema: tool.digest(),
            idempotent: tool.is_idempotent(),
            asks_approval: tool.may_need_approval(),
            // Under `FailFast` the model is never told, so a resume has to ask a person.
            tells_model: chosen == Some(OnUnknownOutcome::TellModel) && !self.fails_fast(),
        }
    }

    pub(super) fn fails_fast(&self) -> bool {
        self.0.agent.0.tool_error_policy == ToolErrorPolicy::FailFast
    }

    pub(super) fn emit(&self, event: impl FnOnce() -> AgentEvent) {
        self.0.listeners.emit(&self.0.run_id, event);
    }

    /// What the attempts that the model call in flight gave up did not report.
    pub(super) fn unreported(&self) -> Unreported {
        let mut unreported = Unreported::default();
        for timed in self.0.call_events.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            if let CallEvent::Retry { error, .. } | CallEvent::Failover { error, .. } = &timed.event {
                unreported.add(error);
            }
        }
        unreported
    }

    pub(super) fn take_call_events(&self) -> Vec<TimedEvent> {
        std::mem::take(&mut self.0.call_events.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn terms(&self, total: Option<EffectiveBound>) -> Terms {
        Terms { total, budget: self.0.own_budget, variant: self.0.agent.own_variant() }
    }

    fn limits(&self) -> Limits {
        let agent = &self.0.agent.0;
        Limits {
            max_steps: agent.max_steps,
            max_concurrent_tools: agent.max_concurrent_tools,
            max_retries: self.0.overrides.retries(),
            max_repairs: agent.max_repairs,
            fail_fast: self.fails_fast(),
            revision: Limits::REVISION,
        }
    }
}

impl fmt::Debug for Executor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executor").field("run_id", &self.0.run_id).finish_non_exhaustive()
    }
}

/// Passes a model call's events to the listeners, and keeps them for its record.
fn observer(run_id: Arc<str>, listeners: Listeners, clock: Clock, kept: Arc<Mutex<Vec<TimedEvent>>>) -> Observer {
    const MOST_KEPT: usize = 64;
    Observer(Arc::new(move |event| {
        if matches!(event, CallEvent::Finished { .. }) {
            return;
        }
        listeners.emit(&run_id, || AgentEvent::Call { event: Box::new(event.clone()) });
        let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.len() < MOST_KEPT {
            kept.push(TimedEvent { at: clock.now(), event: event.clone() });
        }
    }))
}
