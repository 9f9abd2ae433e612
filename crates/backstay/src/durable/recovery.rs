//! Recovery: continuing the runs that have more to do and no process to do it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::amend;
use crate::agent::Agent;
use crate::error::{Error, Result};
use crate::store::{POLL, Reads, RunRow, Store, StoredStatus, Topic, lock};

/// How long a run that could not be continued is left alone.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// After a crash of a busy process, its runs are taken up this many at a time.
const MOST_AT_ONCE: usize = 256;

const MOST_EXPIRIES_A_SWEEP: u32 = 100;

/// A process that has a run's agent takes the run up within a poll. After this long, there seems to be none.
const AGENT_MISSING_AFTER: Duration = POLL.saturating_mul(4);

impl Store {
    /// Continues these agents' unfinished runs in the background, from now until [`shutdown`](Self::shutdown): those
    /// that a process released or died with, and those whose calls have all been decided. It also fails the runs that
    /// have waited too long for a person. Calling it again replaces the agents.
    ///
    /// Gives the ids of the runs that were free at once. A frozen process's follow when its lease ends. Their outcomes go
    /// to the store and to each agent's hooks. A free run of some other agent that no process takes up is logged, and
    /// marked as [`agent_missing`](crate::store::RunSummary::agent_missing).
    pub async fn recover(&self, agents: impl IntoIterator<Item = Agent>) -> Result<Vec<String>> {
        let mut recovery = Recovery {
            store: self.clone(),
            agents: self.own_agents(agents)?,
            slots: Arc::new(Semaphore::new(MOST_AT_ONCE)),
            taken_up: Arc::default(),
            without_agent: HashMap::new(),
        };
        let stop = self.active().draining.child_token();
        *lock(&self.active().recovery) = Some(stop.clone().drop_guard());
        let mut changes = self.subscribe(Topic::Recoverable);
        let first = recovery.sweep().await?;
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            let mut was_failing = false;
            loop {
                changes.changed().await;
                let failure = recovery.sweep().await.err();
                if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
                    tracing::warn!(%error, "no runs are recovered until the store works again");
                }
                was_failing = failure.is_some();
            }
        }));
        Ok(first)
    }

    /// These agents by name, each of which must have this store and a name of its own.
    pub(crate) fn own_agents(&self, agents: impl IntoIterator<Item = Agent>) -> Result<HashMap<String, Agent>> {
        let mut by_name = HashMap::new();
        for agent in agents {
            let name = agent.name().to_owned();
            if !agent.store().is_some_and(|store| store.is(self)) {
                return Err(Error::configuration(format!("the agent `{name}` was not built with this store")));
            }
            if by_name.insert(name.clone(), agent).is_some() {
                return Err(Error::configuration(format!("two agents are named `{name}`")));
            }
        }
        Ok(by_name)
    }
}

struct Recovery {
    store: Store,
    agents: HashMap<String, Agent>,
    slots: Arc<Semaphore>,
    /// The ids of the runs that have a task here: to claim them, to drive them, or to pause after a failure.
    taken_up: Arc<Mutex<HashSet<String>>>,
    /// The free runs whose agent this process lacks. Each has the time when it is due to be reported, until it has been.
    without_agent: HashMap<String, Option<Instant>>,
}

/// The runs that a sweep has to do something about.
#[derive(Default)]
struct Findings {
    /// They have waited too long for a person.
    overdue: Vec<RunRow>,
    /// Their process died between claiming the id and committing the input, so there is nothing to continue.
    empty: Vec<RunRow>,
    free: Vec<RunRow>,
}

impl Findings {
    fn read(db: &dyn Reads, now: jiff::Timestamp) -> Result<Self> {
        let mut findings = Self { overdue: db.overdue_runs(now, MOST_EXPIRIES_A_SWEEP)?, ..Self::default() };
        let living = db.living_owners()?;
        for run in db.unmanaged_running_runs()? {
            match run.owner {
                Some(owner) if living.contains(&owner) => {}
                // A release deletes a run that has no records, so only one with a dead owner can be empty.
                Some(_) if !db.has_records(run.key)? => findings.empty.push(run),
                _ => findings.free.push(run),
            }
        }
        Ok(findings)
    }
}

impl Recovery {
    /// Gives the ids of the runs that it has taken up.
    async fn sweep(&mut self) -> Result<Vec<String>> {
        let now = self.store.clock().now();
        let Findings { overdue, empty, free } = self.store.read(move |db| Findings::read(db, now)).await?;
        for run in empty {
            self.delete_if_still_empty(run).await?;
        }
        for run in overdue {
            self.expire(run.id).await?;
        }
        let (ours, others): (Vec<_>, Vec<_>) = free.into_iter().partition(|run| self.agents.contains_key(&run.agent));
        let taken_up = ours.into_iter().filter_map(|run| self.take_up(run)).collect();
        self.report_missing_agents(others).await?;
        Ok(taken_up)
    }

    async fn delete_if_still_empty(&self, seen: RunRow) -> Result<()> {
        self.store
            .write(move |tx| match tx.lock_run(&seen.id)? {
                Some(run) if run.owner == seen.owner && !tx.has_records(run.key)? => tx.delete_run(run.key),
                _ => Ok(()),
            })
            .await
    }

    async fn expire(&self, run_id: String) -> Result<()> {
        let id = run_id.clone();
        let has_expired =
            self.store.write(move |tx| tx.lock_run(&id)?.map_or(Ok(false), |run| amend::expire(tx, &run)));
        if has_expired.await?
            && let Some(run) = self.store.run(&run_id).await?
            && let Some(Err(error)) = run.outcome()
        {
            log_failure(&run_id, &error);
            if let Some(agent) = self.agents.get(&run.summary.agent) {
                agent.announce_failure(&run_id, error);
            }
        }
        Ok(())
    }

    /// Continues the run in a task of its own, and gives its id if it does.
    fn take_up(&self, run: RunRow) -> Option<String> {
        let agent = self.agents.get(&run.agent)?;
        // An agent whose token has fired would only cancel what it took up.
        if agent.0.token.as_ref().is_some_and(|token| token.is_cancelled()) || self.store.active().has_run(&run.id) {
            return None;
        }
        let slot = Arc::clone(&self.slots).try_acquire_owned().ok()?;
        if !lock(&self.taken_up).insert(run.id.clone()) {
            return None;
        }
        let continuing = agent.stored(&run.id).outcome();
        let taken_up = Arc::clone(&self.taken_up);
        let draining = self.store.active().draining.clone();
        let run_id = run.id.clone();
        tokio::spawn(async move {
            let outcome = continuing.await;
            drop(slot);
            match outcome {
                Err(error) if error.partial_run().is_some() => log_failure(&run_id, &error),
                Err(error) if !draining.is_cancelled() => {
                    tracing::warn!(run_id, %error, "could not continue a run");
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                }
                _ => {}
            }
            lock(&taken_up).remove(&run_id);
        });
        Some(run.id)
    }

    /// Logs and marks, once each, the runs that have stayed free for a while and whose agent this process lacks.
    async fn report_missing_agents(&mut self, runs: Vec<RunRow>) -> Result<()> {
        let now = Instant::now();
        let mut seen_before = std::mem::take(&mut self.without_agent);
        let mut to_mark = Vec::new();
        for run in runs {
            let mut report_at = seen_before.remove(&run.id).unwrap_or(Some(now + AGENT_MISSING_AFTER));
            if report_at.take_if(|at| *at <= now).is_some() {
                tracing::warn!(
                    run_id = run.id,
                    agent = run.agent,
                    "a run cannot go on, as no process has its agent; bring that agent back, or cancel the run"
                );
            }
            self.without_agent.insert(run.id.clone(), report_at);
            if report_at.is_none() && !run.agent_missing {
                to_mark.push(run);
            }
        }
        if to_mark.is_empty() {
            return Ok(());
        }
        self.store
            .write(move |tx| {
                to_mark.iter().try_for_each(|seen| match tx.lock_run(&seen.id)? {
                    Some(run) if run.owner == seen.owner && run.status == StoredStatus::Running => {
                        tx.save_run(&RunRow { agent_missing: true, ..run })
                    }
                    _ => Ok(()),
                })
            })
            .await
    }
}

/// The agent's hooks hear of the failure too. The event has a name, so that a log that listens to those hooks can leave
/// this line out.
fn log_failure(run_id: &str, error: &Error) {
    tracing::warn!(name: "recovered_run_failed", run_id, %error, "a recovered run did not succeed");
}
