//! Giving a claimed run back, so that any process can continue it.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::amend;
use crate::agent::journal::Claim;
use crate::error::Result;
use crate::run::{Entry, Record, RunLog};
use crate::store::{ActiveRun, Lease, Owner, Store, Topic, Tx};

/// The pause before a failed write is sent again.
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// This process's hold on a run. Dropping it releases the run.
pub(super) struct Ownership {
    pub(super) store: Store,
    pub(super) lease: Lease,
    /// False once a commit has left nothing for a release to do.
    pub(super) needs_release: bool,
    run_id: String,
    local: Option<LocalClaim>,
}

/// Keeps the other tasks of this process off the run until its release has committed. Otherwise a late release could
/// undo their claim, which has the same owner.
struct LocalClaim {
    store: Store,
    active_run: Option<ActiveRun>,
    topics: Vec<Topic>,
}

impl Drop for LocalClaim {
    fn drop(&mut self) {
        self.active_run = None;
        self.topics.iter().for_each(|topic| self.store.publish(topic));
    }
}

/// Records that the store did not take, among them a tool's result.
pub(super) struct Unsaved {
    /// The number of the first record.
    first: usize,
    records: Vec<Record>,
    give_up_at: Instant,
}

impl Unsaved {
    /// The records of `log` from `first` on. `None` if they hold no tool's result: anything else can be done again.
    pub(super) fn of(log: &RunLog, first: usize, give_up_at: Instant) -> Option<Self> {
        let records = log.records().get(first..)?;
        let has_result = records.iter().any(|record| matches!(record.entry, Entry::ToolFinished(..)));
        has_result.then(|| Self { first, records: records.to_vec(), give_up_at })
    }

    /// Whether a write that reported a failure has saved the last result after all.
    fn is_in(&self, stored: &RunLog) -> bool {
        let result = self.records.iter().rfind(|record| matches!(record.entry, Entry::ToolFinished(..)));
        result.is_none_or(|result| stored.records().iter().any(|it| it.entry == result.entry && it.at == result.at))
    }

    /// Those that `stored` lacks. A tool starts only after its start is committed, so the starts among them never
    /// happened, and are left out.
    fn missing_from(&self, stored: &RunLog) -> Vec<Record> {
        let missing = self.records.iter().skip(stored.records().len().saturating_sub(self.first));
        missing.filter(|record| !matches!(record.entry, Entry::ToolStarted(_))).cloned().collect()
    }
}

impl Ownership {
    pub(super) fn new(
        store: Store,
        lease: Lease,
        active_run: ActiveRun,
        claim: &Claim,
        conversation: Option<String>,
    ) -> Self {
        let topics = amend::topics_of(&claim.run_id, conversation.as_deref()).collect();
        let local = LocalClaim { store: store.clone(), active_run: Some(active_run), topics };
        Self { store, lease, needs_release: true, run_id: claim.run_id.clone(), local: Some(local) }
    }

    /// Releases the run with these last records. The task ends when they are saved, or when there is no more hope.
    pub(super) fn release_with(mut self, unsaved: Unsaved) -> Option<JoinHandle<()>> {
        self.start_release(Some(Arc::new(unsaved)))
    }

    fn start_release(&mut self, mut unsaved: Option<Arc<Unsaved>>) -> Option<JoinHandle<()>> {
        let local = self.local.take().filter(|_| self.needs_release)?;
        let store = self.store.clone();
        let lease = self.lease.clone();
        let run_id = self.run_id.clone();
        let owner = lease.owner();
        let send = move |unsaved: Option<Arc<Unsaved>>| {
            let run_id = run_id.clone();
            store.write(move |tx| release(tx, &run_id, owner, unsaved.as_deref()))
        };
        // The first try starts here, so that it is made even if the runtime is shutting down.
        let mut attempt = send(unsaved.clone());
        let run_id = self.run_id.clone();
        let retry = async move {
            while let Err(error) = attempt.await {
                let is_stopped = local.store.active().stopped.is_cancelled();
                if unsaved.take_if(|unsaved| is_stopped || Instant::now() >= unsaved.give_up_at).is_some() {
                    tracing::error!(run_id, %error, "a tool's result could not be saved, so its outcome is unknown");
                }
                // Once the lease has ended, the run is free without a release.
                if unsaved.is_none() && (is_stopped || lease.lost().is_cancelled()) {
                    return;
                }
                sleep(RETRY_PAUSE).await;
                attempt = send(unsaved.clone());
            }
        };
        Handle::try_current().ok().map(|runtime| runtime.spawn(retry))
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        self.start_release(None);
    }
}

/// Only the run's own row is checked, and not the lease. So a result in hand outlives a lease that lapsed while the
/// store was down, unless another process has in fact taken the run.
fn release(tx: &dyn Tx, run_id: &str, owner: Owner, unsaved: Option<&Unsaved>) -> Result<()> {
    let Some(run) = tx.lock_run(run_id)? else { return Ok(()) };
    if run.owner == Some(owner) {
        // This also sets the status from the records. A claim marks a run as running, which they may never have said.
        amend::amend(tx, &run, |stored| Ok(unsaved.map(|it| it.missing_from(stored)).unwrap_or_default()))?;
    } else if let Some(unsaved) = unsaved
        && !unsaved.is_in(&tx.journal(run.key, 0)?.log()?)
    {
        tracing::error!(run_id, "a tool's result was not saved, because another process has taken its run over");
    }
    match tx.lock_run(run_id)? {
        Some(run) if run.status.is_finished() => amend::fail_inner_runs(tx, &run, &amend::outer_run_ended()),
        Some(run) if run.cancel_requested && run.owner.is_none() => amend::cancel_on_request(tx, run),
        _ => Ok(()),
    }
}
