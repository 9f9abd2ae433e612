//! Where the in-process driver keeps its records, if anywhere.

use std::any::Any;

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::policy::{Clock, Deadline};
use crate::run::{Decision, RunLog};

/// A place that keeps runs by id.
pub(crate) trait Durability: Any + Send + Sync {
    /// Makes the caller the run's one owner, waiting while another is.
    fn open<'a>(&'a self, claim: Claim<'a>) -> BoxFuture<'a, Result<Opened>>;

    /// Records a person's decision on a run that waits.
    fn decide<'a>(
        &'a self,
        run_id: &'a str,
        call_id: &'a str,
        decision: Decision,
        by: &'a str,
    ) -> BoxFuture<'a, Result<()>>;

    /// What the runs whose ids start with `prefix` have spent against their budgets.
    #[cfg(feature = "batch")]
    fn spent_by(&self, prefix: String) -> BoxFuture<'_, Result<crate::policy::Spend>>;

    /// What lets browsers see the run's model call while it is in flight.
    #[cfg(feature = "web")]
    fn tap(&self, run_id: &str) -> Tap;

    fn clock(&self) -> Clock;
}

#[cfg(feature = "web")]
pub(crate) type Tap = Box<dyn Fn(&str, &crate::agent::AgentEvent) + Send + Sync>;

/// A request to own a run.
#[cfg_attr(not(feature = "store"), expect(dead_code, reason = "only a store reads it"))]
pub(crate) struct Claim<'a> {
    pub(crate) agent: &'a str,
    pub(crate) run_id: &'a str,
    pub(crate) conversation: Option<&'a str>,
    /// The run must be there already.
    pub(crate) must_exist: bool,
    /// The caller gives a failed run another try.
    pub(crate) reopens: bool,
    /// A job, a batch or an outer run continues it after a restart, so recovery leaves it alone.
    pub(crate) managed: bool,
    /// The ids of the runs that it is a tool call of, innermost first. A shutdown lets such a call finish.
    pub(crate) outer_runs: Vec<&'a str>,
    /// Ends the wait for another owner. The journal fires it when another process cancels the run.
    pub(crate) token: &'a CancellationToken,
    pub(crate) deadline: Deadline,
}

/// A run that the caller owns until it drops the journal.
pub(crate) struct Opened {
    /// Has no records if the run is new.
    pub(crate) log: RunLog,
    pub(crate) journal: Box<dyn Journal>,
}

/// One owned run's durable log.
pub(crate) trait Journal: Send + Sync {
    /// Commits the records of `log` from `from` on.
    fn append<'a>(&'a self, log: &'a RunLog, from: usize) -> BoxFuture<'a, Result<()>>;

    /// Overwrites the committed record of this number with `log`'s, which has had a secret removed.
    fn overwrite<'a>(&'a self, log: &'a RunLog, number: usize) -> BoxFuture<'a, Result<()>>;

    /// The reason to start nothing new, once the process is shutting down.
    fn draining(&self) -> Option<Error>;

    /// Resolves when the driver must drop its work at once and record nothing more.
    fn halted(&self) -> BoxFuture<'_, Error>;
}
