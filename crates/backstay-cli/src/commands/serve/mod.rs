//! `backstay serve`: runs the manifest's jobs, continues unfinished runs, and answers HTTP, until told to stop.

mod hooks;
mod log;
mod narration;
mod release;
mod service;
mod signals;
#[cfg(feature = "temporal")]
mod worker;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use backstay::{CancellationToken, Error, ErrorCode, Result};
use futures_util::FutureExt;
use serde_json::json;
use tokio::net::TcpListener;

use crate::console::{Console, text};
use crate::failure::{CommandResult, Failure, configuration};
use crate::http::{DEFAULT_ADDRESS, Server};
use crate::storage::{Presence, StoreFlags};
use crate::telemetry::{metrics, traces};
use log::Log;
use service::Service;
use signals::Signals;

/// How long requests in flight get, once the work has been released.
const LAST_REQUESTS: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where the API and the dashboard listen [default: 127.0.0.1:7411, or a free port if that is taken]
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: Option<String>,
    /// A host name by which it is reached, besides localhost and its addresses; may be repeated
    #[arg(long = "allow-host", value_name = "NAME")]
    allowed_hosts: Vec<String>,
    /// The file with the API's token, made if it is absent; give every replica the same token [default: beside the store's
    /// file, or .backstay/token beside the manifest]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// How long model calls and tools in flight get to finish after SIGTERM or Ctrl-C
    #[arg(long, value_name = "TIME", default_value = "25s", value_parser = backstay::policy::parse_duration)]
    grace: Duration,
    #[command(flatten)]
    store: StoreFlags,
}

pub async fn run(args: Args, console: &Console) -> CommandResult {
    let log = Log::start(console)?;
    let outcome = serve(args, &log, console).await;
    // Before the log ends, which is where a failure to send them is told.
    traces::flush();
    log.flush().await;
    outcome
}

async fn serve(args: Args, log: &Log, console: &Console) -> CommandResult {
    #[cfg(feature = "temporal")]
    if args.store.temporal.temporal.is_some() {
        return worker::serve(args, log, console).await;
    }
    let mut signals = Signals::watch()?;
    let manifest = args.store.manifest.load()?;
    let listener = listen(args.listen.as_deref(), log).await?;
    let store = unless_stopped(&mut signals.stop, args.store.open_and_check()).await?;
    let service = Service::new(store.clone(), log.clone());
    let (metrics, counted) = (metrics::start(), store.clone());
    let scrape = move || metrics.render(counted.clone()).map(Ok);
    let token_path = args.token_file.map_or_else(|| args.store.default_token_path(&store), Ok)?;
    let server = Server::new(listener, store.clone(), token_path, service.agents(), scrape)?;
    let server = server.allow_hosts(args.allowed_hosts);

    let started = unless_stopped(&mut signals.stop, service.deploy(&manifest)).await;
    let presence = Presence::announce(&store);
    let started = started.map_err(Failure::from).and_then(|()| announce(&server, manifest.jobs.len(), log, console));
    if let Err(failure) = started {
        drop(service.drain(args.grace, signals.stop.next()).await);
        return Err(failure);
    }
    let closing = CancellationToken::new();
    let mut http = tokio::spawn(server.run(closing.clone()));

    let reloads = async {
        loop {
            signals.reload.next().await;
            service.reload(&args.store.manifest).await;
        }
    };
    let served = tokio::select! {
        () = signals.stop.next() => Ok(()),
        ended = &mut http => ended.unwrap_or_else(|error| Err(configuration(format!("the HTTP server stopped: {error}")))),
        never = reloads => never,
    };
    drop(presence);
    log.info("stopping", format!("stopping: work in flight has {} to finish", text::span(args.grace)));
    // HTTP stays up meanwhile, so that `/healthz` tells a load balancer.
    let drained = service.drain(args.grace, signals.stop.next()).await;
    closing.cancel();
    if !http.is_finished() {
        drop(tokio::time::timeout(LAST_REQUESTS, http).await);
    }
    // Standard output has had its one object.
    served.and(drained).map(|()| log.info("stopped", "stopped")).map_err(|error| {
        log.error("stopped", format!("stopped: {error}"));
        Failure::Reported(error.code)
    })
}

async fn unless_stopped<T>(stop: &mut signals::Signal, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        done = work => done,
        () = stop.next() => Err(Error::new(ErrorCode::Cancelled, "stopped while starting")),
    }
}

async fn listen(address: Option<&str>, log: &Log) -> Result<TcpListener> {
    let bound = match TcpListener::bind(address.unwrap_or(DEFAULT_ADDRESS)).await {
        // Two processes on one store is an ordinary set-up, and the second must still run the jobs.
        Err(error) if address.is_none() && error.kind() == io::ErrorKind::AddrInUse => {
            log.warn("listening", format!("{DEFAULT_ADDRESS} is taken, so a free port is used"));
            TcpListener::bind("127.0.0.1:0").await
        }
        bound => bound,
    };
    bound.map_err(|error| configuration(format!("cannot listen on {}: {error}", address.unwrap_or(DEFAULT_ADDRESS))))
}

fn announce(server: &Server, jobs: usize, log: &Log, console: &Console) -> CommandResult {
    let (url, token) = (server.url(), server.token_path().display().to_string());
    log.info(
        "listening",
        format!("listening on {url} with {}; the token is in {token}", text::count(jobs as u64, "job")),
    );
    if console.wants_json() {
        console.json(&json!({ "url": url, "token_path": token, "pid": std::process::id() }))
    } else if io::stdout().is_terminal() {
        console.line(&format!("The dashboard: {}", server.sign_in_url()))
    } else {
        Ok(())
    }
}
