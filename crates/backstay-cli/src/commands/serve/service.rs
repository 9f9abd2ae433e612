//! The jobs and agents that are in force: putting a manifest in force, and handing the work over at the end.

use std::cell::RefCell;
use std::time::Duration;

use backstay::schedule::{JobEvent, Scheduler, Stop};
use backstay::tool::mcp::McpServer;
use backstay::{Agent, CancellationToken, Result, Store};
use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::hooks::Hooks;
use super::log::Log;
use super::narration;
use super::release::Release;
use crate::flags::ManifestFlags;
use crate::manifest::Manifest;
use crate::telemetry::metrics;

/// How long the last fire of a removed job may go on. An agent's own bounds end it far sooner, unless it waits.
const LAST_FIRE: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Service {
    store: Store,
    scheduler: Scheduler,
    agents: watch::Sender<Vec<Agent>>,
    hooks: Hooks,
    log: Log,
    /// Ends the tasks, which log fires and look after each release's MCP servers.
    ended: CancellationToken,
    tasks: RefCell<JoinSet<()>>,
}

impl Service {
    pub fn new(store: Store, log: Log) -> Self {
        let (scheduler, ended, mut tasks) = (Scheduler::new(store.clone()), CancellationToken::new(), JoinSet::new());
        let (mut events, narrator, end) = (scheduler.events(), log.clone(), ended.clone());
        let hear = move |event: &JobEvent| {
            metrics::active().iter().for_each(|metrics| metrics.job_event(event));
            narration::job_event(event, &narrator);
        };
        tasks.spawn(async move {
            while let Some(Some(event)) = end.run_until_cancelled(events.next()).await {
                hear(&event);
            }
            while let Some(Some(event)) = tokio::task::unconstrained(events.next()).now_or_never() {
                hear(&event);
            }
        });
        let (agents, hooks) = (watch::Sender::default(), Hooks::new(log.clone()));
        Self { store, scheduler, agents, hooks, log, ended, tasks: RefCell::new(tasks) }
    }

    /// Gives the agents as they are whenever it is called.
    pub fn agents(&self) -> impl Fn() -> Vec<Agent> + Send + Sync + use<> {
        let agents = self.agents.subscribe();
        move || agents.borrow().clone()
    }

    pub async fn deploy(&self, manifest: &Manifest) -> Result<()> {
        self.adopt(self.build(manifest).await?, manifest).await
    }

    /// Reads the manifest again. Work in flight goes on with the agents that it began with.
    pub async fn reload(&self, flags: &ManifestFlags) {
        let built = async {
            let manifest = flags.load()?;
            Result::<_>::Ok((self.build(&manifest).await?, manifest))
        };
        let path = flags.path().display();
        match built.await {
            Err(error) => {
                self.log.error("reload_failed", format!("the old manifest stays in force: {}", error.message))
            }
            Ok((release, manifest)) => match self.adopt(release, &manifest).await {
                Ok(()) => self.log.info("reloaded", format!("reloaded {path}")),
                Err(error) => {
                    self.log
                        .error("reload_failed", format!("{path} is in force only in part; send SIGHUP again: {error}"));
                }
            },
        }
    }

    /// Starts nothing new, and releases the runs and fires once what they have in flight is committed. `hurry` ends
    /// the grace early.
    pub async fn drain(&self, grace: Duration, hurry: impl Future<Output = ()>) -> Result<()> {
        let stop = async |grace| tokio::join!(self.scheduler.shutdown(grace), self.store.shutdown(grace)).1;
        let began = tokio::time::Instant::now();
        let (released, hurried) = tokio::select! {
            released = stop(grace) => (released, false),
            () = hurry => (stop(Duration::ZERO).await, true),
        };
        if hurried || (!grace.is_zero() && began.elapsed() >= grace) {
            self.log.warn("cut_short", "the grace is over; any tool that was still running has an unknown outcome");
        }
        self.hooks.stop().await;
        self.ended.cancel();
        self.tasks.take().join_all().await;
        released
    }

    async fn build(&self, manifest: &Manifest) -> Result<Release> {
        let mut release = Release::build(manifest, Some(&self.store), &self.hooks, &self.log).await?;
        let (servers, unused, ended) =
            (std::mem::take(&mut release.servers), release.unused.clone(), self.ended.clone());
        let mut tasks = self.tasks.borrow_mut();
        while tasks.try_join_next().is_some() {}
        tasks.spawn(async move {
            ended.run_until_cancelled(unused.cancelled()).await;
            join_all(servers.iter().map(McpServer::close)).await;
        });
        manifest.missing_programs().iter().for_each(|problem| self.log.warn("manifest", problem));
        Ok(release)
    }

    async fn adopt(&self, release: Release, manifest: &Manifest) -> Result<()> {
        for job in self.scheduler.jobs().into_iter().filter(|job| !manifest.jobs.contains_key(job.name())) {
            self.log.info("removed", format!("the job {} has left the manifest, and fires no more", job.name()));
            // The first poll takes it off the scheduler, and the rest needs no waiting for.
            job.stop(Stop::Drain(LAST_FIRE)).now_or_never();
        }
        self.agents.send_replace(release.agents.clone());
        // Together, so that they share commits.
        let registered =
            join_all(release.jobs.into_iter().map(|(job, prompt)| job.scheduler(&self.scheduler).invoke(prompt)));
        let registered = registered.await.into_iter().try_for_each(|job| job.map(drop));
        self.store.recover(release.agents).await.and(registered)
    }
}
