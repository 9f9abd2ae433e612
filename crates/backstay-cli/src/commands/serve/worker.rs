//! `backstay serve --temporal`: one of a fleet's workers.

use std::time::Duration;

use backstay::{CancellationToken, Error, ErrorCode, Result};
use backstay_temporal::{Fleet, Worker};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use serde_json::json;

use super::hooks::Hooks;
use super::log::Log;
use super::release::Release;
use super::signals::Signals;
use super::{Args, unless_stopped};
use crate::console::{Console, text};
use crate::failure::{CommandResult, Failure, configuration};

pub async fn serve(args: Args, log: &Log, console: &Console) -> CommandResult {
    if args.listen.is_some() || args.token_file.is_some() || !args.allowed_hosts.is_empty() {
        return Err(configuration("a Temporal worker serves no HTTP: the API and the dashboard read a store").into());
    }
    let (mut signals, hooks) = (Signals::watch()?, Hooks::new(log.clone()));
    let mut shift = CancellationToken::new();
    let mut workers = FuturesUnordered::new();
    workers.push(unless_stopped(&mut signals.stop, start(&args, &hooks, log, shift.clone())).await?);
    if console.wants_json() {
        console.json(&json!({ "pid": std::process::id() }))?;
    }
    let mut served = Ok(());
    while served.is_ok() {
        tokio::select! {
            () = signals.stop.next() => break,
            Some(ended) = workers.next() => served = ended.unwrap_or_else(|error| Err(configuration(error.to_string()))),
            () = signals.reload.next() => {
                // The new worker takes the next steps, while the old one finishes its calls.
                let next = CancellationToken::new();
                match start(&args, &hooks, log, next.clone()).await {
                    Ok(worker) => {
                        workers.push(worker);
                        std::mem::replace(&mut shift, next).cancel();
                    }
                    Err(error) => log.error("reload_failed", format!("the manifest was not reloaded: {error}")),
                }
            }
        }
    }
    log.info("stopping", format!("stopping: work in flight has {} to finish", text::span(args.grace)));
    shift.cancel();
    tokio::select! {
        _ = workers.count() => {}
        () = signals.stop.next() => served = served.and(Err(Error::new(ErrorCode::Cancelled, "work in flight was cut off"))),
    }
    hooks.stop().await;
    // Standard output has had its one object.
    served.map(|()| log.info("stopped", "stopped")).map_err(|error| {
        log.error("stopped", format!("stopped: {error}"));
        Failure::Reported(error.code)
    })
}

/// Starts a worker on the manifest as it is now. It has a connection of its own, as one takes a queue only once.
async fn start(
    args: &Args,
    hooks: &Hooks,
    log: &Log,
    shutdown: CancellationToken,
) -> Result<tokio::task::JoinHandle<Result<()>>> {
    let manifest = args.store.manifest.load()?;
    let fleet = args.store.fleet().await?.ok_or_else(|| configuration("a worker needs --temporal"))?;
    let mut release = Release::build(&manifest, None, hooks, log).await?;
    let worker = worker(&fleet, &mut release, args.grace);
    let (agents, jobs) =
        (text::count(manifest.agents.len() as u64, "agent"), text::count(manifest.jobs.len() as u64, "job"));
    log.info("working", format!("working for Temporal with {agents} and {jobs}"));
    Ok(tokio::spawn(async move {
        let ended = async { worker?.run(shutdown).await }.await;
        join_all(release.servers.iter().map(|server| server.close())).await;
        ended
    }))
}

fn worker(fleet: &Fleet, release: &mut Release, grace: Duration) -> Result<Worker> {
    let worker = release.agents.drain(..).fold(fleet.worker().grace(grace), Worker::agent);
    release.jobs.drain(..).try_fold(worker, |worker, (job, prompt)| Ok(worker.job(job.define(prompt)?)))
}
