//! What the driver needs of a store, if its agent has one. `durable` implements it.

#![cfg_attr(not(feature = "durable"), allow(dead_code))]

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::policy::{Clock, Deadline, Spend};
use crate::run::{AgentEvent, Decision, RunLog};
use crate::secret::SecretRegistry;

/// A place that keeps runs by id.
pub(crate) trait Durability: Send + Sync {
    /// Makes the caller the run's one owner, waiting while another is.
    fn open<'a>(&'a self, claim: &'a Claim) -> BoxFuture<'a, Result<Opened>>;

    /// Adds a person's decision to a run that waits.
    fn decide<'a>(
        &'a self,
        run_id: &'a str,
        call_id: &'a str,
        decision: Decision,
        by: &'a str,
    ) -> BoxFuture<'a, Result<()>>;

    /// The agents whose secrets `decide` removes.
    fn secrets(&self) -> &SecretRegistry;

    fn clock(&self) -> Clock;

    #[cfg(feature = "durable")]
    fn store(&self) -> &crate::store::Store;
}

/// What continues a run after a restart, in place of recovery.
#[derive(Clone, Debug)]
pub(crate) enum Manager {
    /// The job of this name.
    #[cfg_attr(not(feature = "jobs"), allow(dead_code))]
    Job(String),
    /// The batch of this name.
    #[cfg_attr(not(feature = "batch"), allow(dead_code))]
    Batch(String),
    /// The run that this one is a tool call of.
    OuterRun,
}

/// Lets a manager release one run, as a shutdown of the store releases all of them.
#[derive(Clone, Debug)]
pub(crate) struct ReleaseSignals {
    /// Start nothing new, and release the run once what is in flight has been committed.
    pub(crate) drain: CancellationToken,
    /// Drop what is in flight, and release the run now.
    pub(crate) stop: CancellationToken,
}

/// A request to own a run.
#[derive(Clone)]
pub(crate) struct Claim {
    pub(crate) agent: String,
    pub(crate) run_id: String,
    pub(crate) conversation: Option<String>,
    /// The run must be there already.
    pub(crate) must_exist: bool,
    /// The caller gives a failed run another try.
    pub(crate) reopens: bool,
    pub(crate) manager: Option<Manager>,
    pub(crate) release: Option<ReleaseSignals>,
    /// The ids of the runs that this one is a tool call of, innermost first.
    pub(crate) outer_runs: Vec<String>,
    /// Ends the wait for another owner. The journal fires it when someone cancels the run by its id.
    pub(crate) token: CancellationToken,
    pub(crate) deadline: Deadline,
}

type Listener = Box<dyn Fn(&str, &AgentEvent) + Send + Sync>;

/// A run that the caller owns until it drops the journal.
pub(crate) struct Opened {
    /// Has no records if the run is new.
    pub(crate) log: RunLog,
    pub(crate) journal: Box<dyn Journal>,
    /// Wants the run's events, to show those who follow the run what is not yet in its journal.
    pub(crate) listener: Listener,
    /// The store has added what this sub-agent's run has used so far to its outer run.
    pub(crate) is_counted_by_outer_run: bool,
    /// What the claim has added to this run's spend, for sub-agents that a crash cut off.
    pub(crate) inner_spend: Spend,
    /// The claim has failed the run, because its process has died too often.
    pub(crate) was_set_aside: bool,
}

/// One owned run's durable log.
pub(crate) trait Journal: Send + Sync {
    /// Commits the records of `log` from `from` on.
    fn append<'a>(&'a self, log: &'a RunLog, from: usize) -> BoxFuture<'a, Result<()>>;

    /// Overwrites the committed record of this number with `log`'s, which has had a secret removed.
    fn overwrite<'a>(&'a self, log: &'a RunLog, number: usize) -> BoxFuture<'a, Result<()>>;

    /// Gives the present moment, if this process still owns the run then.
    fn confirm_owned(&self) -> BoxFuture<'_, Result<Instant>>;

    /// The reason to start nothing new, once the run is to be released.
    fn draining(&self) -> Option<Error>;

    /// Resolves when the driver must drop its work at once.
    fn stopped(&self) -> BoxFuture<'_, Error>;

    /// Gives an unfinished run back, as dropping the journal does. If `log` has a tool's result that is not committed,
    /// this waits for the store to take it, until the run's deadline.
    fn release<'a>(&'a self, log: &'a RunLog) -> BoxFuture<'a, ()>;
}
