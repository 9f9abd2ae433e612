//! The commands as a fleet's clients.

use std::time::Duration;

use backstay::{Outcome, Result};
use backstay_temporal::{Fleet, FleetBuilder, Objects, RunRequest};

use crate::commands::run::drive::Driven;
use crate::console::Console;
use crate::failure::configuration;
use crate::settings::{Bounds, Set};
use crate::signal;
use crate::storage::StoreFlags;

/// How long a run gets to stop after Ctrl-C, before the command leaves it to do so.
const STOP_WAIT: Duration = Duration::from_secs(10);

impl StoreFlags {
    /// The fleet, if `--temporal` names one.
    pub async fn fleet(&self) -> Result<Option<Fleet>> {
        let flags = &self.temporal;
        let Some(address) = &flags.temporal else { return Ok(None) };
        let location = flags.objects.clone().or_else(|| std::env::var("BACKSTAY_OBJECTS").ok());
        // A default would be another folder on each machine.
        let location = location.filter(|location| !location.is_empty()).ok_or_else(|| {
            configuration("--temporal needs --objects or BACKSTAY_OBJECTS: a folder that all machines share, or s3://BUCKET/PREFIX")
        })?;
        let fleet = Fleet::builder(Objects::open(&location)?).address(address);
        let fleet =
            fleet.set(flags.task_queue.clone(), FleetBuilder::task_queue).set(self.lease, FleetBuilder::takeover_after);
        fleet.connect().await.map(Some)
    }
}

pub fn bounded(request: RunRequest, Bounds { timeouts, max_retries }: Bounds) -> RunRequest {
    let request = timeouts.into_iter().fold(request, |request, (name, value)| request.bound(name, value));
    request.set(max_retries, RunRequest::max_retries)
}

/// Waits for a run's outcome. A signal cancels the run, as it does one in this process.
pub async fn follow(
    fleet: &Fleet,
    id: &str,
    outcome: impl Future<Output = Result<Outcome>>,
    console: &Console,
) -> Result<Driven> {
    let token = signal::cancellation_token()?;
    let mut outcome = Box::pin(outcome);
    console.status("waiting for a worker to finish the run");
    let outcome = match token.run_until_cancelled(&mut outcome).await {
        Some(outcome) => outcome,
        None => {
            let stop = async {
                // Cancelling fails if the run has just ended or has not begun. Its outcome says which.
                drop(fleet.cancel(id).await);
                outcome.await
            };
            let still_running = "the run has not stopped yet; `backstay runs show` says how it stands";
            let stopped = tokio::time::timeout(STOP_WAIT, stop).await;
            stopped.unwrap_or_else(|_| Err(backstay::Error::new(backstay::ErrorCode::Cancelled, still_running)))
        }
    };
    Ok(Driven { outcome: outcome?, shown: false })
}
