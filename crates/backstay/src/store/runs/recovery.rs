//! Deploys: handing runs over at the end of one process, and taking them up in the next.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::rows::Head;
use crate::agent::Agent;
use crate::error::{Error, Result};
use crate::store::{Micros, Owner, Sql, Store, lock};

const SWEEP_EVERY: Duration = Duration::from_millis(500);
const REST_AFTER_FAULT: Duration = Duration::from_secs(5);

/// After a crash of a busy process, its runs are taken up this many at a time.
const MOST_AT_ONCE: usize = 256;

impl Store {
    /// Continues these agents' unfinished runs in the background, from now until [`shutdown`](Self::shutdown): those
    /// that a process released or died with, and those whose calls have all been decided. It also fails the runs that
    /// have waited too long for a person. Calling it again replaces the agents.
    ///
    /// Gives the ids of the runs that were free at once. A frozen process's follow when its lease ends. Their outcomes go
    /// to the store and to each agent's hooks.
    pub async fn recover(&self, agents: impl IntoIterator<Item = Agent>) -> Result<Vec<String>> {
        let by_name = self.own_agents(agents)?;
        let sweeper = Sweeper {
            store: self.clone(),
            agents: by_name,
            slots: Arc::new(Semaphore::new(MOST_AT_ONCE)),
            resting: Arc::default(),
        };
        let stop: CancellationToken = self.active().draining.child_token();
        *lock(&self.active().recovery) = Some(stop.clone().drop_guard());
        let first = sweeper.sweep().await?;
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            loop {
                tokio::time::sleep(SWEEP_EVERY).await;
                if let Err(error) = sweeper.sweep().await {
                    tracing::warn!(%error, "could not look for runs to recover");
                }
            }
        }));
        Ok(first)
    }

    /// Hands this process's runs over to the next. Model calls, tools and fires in flight get `grace` to finish and be
    /// committed, nothing new starts, and each run is released. Their callers get `Cancelled`, but the runs stay
    /// unfinished in the store. A tool that is still running after `grace` is stopped, with an unknown outcome.
    pub async fn shutdown(&self, grace: Duration) -> Result<()> {
        let active = self.active();
        active.draining.cancel();
        if tokio::time::timeout(grace, active.emptied()).await.is_err() {
            active.halted.cancel();
            active.emptied().await;
        }
        // The releases are ahead of this in the queue.
        self.write(|_| Ok(())).await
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

    /// Whether [`shutdown`](Self::shutdown) has been called.
    pub fn is_shutting_down(&self) -> bool {
        self.active().draining.is_cancelled()
    }
}

struct Sweeper {
    store: Store,
    agents: HashMap<String, Agent>,
    slots: Arc<Semaphore>,
    /// The runs that could not be taken up just now.
    resting: Arc<Mutex<HashSet<String>>>,
}

impl Sweeper {
    async fn sweep(&self) -> Result<Vec<String>> {
        let (now, roster) = (self.store.clock().now(), self.store.roster());
        let found = self.store.read(move |db| {
            let overdue: Vec<String> =
                db.all("SELECT id FROM runs WHERE expires_at <= ? LIMIT 100", [Micros(now)], |row| Ok(row.get(0)?))?;
            let unfinished = "SELECT id, agent, owner, EXISTS (SELECT 1 FROM run_records WHERE run = key) \
                              FROM runs WHERE status = 'running' AND NOT managed";
            let (mut free, mut unbegun, living) = (Vec::new(), Vec::new(), roster.living(db)?);
            for (id, agent, owner, has_begun) in
                db.all(unfinished, [], |row| Ok(<(String, String, Option<Owner>, bool)>::try_from(row)?))?
            {
                match owner.is_some_and(|owner| living.contains(&owner)) {
                    true => {}
                    false if has_begun => free.push((id, agent)),
                    false => unbegun.push((id, owner)),
                }
            }
            Ok((overdue, free, unbegun))
        });
        let (overdue, free, unbegun) = found.await?;
        // Its process died between claiming the id and committing the input, so there is nothing to continue.
        for (id, owner) in unbegun {
            let forget = "DELETE FROM runs WHERE id = ? AND owner IS ? \
                          AND NOT EXISTS (SELECT 1 FROM run_records WHERE run = key)";
            self.store.write(move |tx| tx.run(forget, (id, owner))).await?;
        }
        for id in overdue {
            self.expire(id).await?;
        }
        Ok(free.into_iter().filter_map(|(id, agent)| self.take_up(&agent, id)).collect())
    }

    async fn expire(&self, run_id: String) -> Result<()> {
        let id = run_id.clone();
        let expired =
            self.store.write(move |tx| Head::find(tx, &id)?.map_or(Ok(false), |head| head.expire(tx))).await?;
        if expired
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

    fn take_up(&self, agent: &str, run_id: String) -> Option<String> {
        // An agent whose token has fired would only cancel what it took up.
        let agent = self.agents.get(agent).filter(|agent| !agent.0.token.as_ref().is_some_and(|t| t.is_cancelled()))?;
        if self.store.active().has(&run_id) || lock(&self.resting).contains(&run_id) {
            return None;
        }
        let (slot, run, id) =
            (Arc::clone(&self.slots).try_acquire_owned().ok()?, agent.stored(&run_id), run_id.clone());
        let (resting, draining) = (Arc::clone(&self.resting), self.store.active().draining.clone());
        tokio::spawn(async move {
            match run.outcome().await {
                Err(error) if error.partial_run().is_some() => log_failure(&id, &error),
                Err(_) if draining.is_cancelled() => {}
                Err(error) => {
                    tracing::warn!(run_id = id, %error, "could not continue a run");
                    drop(slot);
                    lock(&resting).insert(id.clone());
                    tokio::time::sleep(REST_AFTER_FAULT).await;
                    lock(&resting).remove(&id);
                }
                Ok(_) => {}
            }
        });
        Some(run_id)
    }
}

/// The agent's hooks hear of it too. The event's name lets a log that has it from them leave this out.
fn log_failure(run_id: &str, error: &Error) {
    tracing::warn!(name: "recovered_run_failed", run_id, %error, "a recovered run did not succeed");
}
