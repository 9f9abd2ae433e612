//! Finds a run's log: in its store, in a suspended run, or new.

use std::iter::successors;

use tokio_util::sync::CancellationToken;

use super::journal::{Claim, Durability, Journal, Opened};
use super::run::{Run, Source};
use crate::error::{Error, ErrorCode, Result};
use crate::model::Bound;
use crate::run::{AgentEvent, Entry, Record, RunLog, SuspendedRun};

impl Run {
    pub(super) async fn open(&mut self, token: &CancellationToken) -> Result<(RunLog, Option<Box<dyn Journal>>)> {
        let Some(store) = self.agent.0.durability.clone() else {
            return match &mut self.source {
                Source::Suspended(run) => Ok((std::mem::take(&mut run.log), None)),
                Source::Input(_) if self.options.conversation.is_none() => Ok((RunLog::default(), None)),
                _ => Err(Error::configuration(format!("the agent `{}` has no store", self.agent.name()))),
            };
        };
        if let Source::Suspended(run) = &self.source {
            record_decisions(&*store, run).await?;
        }
        let claim = self.claim(token);
        let opened = match store.open(&claim).await {
            // The conversation's last turn is not over. It may be free to go on, with nobody driving it.
            Err(ref error) if let (ErrorCode::Waiting, Some(turn)) = (error.code, &error.context.run_id) => {
                self.finish_last_turn(turn, &claim).await?;
                self.options.deadline = Some(claim.deadline);
                store.open(&claim).await?
            }
            opened => opened?,
        };
        let stored_input = opened.log.start().and_then(|start| start.input_digest);
        if stored_input.is_some() && self.input_digest().is_some_and(|given| Some(given) != stored_input) {
            return Err(Error::conflict(format!("the run `{}` exists, with another input or context", self.run_id())));
        }
        if let Source::Suspended(run) = &self.source
            && was_overruled(run, &opened.log)
        {
            return Err(Error::conflict(format!("someone else has already decided otherwise on run `{}`", run.run_id)));
        }
        self.charge_earlier_work(&opened);
        let Opened { log, journal, listener, was_set_aside, .. } = opened;
        self.options.listeners.add(listener);
        if was_set_aside {
            // No driver will run, so none would tell the hooks. Nor may this caller reopen what it has only just failed.
            self.options.reopen = false;
            if let Some(Err(error)) = log.outcome(self.run_id()) {
                self.agent
                    .0
                    .listeners
                    .and(&self.options.listeners)
                    .emit(self.run_id(), || AgentEvent::Failed { error });
            }
        }
        Ok((log, Some(journal)))
    }

    fn claim(&self, token: &CancellationToken) -> Claim {
        let outer_calls = successors(self.options.caller.as_ref(), |call| call.site().caller.as_ref());
        Claim {
            agent: self.agent.name().to_owned(),
            run_id: self.run_id().to_owned(),
            conversation: self.options.conversation.clone(),
            must_exist: !matches!(self.source, Source::Input(_)),
            reopens: self.options.reopen,
            manager: self.options.manager.clone(),
            release: self.options.release.clone(),
            outer_runs: outer_calls.map(|call| call.run_id().to_owned()).collect(),
            token: token.clone(),
            deadline: self.deadline_for(Bound::TotalExecution),
        }
    }

    /// Continues the conversation's last turn, and waits for it within the new turn's own deadline.
    ///
    /// The last turn is a task of its own, so it goes on if the new turn is cancelled or runs out of time. Its outcome
    /// goes to the store, where the new turn's next claim finds it.
    async fn finish_last_turn(&self, turn: &str, claim: &Claim) -> Result<()> {
        let last_turn = tokio::spawn(self.agent.stored(turn).into_future());
        match claim.token.run_until_cancelled(tokio::time::timeout_at(claim.deadline.instant(), last_turn)).await {
            None => Err(Error::cancelled()),
            Some(Err(_)) => {
                Err(Error::timed_out(claim.deadline.bound(), "the conversation's last turn did not finish"))
            }
            Some(Ok(_)) => Ok(()),
        }
    }

    /// Charges what was spent before a crash to those who have not counted it yet.
    fn charge_earlier_work(&self, opened: &Opened) {
        let log = &opened.log;
        match &self.options.caller {
            // A failed run has reported its usage with its failure.
            Some(_) if opened.is_counted_by_outer_run || log.records().is_empty() || log.error().is_some() => {}
            Some(caller) => {
                caller.add_usage(log.usage());
                caller.site().meter.charge(log.spend());
            }
            None => self.options.meter.iter().for_each(|shared_budget| shared_budget.charge(opened.inner_spend)),
        }
    }
}

/// Copies to the store what was decided on a suspended run in memory. A decision that the store refuses is an error.
async fn record_decisions(store: &dyn Durability, run: &SuspendedRun) -> Result<()> {
    for (call_id, decision, by) in &run.decisions {
        match store.decide(&run.run_id, call_id, decision.clone(), by).await {
            // The call no longer waits. The claim finds out whether it was decided otherwise, or the run is over.
            Err(error) if error.is_conflict() || error.code == ErrorCode::Timeout => {}
            recorded => recorded?,
        }
    }
    Ok(())
}

/// Whether `stored` has another verdict on a call than the one that was given on `run` in memory.
fn was_overruled(run: &SuspendedRun, stored: &RunLog) -> bool {
    let records = run.log.records();
    let first_own = records.len().saturating_sub(run.decisions.len());
    let verdicts = |records: &[Record]| -> Vec<_> {
        // The decisions on one wait follow each other in the log.
        let decided =
            |record: &Record| if let Entry::Decided(call, it) = record.entry { Some((call, it)) } else { None };
        records.iter().skip(first_own).map_while(decided).collect()
    };
    let in_store = verdicts(stored.records());
    verdicts(records).iter().any(|own| in_store.iter().any(|stored| stored.0 == own.0 && stored.1 != own.1))
}
