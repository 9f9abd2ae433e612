//! A [`Store`] as an agent uses it: claim a run, waiting for it if need be, and hand over its journal.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::OwnedSemaphorePermit;

use super::claim::{Grant, Request, Verdict};
use super::conversation;
use super::journal::OwnedJournal;
use super::release::Ownership;
use super::shutdown::shutting_down;
use crate::agent::journal::{Claim, Durability, Manager, Opened};
use crate::agent::{Agent, AgentBuilder};
use crate::error::{Error, ErrorCode, Result};
use crate::policy::Clock;
use crate::run::{Decision, RunLog};
use crate::secret::SecretRegistry;
use crate::store::{Store, Topic};

impl AgentBuilder {
    /// Makes the agent's runs durable. Each reply and result is committed before anything acts on it, and a tool's
    /// start before it starts. The agent needs a [`name`](Self::name).
    pub fn store(mut self, store: Store) -> Self {
        self.durability = Some(Arc::new(store));
        self
    }
}

impl Agent {
    /// The store that keeps the agent's runs.
    pub fn store(&self) -> Option<&Store> {
        self.0.durability.as_deref().map(Durability::store)
    }

    /// This agent, with its runs kept in `store`.
    #[cfg(feature = "jobs")]
    pub(crate) fn with_store(&self, store: &Store) -> Self {
        let mut definition = (*self.0).clone();
        definition.durability = Some(Arc::new(store.clone()));
        Self::new(definition)
    }
}

impl Durability for Store {
    fn open<'a>(&'a self, claim: &'a Claim) -> BoxFuture<'a, Result<Opened>> {
        Box::pin(self.claim_when_free(claim))
    }

    fn decide<'a>(
        &'a self,
        run_id: &'a str,
        call_id: &'a str,
        decision: Decision,
        by: &'a str,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(Store::decide(self, run_id, call_id, decision, by))
    }

    fn secrets(&self) -> &SecretRegistry {
        Store::secrets(self)
    }

    fn clock(&self) -> Clock {
        Store::clock(self).clone()
    }

    fn store(&self) -> &Store {
        self
    }
}

/// What one try at a claim gives.
enum Try {
    Opened(Box<Opened>),
    Busy,
    /// With the run's count of crashes.
    Suspect(u32),
}

/// The end of a suspect's wait, with its permit unless it has no time left to run.
struct SuspectPermit(Option<OwnedSemaphorePermit>);

impl Store {
    async fn claim_when_free(&self, claim: &Claim) -> Result<Opened> {
        let topic = claim.conversation.clone().map_or_else(|| Topic::Run(claim.run_id.clone()), Topic::Conversation);
        let mut changes = self.subscribe(topic);
        let mut permit = None;
        let draining = &self.active().draining;
        // A shutdown lets a tool call finish, and so lets its sub-agent start.
        let heeds_shutdown = claim.outer_runs.is_empty();
        loop {
            if heeds_shutdown && draining.is_cancelled() {
                return Err(shutting_down());
            }
            // In a task of its own, so that a release can only follow the claim, even if this future is dropped.
            let attempt = tokio::spawn(self.clone().try_claim(claim.clone(), permit.take()));
            let crashes = match attempt.await.map_err(|lost| Error::cancelled().with_source(lost))?? {
                Try::Opened(opened) => return Ok(*opened),
                Try::Busy => None,
                Try::Suspect(crashes) => Some(crashes),
            };
            tokio::select! {
                biased;
                () = claim.token.cancelled() => return Err(Error::cancelled()),
                () = tokio::time::sleep_until(claim.deadline.instant()) => {
                    let what = match (crashes, &claim.manager) {
                        // A fire's run has to record the time-out itself, so that its job retries it or raises the alert.
                        (Some(_), Some(Manager::Job(_))) => {
                            permit = Some(SuspectPermit(None));
                            continue;
                        }
                        (Some(_), _) => "the runs that crashed with this one, which take turns, did not finish",
                        (None, _) => "another caller did not finish with this run or conversation",
                    };
                    return Err(Error::timed_out(claim.deadline.bound(), what));
                }
                () = draining.cancelled(), if heeds_shutdown => {}
                granted = self.suspect_permit(crashes.unwrap_or_default()), if crashes.is_some() => {
                    permit = Some(SuspectPermit(granted));
                }
                () = changes.changed(), if crashes.is_none() => {}
            }
        }
    }

    async fn try_claim(self, claim: Claim, permit: Option<SuspectPermit>) -> Result<Try> {
        let Some(active_run) = self.active().enter(&claim.run_id, &claim.token) else { return Ok(Try::Busy) };
        let lease = self.lease().await?;
        let request = Request { claim: claim.clone(), lease: lease.clone(), may_run_suspect: permit.is_some() };
        let ownership = |conversation| Ownership::new(self.clone(), lease, active_run, &claim, conversation);
        let grant = match self.write(move |tx| request.apply(tx)).await {
            Ok(Verdict::Granted(grant)) => *grant,
            Ok(Verdict::Busy) => return Ok(Try::Busy),
            Ok(Verdict::Suspect(crashes)) => return Ok(Try::Suspect(crashes)),
            Ok(Verdict::Refused(error)) => return Err(error),
            Err(error) => {
                // A write that failed on its way may have committed. One that never got the lock has not.
                if error.code == ErrorCode::Storage && !error.retryable {
                    drop(ownership(None));
                }
                return Err(error);
            }
        };
        let ownership = ownership(grant.conversation.clone());
        let journal = OwnedJournal::new(ownership, &claim, &grant, permit.and_then(|permit| permit.0));
        self.watch_for_cancel_requests();
        self.opened(&claim, grant, journal).map(|opened| Try::Opened(Box::new(opened)))
    }

    fn opened(&self, claim: &Claim, grant: Grant, journal: OwnedJournal) -> Result<Opened> {
        let log = RunLog::replay(conversation::history(&grant.earlier_turns)?, grant.records.records()?);
        let draft = self.active().drafts.get_or(claim.run_id.as_str(), Arc::default);
        let clock = Store::clock(self).clone();
        Ok(Opened {
            log,
            journal: Box::new(journal),
            listener: Box::new(move |_, event| draft.send_modify(|draft| draft.apply(event, &clock))),
            is_counted_by_outer_run: grant.has_outer_run,
            inner_spend: grant.inner_spend,
            was_set_aside: grant.was_set_aside,
        })
    }
}
