//! The settings that the jobs of agents and of closures share.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::callbacks::{Callbacks, callback_setters};
use super::definition::{AgentJob, JobDefinition};
use super::engine::NewJob;
use super::handle::ScheduledJob;
use super::scheduler::Scheduler;
use super::task::Task;
use crate::agent::Agent;
use crate::error::{Error, Result};
use crate::job::{Cron, Jitter, Misfire, Overlap, RunRecord, Schedule, Trigger, check_name};
use crate::policy::Retry;
use crate::run::Input;

const DEFAULT_HISTORY_LIMIT: u32 = 1000;

/// Describes a job. `invoke` checks it and starts it.
#[must_use = "a job starts at `invoke`"]
pub struct JobBuilder<Target> {
    pub(super) spec: Spec,
    pub(super) target: Target,
}

/// The settings so far, which have yet to be checked.
pub(super) struct Spec {
    /// With `cron` set, its trigger is a placeholder until the zone is known.
    schedule: Schedule,
    cron: Option<String>,
    tz: Option<String>,
    name: Option<String>,
    retry: Retry,
    history_limit: u32,
    callbacks: Callbacks,
    pub(super) tokens: Vec<CancellationToken>,
}

/// Writes `cron`, `every`, `at` and `schedule` for a type that jobs can be made from.
macro_rules! job_starters {
    ($target:ty, $make:expr) => {
        /// A job that fires whenever a [cron expression](crate::schedule::Cron) matches.
        pub fn cron(&self, expression: impl Into<String>) -> JobBuilder<$target> {
            self.at(jiff::Timestamp::MAX).with_cron(expression.into())
        }

        /// A job that fires at a fixed interval, without drift. The first fire is one interval away, or at `start_at`.
        pub fn every(&self, interval: std::time::Duration) -> JobBuilder<$target> {
            self.schedule(Schedule::new(Trigger::Every(interval)))
        }

        /// A job that fires once. An instant in the past is a late fire, which by default runs at once.
        pub fn at(&self, instant: impl Into<jiff::Timestamp>) -> JobBuilder<$target> {
            self.schedule(Schedule::new(Trigger::At(instant.into())))
        }

        /// A job on a schedule that was built or read elsewhere.
        pub fn schedule(&self, schedule: Schedule) -> JobBuilder<$target> {
            JobBuilder::new(schedule, $make(self.clone()))
        }
    };
}
pub(super) use job_starters;

impl<Target> JobBuilder<Target> {
    pub(super) fn new(schedule: Schedule, target: Target) -> Self {
        let spec = Spec {
            schedule,
            cron: None,
            tz: None,
            name: None,
            retry: Retry::default(),
            history_limit: DEFAULT_HISTORY_LIMIT,
            callbacks: Callbacks::default(),
            tokens: Vec::new(),
        };
        Self { spec, target }
    }

    pub(super) fn with_cron(mut self, expression: String) -> Self {
        self.spec.cron = Some(expression);
        self
    }

    /// The name by which the store knows the job; a job in a file needs one. Registering a name again, after a restart
    /// or while it runs, continues that job with the new definition.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.spec.name = Some(name.into());
        self
    }

    /// The IANA zone of a cron expression. The default is UTC.
    pub fn tz(mut self, zone: impl Into<String>) -> Self {
        self.spec.tz = Some(zone.into());
        self
    }

    /// No fire is scheduled before this. An interval counts from it.
    pub fn start_at(mut self, instant: impl Into<Timestamp>) -> Self {
        self.spec.schedule.start_at = Some(instant.into());
        self
    }

    /// No fire is scheduled after this.
    pub fn end_at(mut self, instant: impl Into<Timestamp>) -> Self {
        self.spec.schedule.end_at = Some(instant.into());
        self
    }

    /// Ends the job after this many fires. Skipped and manual ones do not count.
    pub fn max_runs(mut self, runs: u64) -> Self {
        self.spec.schedule.max_runs = Some(runs);
        self
    }

    /// Delays each fire by a random time.
    pub fn jitter(mut self, jitter: Jitter) -> Self {
        self.spec.schedule.jitter = Some(jitter);
        self
    }

    /// What becomes of missed fires. The default is `Coalesce`.
    pub fn misfire(mut self, policy: Misfire) -> Self {
        self.spec.schedule.misfire = policy;
        self
    }

    /// How late a fire may be before it counts as missed. The default is 30 s.
    pub fn misfire_grace(mut self, grace: Duration) -> Self {
        self.spec.schedule.misfire_grace = grace;
        self
    }

    /// What becomes of a fire that is due while another is unfinished. The default is `Skip`.
    pub fn overlap(mut self, policy: Overlap) -> Self {
        self.spec.schedule.overlap = policy;
        self
    }

    /// How a failed fire is tried again, until the next fire at most. By default it is not.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.spec.retry = retry;
        self
    }

    /// How many finished records the history keeps: those that ended last. The default is 1,000.
    pub fn history_limit(mut self, records: u32) -> Self {
        self.spec.history_limit = records;
        self
    }

    /// Stops the job, and cancels its fires, when `token` fires.
    pub fn cancellation_token(mut self, token: CancellationToken) -> Self {
        self.spec.tokens.push(token);
        self
    }

    callback_setters!(Self);

    fn set_callback(mut self, set: impl FnOnce(&mut Callbacks)) -> Self {
        set(&mut self.spec.callbacks);
        self
    }
}

impl Spec {
    pub(super) async fn register(
        self,
        scheduler: &Scheduler,
        agent: Option<String>,
        task: Arc<dyn Task>,
    ) -> Result<ScheduledJob> {
        let Self { schedule, name, retry, history_limit, callbacks, tokens, .. } =
            self.checked(scheduler.store().is_shared())?;
        if tokens.iter().any(CancellationToken::is_cancelled) {
            return Err(Error::cancelled());
        }
        let job = NewJob { name, agent, schedule, retry, history_limit, callbacks, tokens, task };
        Ok(ScheduledJob::new(scheduler.engine.clone(), scheduler.engine.register(job).await?))
    }

    pub(super) fn define(self, agent: Agent, input: Input, context: serde_json::Value) -> Result<JobDefinition> {
        let Self { schedule, name, retry, history_limit, callbacks, .. } = self.checked(true)?;
        let name = name.unwrap_or_default();
        Ok(JobDefinition(AgentJob { name, agent, input, context, schedule, retry, history_limit, callbacks }))
    }

    /// Parses the cron expression, now that its zone is known, and refuses settings that could not work.
    fn checked(mut self, needs_name: bool) -> Result<Self> {
        let Self { schedule, cron, tz, .. } = &mut self;
        match (cron.as_deref(), &schedule.trigger, tz.as_deref()) {
            (Some(expression), _, tz) => schedule.trigger = Trigger::Cron(Cron::new(expression, tz.unwrap_or("UTC"))?),
            (None, Trigger::Cron(cron), Some(tz)) => {
                schedule.trigger = Trigger::Cron(Cron::new(cron.expression(), tz)?)
            }
            (None, _, Some(_)) => {
                return Err(Error::configuration("tz is for cron jobs: `every` and `at` have no zone"));
            }
            (None, _, None) => {}
        }
        schedule.validate()?;
        match &self.name {
            Some(name) => check_name(name)?,
            None if needs_name => {
                let message = "a job in a store needs a name, by which a restart finds it: call `.name(..)`";
                return Err(Error::configuration(message));
            }
            None => {}
        }
        if self.history_limit == 0 {
            return Err(Error::configuration("history_limit is at least 1"));
        }
        Ok(self)
    }
}

impl<Target> fmt::Debug for JobBuilder<Target> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobBuilder").field("name", &self.spec.name).finish_non_exhaustive()
    }
}
