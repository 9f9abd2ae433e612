//! Prometheus metrics, counted from the events of clients, agents and the scheduler.
//!
//! There is one set for the process, so it outlives a reload. Nothing is counted until [`start`] is called.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

use backstay::model::{Origin, ResultStatus};
use backstay::policy::BreakerState;
use backstay::schedule::{JobEvent, RunRecord};
use backstay::store::StoredStatus;
use backstay::{AgentEvent, CallEvent, Error, Store, Usage};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use super::labels::Names;

static METRICS: OnceLock<Metrics> = OnceLock::new();

const SECONDS: [f64; 14] = [0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 600.0, 3600.0];

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Times = Family<Labels, Histogram, fn() -> Histogram>;

pub struct Metrics {
    registry: Registry,
    calls: Counters,
    call_errors: Counters,
    call_times: Times,
    retries: Counters,
    failovers: Counters,
    timeouts: Counters,
    tokens: Counters,
    cost: Family<Labels, Counter<f64, AtomicU64>>,
    breakers: Family<Labels, Gauge>,
    runs: Counters,
    run_errors: Counters,
    tool_calls: Counters,
    fires: Counters,
    lateness: Times,
    missed_events: Counter,
    stored_runs: Family<Labels, Gauge>,
    store_up: Gauge,
    providers: Names,
    models: Names,
    agents: Names,
    tools: Names,
    jobs: Names,
}

/// Begins counting.
pub fn start() -> &'static Metrics {
    METRICS.get_or_init(Metrics::new)
}

/// The metrics, if they are being counted.
pub fn active() -> Option<&'static Metrics> {
    METRICS.get()
}

impl Metrics {
    fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("backstay");
        let times = || Times::new_with_constructor(|| Histogram::new(SECONDS));
        let mut counters = |name, help| add(&mut registry, name, help, Counters::default());
        Self {
            calls: counters("calls", "Model calls that have ended, by who was asked last"),
            call_errors: counters("call_errors", "Model calls that failed, after any retries and fallbacks"),
            retries: counters("retries", "Attempts that failed and were followed by another"),
            failovers: counters("failovers", "Calls that left this model for a fallback"),
            timeouts: counters("timeouts", "Attempts, tools and runs that a bound ended"),
            tokens: counters("tokens", "Tokens used; input includes cached, and output includes reasoning"),
            runs: counters("runs", "Runs that ended or began to wait"),
            run_errors: counters("run_errors", "Runs that failed or were stopped"),
            tool_calls: counters("tool_calls", "Tool calls that have their result"),
            fires: counters("job_fires", "What has become of jobs' fires"),
            cost: add(&mut registry, "cost_usd", "US dollars spent, where the price is known", Family::default()),
            call_times: add(&mut registry, "call_duration_seconds", "Model calls' times, waits included", times()),
            lateness: add(&mut registry, "job_lateness_seconds", "How long after it was due a fire began", times()),
            breakers: add(&mut registry, "breaker_state", "0 closed, 1 half open, 2 open", Family::default()),
            stored_runs: add(&mut registry, "unfinished_runs", "Stored runs that run or wait", Family::default()),
            store_up: add(&mut registry, "store_up", "Whether this scrape could read the store", Gauge::default()),
            missed_events: add(
                &mut registry,
                "job_events_missed",
                "Job events that went uncounted",
                Counter::default(),
            ),
            registry,
            providers: Names::default(),
            models: Names::default(),
            agents: Names::default(),
            tools: Names::default(),
            jobs: Names::default(),
        }
    }

    /// In Prometheus's text format. A store that cannot be read is no reason to withhold the rest.
    pub async fn render(&self, store: Store) -> String {
        let mut is_up = true;
        for status in [StoredStatus::Running, StoredStatus::Waiting] {
            let labels = vec![("status", status.name().to_owned())];
            if let Ok(count) = store.count_runs(status).await {
                self.stored_runs.get_or_create(&labels).set(count.cast_signed());
            } else {
                self.stored_runs.remove(&labels);
                is_up = false;
            }
        }
        self.store_up.set(is_up.into());
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_text::encode(&mut text, &self.registry);
        text
    }

    pub fn call_event(&self, event: &CallEvent) {
        match event {
            CallEvent::Retry { origin, error, .. } => self.failure(&self.retries, self.of(origin), "attempt", error),
            CallEvent::Failover { from, error, .. } => self.failure(&self.failovers, self.of(from), "attempt", error),
            CallEvent::Breaker { origin, state, .. } => {
                self.breakers.get_or_create(&self.of(origin)).set(match state {
                    BreakerState::Closed => 0,
                    BreakerState::HalfOpen => 1,
                    BreakerState::Open => 2,
                });
            }
            CallEvent::Finished { origin, usage, duration, error, .. } => {
                let model = self.of(origin);
                self.calls.get_or_create(&model).inc();
                self.call_times.get_or_create(&model).observe(duration.as_secs_f64());
                self.spend(&model, usage);
                match error {
                    Some(error) => self.failure(&self.call_errors, model, "attempt", error),
                    // A reload brings a new breaker, which sends no event to say that it is closed.
                    None => _ = self.breakers.get_or_create(&model).set(0),
                }
            }
            _ => {}
        }
    }

    pub fn agent_event(&self, agent: &str, event: &AgentEvent) {
        let agent = || vec![("agent", self.agents.admit(agent))];
        let ended = |status| _ = self.runs.get_or_create(&with(agent(), "status", status)).inc();
        match event {
            // Only a tool that exists starts, so a name that a model made up is never admitted.
            AgentEvent::ToolStarted { call, .. } => drop(self.tools.admit(&call.name)),
            AgentEvent::ToolFinished { result, error, .. } => {
                let status = match result.status {
                    ResultStatus::Ok => "succeeded",
                    ResultStatus::Failed => "failed",
                    _ => "unknown",
                };
                let tool = vec![("tool", self.tools.known(&result.name))];
                self.tool_calls.get_or_create(&with(tool, "status", status)).inc();
                error.iter().for_each(|error| self.timeout("tool", error));
            }
            AgentEvent::Done { .. } => ended("succeeded"),
            AgentEvent::Suspended { .. } => ended("waiting"),
            AgentEvent::Failed { error } => {
                ended(if error.code == backstay::ErrorCode::Cancelled { "cancelled" } else { "failed" });
                self.failure(&self.run_errors, agent(), "run", error);
            }
            _ => {}
        }
    }

    pub fn job_event(&self, event: &JobEvent) {
        let (record, what) = match event {
            JobEvent::Fired(record) => (record, "fired"),
            JobEvent::Retrying(record) => (record, "retried"),
            JobEvent::Waiting(record) => (record, "waiting"),
            JobEvent::Succeeded(record) => (record, "succeeded"),
            JobEvent::Failed(record) => (record, "failed"),
            JobEvent::Cancelled(record) => (record, "cancelled"),
            JobEvent::Skipped(record) => (record, "skipped"),
            JobEvent::Lagged { missed } => {
                self.missed_events.inc_by(*missed);
                return;
            }
            _ => return,
        };
        // Prometheus keeps the label `job` for the scrape's own.
        let job = vec![("job_name", self.jobs.admit(&record.job))];
        if let (JobEvent::Fired(_), Some(seconds)) = (event, lateness(record)) {
            self.lateness.get_or_create(&job).observe(seconds);
        }
        self.fires.get_or_create(&with(job, "event", what)).inc_by(record.skipped.map_or(1, |skipped| skipped.count));
    }

    fn of(&self, origin: &Origin) -> Labels {
        vec![("provider", self.providers.admit(&origin.provider)), ("model", self.models.admit(&origin.model))]
    }

    fn spend(&self, model: &Labels, usage: &Usage) {
        let kinds = [
            ("input", usage.input_tokens),
            ("output", usage.output_tokens),
            ("cached", usage.cached_tokens),
            ("reasoning", usage.reasoning_tokens),
        ];
        for (kind, count) in kinds.into_iter().filter_map(|(kind, count)| Some((kind, count?))) {
            self.tokens.get_or_create(&with(model.clone(), "kind", kind)).inc_by(count);
        }
        if let Some(usd) = usage.cost_usd.filter(|usd| usd.is_finite() && *usd >= 0.0) {
            self.cost.get_or_create(model).inc_by(usd);
        }
    }

    fn failure(&self, counters: &Counters, labels: Labels, scope: &str, error: &Error) {
        counters.get_or_create(&with(labels, "code", error.code)).inc();
        self.timeout(scope, error);
    }

    fn timeout(&self, scope: &str, error: &Error) {
        if let Some(bound) = error.context.bound.filter(|_| error.code == backstay::ErrorCode::Timeout) {
            self.timeouts.get_or_create(&vec![("bound", bound.name.to_string()), ("scope", scope.to_owned())]).inc();
        }
    }
}

fn with(mut labels: Labels, name: &'static str, value: impl ToString) -> Labels {
    labels.push((name, value.to_string()));
    labels
}

/// Jitter is a delay that was asked for.
fn lateness(record: &RunRecord) -> Option<f64> {
    let delay = record.fired_at?.duration_since(record.scheduled_at).as_secs_f64();
    Some((delay - record.jitter_offset.as_secs_f64()).max(0.0))
}
