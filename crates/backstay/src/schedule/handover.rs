//! Lets one fire's run be handed over as `Store::shutdown` hands over all of a store's.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::task::Attempt;
use crate::agent::Agent;
use crate::agent::journal::{Claim, Durability, Journal, Opened};
use crate::error::{Error, ErrorCode, Result};
use crate::policy::Clock;
use crate::run::{Decision, RunLog};
use crate::store::Store;

/// `agent` for one attempt: it keeps its run in `store`, and leaves it unfinished there when the attempt must let go.
pub(super) fn with_handover(agent: &Agent, store: &Store, attempt: &Attempt) -> Agent {
    let mut definition = (*agent.0).clone();
    let handover = Handover { inner: store.clone(), release: attempt.release.clone(), halt: attempt.halt.clone() };
    definition.durability = Some(Arc::new(handover));
    Agent(Arc::new(definition))
}

struct Handover<T> {
    inner: T,
    release: CancellationToken,
    halt: CancellationToken,
}

impl Durability for Handover<Store> {
    fn open<'a>(&'a self, claim: Claim<'a>) -> BoxFuture<'a, Result<Opened>> {
        Box::pin(async move {
            let Opened { log, journal } = self.inner.open(claim).await?;
            let journal = Handover { inner: journal, release: self.release.clone(), halt: self.halt.clone() };
            Ok(Opened { log, journal: Box::new(journal) })
        })
    }

    fn decide<'a>(
        &'a self,
        run_id: &'a str,
        call_id: &'a str,
        decision: Decision,
        by: &'a str,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.inner.decide(run_id, call_id, decision, by))
    }

    #[cfg(feature = "batch")]
    fn spent_by(&self, prefix: String) -> BoxFuture<'_, Result<crate::policy::Spend>> {
        Durability::spent_by(&self.inner, prefix)
    }

    #[cfg(feature = "web")]
    fn tap(&self, run_id: &str) -> crate::agent::journal::Tap {
        self.inner.tap(run_id)
    }

    fn clock(&self) -> Clock {
        self.inner.clock().clone()
    }
}

impl Journal for Handover<Box<dyn Journal>> {
    fn append<'a>(&'a self, log: &'a RunLog, from: usize) -> BoxFuture<'a, Result<()>> {
        self.inner.append(log, from)
    }

    fn overwrite<'a>(&'a self, log: &'a RunLog, number: usize) -> BoxFuture<'a, Result<()>> {
        self.inner.overwrite(log, number)
    }

    fn draining(&self) -> Option<Error> {
        self.release.is_cancelled().then(handed_over).or_else(|| self.inner.draining())
    }

    fn halted(&self) -> BoxFuture<'_, Error> {
        Box::pin(async { self.halt.run_until_cancelled(self.inner.halted()).await.unwrap_or_else(handed_over) })
    }
}

fn handed_over() -> Error {
    Error::new(ErrorCode::Cancelled, "the scheduler has let the fire go; its run is kept, for the next to continue")
}
