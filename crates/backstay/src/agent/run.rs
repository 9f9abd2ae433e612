//! One run, and what belongs to it alone.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Agent;
use super::answer::AnswerFormat;
use super::journal::{Manager, ReleaseSignals};
use crate::error::{Error, Result};
use crate::policy::{Budget, Deadline, Meter, Overrides, bound_setters, run_bound_setters};
use crate::run::Input;
use crate::run::{AgentEvent, AgentRun, Listeners, RunLog, RunStatus, SuspendedRun};
use crate::tool::ToolContext;

/// What [`Agent::resume`] takes: a [`SuspendedRun`], or the id of a stored run.
#[derive(Debug)]
pub struct Resumable {
    run_id: String,
    suspended: Option<SuspendedRun>,
}

impl From<SuspendedRun> for Resumable {
    fn from(run: SuspendedRun) -> Self {
        Self { run_id: run.run_id.clone(), suspended: Some(run) }
    }
}

macro_rules! from_text {
    ($($text:ty),*) => {$(
        impl From<$text> for Resumable {
            fn from(run_id: $text) -> Self {
                Self { run_id: run_id.into(), suspended: None }
            }
        }
    )*};
}
from_text!(&str, &String, String);

/// A run that has yet to begin. Await it for the answer, or call [`outcome`](Self::outcome) or
/// [`stream`](Self::stream).
#[must_use = "a run does nothing until it is awaited"]
pub struct Run {
    pub(super) agent: Agent,
    pub(super) source: Source,
    pub(crate) options: Options,
    /// The first setter that failed.
    pub(super) fault: Option<Error>,
}

pub(super) enum Source {
    Input(Input),
    Suspended(SuspendedRun),
    /// The run of this id in the agent's store.
    Stored,
}

#[derive(Default)]
pub(crate) struct Options {
    pub(super) run_id: Arc<str>,
    pub(super) context: Arc<Value>,
    pub(super) overrides: Overrides,
    pub(super) token: Option<CancellationToken>,
    pub(super) budget: Option<Budget>,
    pub(crate) format: Option<Arc<AnswerFormat>>,
    pub(super) listeners: Listeners,
    pub(super) streams: bool,
    pub(super) restarts: bool,
    /// The tool call of the outer run, if this is a sub-agent's.
    pub(super) caller: Option<ToolContext>,
    /// Ends the run before its own total would.
    pub(crate) deadline: Option<Deadline>,
    /// A budget that it shares with other runs.
    pub(crate) meter: Option<Meter>,
    /// If the run of this id has failed, give it another try.
    pub(crate) reopen: bool,
    /// What continues it after a restart, if recovery is to leave it alone.
    pub(crate) manager: Option<Manager>,
    pub(crate) release: Option<ReleaseSignals>,
    pub(crate) conversation: Option<String>,
    /// A driver in another crate keeps its log, so it can wait for a person though its agent has no store.
    pub(super) is_kept_elsewhere: bool,
}

impl Options {
    pub(super) fn reopens(&self, log: &RunLog) -> bool {
        self.reopen && (log.machine().status() == RunStatus::Failed || log.error().is_some())
    }

    /// A run keeps the context that it began with.
    pub(super) fn context_for(&self, log: &RunLog) -> Arc<Value> {
        Arc::clone(if log.records().is_empty() { &self.context } else { log.context() })
    }
}

impl Agent {
    /// Prepares a run, to give it an id, a context, a token or limits of its own.
    pub fn start(&self, input: impl Into<Input>) -> Run {
        let mut run = self.run_from(Source::Input(input.into()));
        run.options.run_id = uuid::Uuid::now_v7().to_string().into();
        run
    }

    /// Continues a [`SuspendedRun`], or the run of this id in the agent's store.
    ///
    /// A suspended or interrupted run goes on with the time that it had left; while a call lacks a decision, it stays
    /// suspended. A stored run that failed or was cancelled gets a fresh deadline, and the calls of its last step that
    /// definitely failed run again. With a store, what was decided on this very `SuspendedRun` is recorded there first, and the
    /// store's version of the run goes on.
    pub fn resume(&self, run: impl Into<Resumable>) -> Run {
        let Resumable { run_id, suspended } = run.into();
        let reopen = suspended.is_none();
        let mut run = self.run_from(suspended.map_or(Source::Stored, Source::Suspended));
        run.options.reopen = reopen;
        run.id(run_id)
    }

    /// Continues the run of this id in the agent's store, or gives its stored outcome.
    pub(crate) fn stored(&self, run_id: &str) -> Run {
        self.run_from(Source::Stored).id(run_id)
    }

    fn run_from(&self, source: Source) -> Run {
        Run { agent: self.clone(), source, options: Options::default(), fault: None }
    }
}

impl Run {
    /// Sets the run's id, which is part of each call's idempotency key. With a store, an id that is there already
    /// continues that run or gives its outcome. Default: a new UUID.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.options.run_id = id.into().into();
        self
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.options.run_id
    }

    /// Gives the run a context, such as its tenant. Tools and look-ups of private data read it; the model never does.
    /// It is stored with the run, so it must hold no secret.
    pub fn context(mut self, context: impl Serialize) -> Self {
        let unwritable =
            |error| Error::invalid_request(format!("the run's context cannot be written as JSON: {error}"));
        self.options.context =
            Arc::new(self.or_fault(serde_json::to_value(context).map_err(unwritable)).unwrap_or_default());
        self
    }

    /// Stops this run when `token` fires.
    pub fn cancellation_token(mut self, token: CancellationToken) -> Self {
        self.options.token = Some(token);
        self
    }

    /// Ends this run at `deadline`, if its own total has not by then.
    pub fn deadline(mut self, deadline: Deadline) -> Self {
        self.options.deadline = Some(deadline.earlier(self.options.deadline));
        self
    }

    /// Limits what this run may spend, in place of the agent's limit of the same kind.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.options.budget = self.or_fault(budget.validate().map(|()| budget));
        self
    }

    /// Makes this run answer with a `T`, which [`AgentRun::object_as`] gives.
    pub fn output<T: DeserializeOwned + JsonSchema>(mut self) -> Self {
        self.options.format = self.or_fault(AnswerFormat::of::<T>());
        self
    }

    /// Makes this run answer with JSON that fits `schema`.
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.options.format = self.or_fault(AnswerFormat::raw(schema));
        self
    }

    /// Hears of this run's events. It must not block.
    pub fn on_event(mut self, hook: impl Fn(&AgentEvent) + Send + Sync + 'static) -> Self {
        self.options.listeners.add(move |_, event| hook(event));
        self
    }

    /// Streams the model's replies, so that hooks hear their deltas. [`stream`](Self::stream) does this itself.
    pub fn with_deltas(mut self) -> Self {
        self.options.streams = true;
        self
    }

    /// Lets a streamed reply start over after it has given output. The caller must then handle
    /// [`AgentEvent::Restarted`].
    pub fn allow_restarts(mut self) -> Self {
        self.options.restarts = true;
        self
    }

    bound_setters!(Request, options.overrides);
    run_bound_setters!();

    fn or_fault<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.fault.get_or_insert(error)).ok()
    }
}

impl IntoFuture for Run {
    type Output = Result<AgentRun>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.outcome().await?.finished() })
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("agent", &self.agent).field("id", &self.options.run_id).finish_non_exhaustive()
    }
}
