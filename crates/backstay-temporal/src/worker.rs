//! The process that performs a fleet's runs and jobs.

use std::collections::HashMap;
use std::time::Duration;

use backstay::internal::job::AgentJob;
use backstay::schedule::JobDefinition;
use backstay::{Agent, CancellationToken, Result};
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, WorkerOptions};

use crate::fault::{configuration, temporal};
use crate::fleet::Fleet;
use crate::heartbeat::HEARTBEAT;
use crate::job::{JobActivities, JobWorkflow};
use crate::run::{RunActivities, RunWorkflow};

/// Performs the runs and jobs of a [`Fleet`]. Start one on each machine, all with the same agents and jobs.
#[derive(Debug)]
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    fleet: Fleet,
    agents: Vec<Agent>,
    jobs: Vec<AgentJob>,
    max_concurrency: usize,
    cached_runs: usize,
    grace: Duration,
}

impl Fleet {
    /// A worker with no agents or jobs yet.
    pub fn worker(&self) -> Worker {
        let (fleet, grace) = (self.clone(), Duration::from_secs(30));
        Worker { fleet, agents: Vec::new(), jobs: Vec::new(), max_concurrency: 200, cached_runs: 1000, grace }
    }
}

impl Worker {
    /// Adds an agent, which runs ask for by its name.
    pub fn agent(mut self, agent: Agent) -> Self {
        self.fleet.secrets.register(&agent);
        self.agents.push(agent);
        self
    }

    /// Adds a job, from [`JobBuilder::define`](backstay::schedule::JobBuilder::define), and its agent. A job of that
    /// name keeps its place, history and pause, and takes this schedule.
    pub fn job(mut self, job: JobDefinition) -> Self {
        let job = AgentJob::of(job);
        self.fleet.secrets.register(&job.agent);
        self.jobs.push(job);
        self
    }

    /// The most model calls and tools at once. Default: 200.
    pub fn max_concurrency(mut self, calls: usize) -> Self {
        self.max_concurrency = calls;
        self
    }

    /// How many runs' transcripts stay in memory between their steps. Default: 1,000.
    pub fn cached_runs(mut self, runs: usize) -> Self {
        self.cached_runs = runs;
        self
    }

    /// How long a shutdown lets the calls in flight finish. What is left then counts as lost. Default: 30 s.
    pub fn grace(mut self, time: Duration) -> Self {
        self.grace = time;
        self
    }

    /// Registers the jobs, and works until `shutdown` fires and the calls in flight have ended. It outlasts a server
    /// that is away for a while. Dropping the future is to the fleet what a crash is.
    pub async fn run(self, shutdown: CancellationToken) -> Result<()> {
        if self.max_concurrency == 0 {
            return Err(configuration("a worker's max_concurrency is at least 1"));
        }
        let mut agents: HashMap<_, _> =
            self.jobs.iter().map(|job| (job.agent.name().into(), job.agent.clone())).collect();
        agents.extend(by_name("agents", &self.agents, Agent::name)?);
        let jobs = by_name("jobs", &self.jobs, |job| &job.name)?;
        for job in &self.jobs {
            self.fleet.register(job).await?;
        }
        let dropped = CancellationToken::new();
        let (abort, _stop_on_drop) = (dropped.child_token(), dropped.clone().drop_guard());
        let runs = RunActivities::new(agents, self.fleet.objects.clone(), self.cached_runs, abort.clone());
        let jobs = JobActivities::new(jobs, self.fleet.clone(), abort.clone());
        // Workflows are not `Send`, so they get a thread. Activities are tasks of the caller's runtime.
        let runtime = tokio::runtime::Handle::current();
        let work = move || {
            runtime.block_on(async {
                tokio::select! {
                    biased;
                    () = dropped.cancelled() => Ok(()),
                    ended = Box::pin(self.poll(runs, jobs, shutdown, abort)) => ended,
                }
            })
        };
        tokio::task::spawn_blocking(work).await.map_err(temporal)?
    }

    async fn poll(
        self,
        runs: RunActivities,
        jobs: JobActivities,
        shutdown: CancellationToken,
        abort: CancellationToken,
    ) -> Result<()> {
        let slots = FixedSizeSlotSupplier::new;
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(slots(self.max_concurrency))
            .workflow_task_slot_supplier(slots(100))
            .local_activity_task_slot_supplier(slots(1))
            .nexus_task_slot_supplier(slots(1));
        let options = WorkerOptions::new(&self.fleet.queue)
            .tuner(tuner.build())
            .max_heartbeat_throttle_interval(HEARTBEAT)
            .sticky_queue_schedule_to_start_timeout(self.fleet.takeover.min(Duration::from_secs(5)))
            .register_activities(runs)
            .register_activities(jobs)
            .register_workflow::<RunWorkflow>()
            .and_then(|options| options.register_workflow::<JobWorkflow>())
            .map_err(temporal)?;
        let runtime = Runtime::from_current_tokio(Default::default()).map_err(temporal)?;
        let mut worker = temporalio_sdk::Worker::new(&runtime, self.fleet.client, options.build()).map_err(temporal)?;
        let stop_polling = worker.shutdown_handle();
        let wind_down = async {
            shutdown.cancelled().await;
            stop_polling();
            tokio::time::sleep(self.grace).await;
            abort.cancel();
            // What is left is to tell the server, which may be away.
            tokio::time::sleep(Duration::from_secs(5)).await;
        };
        tokio::select! {
            ended = worker.run() => ended.map_err(temporal),
            () = wind_down => Ok(()),
        }
    }
}

fn by_name<T: Clone>(kind: &str, items: &[T], name: impl Fn(&T) -> &str) -> Result<HashMap<String, T>> {
    let mut named = HashMap::new();
    match items.iter().find(|&item| named.insert(name(item).to_owned(), item.clone()).is_some()) {
        Some(second) => Err(configuration(format!("the worker has two {kind} named `{}`", name(second)))),
        None => Ok(named),
    }
}
