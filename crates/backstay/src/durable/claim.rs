//! A claim: the one transaction that makes this process a run's owner.

use super::amend::{self, no_such_run};
use super::crashes;
use crate::agent::journal::{Claim, Manager};
use crate::error::{Error, ErrorCode, Result};
use crate::policy::Spend;
use crate::store::{JournalText, Lease, NewRun, RunKey, RunRow, StoredStatus, Tx};

/// What the transaction gives.
pub(super) enum Verdict {
    Granted(Box<Grant>),
    /// Another caller has the run, or an earlier turn of its conversation.
    Busy,
    /// The run may be what killed its process, so it must wait for a permit. Holds the run's count of crashes.
    Suspect(u32),
    /// The claim fails with this error, but what the transaction changed is kept.
    Refused(Error),
}

#[derive(Default)]
pub(super) struct Grant {
    /// The run's key, if it is now owned. A run that is waiting or over is only read, and gets no owner.
    pub(super) owned: Option<RunKey>,
    pub(super) conversation: Option<String>,
    pub(super) records: JournalText,
    pub(super) earlier_turns: Vec<JournalText>,
    /// The claim resumes a job's failed run, and does not come from that job.
    pub(super) reopens_fire: bool,
    /// The run's nearest outer run is in this store.
    pub(super) has_outer_run: bool,
    /// A crash cut off a sub-agent. If the run ends without calling it again, its run has to be ended too.
    pub(super) has_unfinished_inner_runs: bool,
    /// The id of an outer run whose count of crashes is above zero.
    pub(super) crashed_outer_run: Option<String>,
    /// What the run's sub-agents had spent, and this claim has added to the run.
    pub(super) inner_spend: Spend,
    pub(super) was_set_aside: bool,
}

pub(super) struct Request {
    pub(super) claim: Claim,
    pub(super) lease: Lease,
    /// If the run is a suspect, it has had its wait for a permit.
    pub(super) may_run_suspect: bool,
}

impl Request {
    pub(super) fn apply(&self, tx: &dyn Tx) -> Result<Verdict> {
        self.lease.check(tx)?;
        let Claim { agent, run_id, conversation, .. } = &self.claim;
        // A resume names no conversation, so the run's own is looked up: it has to be locked before the run is.
        let own_conversation =
            if self.claim.must_exist { tx.run(run_id)?.and_then(|run| run.conversation) } else { None };
        if let Some(conversation) = conversation.as_ref().or(own_conversation.as_ref()) {
            tx.lock_conversation(agent, conversation)?;
        }
        let mut verdict = match tx.lock_run(run_id)? {
            Some(run) => self.take_over(tx, run)?,
            None => self.create(tx)?,
        };
        if let Verdict::Granted(grant) = &mut verdict {
            grant.crashed_outer_run = self.outer_runs(tx)?.into_iter().find(|it| it.crashes > 0).map(|it| it.id);
        }
        Ok(verdict)
    }

    fn take_over(&self, tx: &dyn Tx, mut run: RunRow) -> Result<Verdict> {
        let claim = &self.claim;
        if run.agent != claim.agent || claim.conversation.is_some() && run.conversation != claim.conversation {
            let clash =
                format!("the run `{}` exists, for another agent or conversation (agent `{}`)", run.id, run.agent);
            return Err(Error::conflict(clash));
        }
        if run.owner.is_some_and(|owner| owner != self.lease.owner()) {
            if self.lease.is_held(tx, run.owner)? {
                return Ok(Verdict::Busy);
            }
            crashes::record_crash(tx, &mut run)?;
        }

        let mut set_aside = None;
        if run.cancel_requested && !run.status.is_finished() {
            amend::cancel_on_request(tx, run)?;
        } else if !amend::expire(tx, &run)? {
            set_aside = crashes::set_aside_if_due(tx, &run)?;
        }
        // Ending a run that had no records deletes it.
        let Some(run) = tx.lock_run(&claim.run_id)? else {
            return set_aside.map_or_else(|| self.create(tx), |error| Ok(Verdict::Refused(error)));
        };
        self.grant(tx, run, set_aside.is_some())
    }

    fn grant(&self, tx: &dyn Tx, mut run: RunRow, was_set_aside: bool) -> Result<Verdict> {
        let claim = &self.claim;
        let has_failed = matches!(run.status, StoredStatus::Failed | StoredStatus::Cancelled);
        let reopens = has_failed && claim.reopens && !was_set_aside;
        let is_running = run.status == StoredStatus::Running;
        if is_running && crashes::is_suspect(&run) && !self.may_run_suspect {
            return Ok(Verdict::Suspect(run.crashes));
        }
        let inner_spend = amend::count_inner_usage(tx, &run)?;
        let records = tx.journal(run.key, 0)?;
        if claim.must_exist && records.is_empty() {
            return Err(no_such_run(&run.id));
        }
        let takes_ownership = is_running || reopens;
        let mut earlier_turns = Vec::new();
        if let Some(conversation) = &run.conversation {
            if takes_ownership && tx.latest_turn(&run.agent, conversation)?.is_some_and(|turn| turn.key != run.key) {
                return Err(Error::conflict(format!("the conversation has gone on since run `{}`", run.id)));
            }
            earlier_turns = super::conversation::journals(tx, &run.agent, conversation, Some(run.key))?;
        }
        if takes_ownership {
            run.owner = Some(self.lease.owner());
            run.status = StoredStatus::Running;
            run.cancel_requested = false;
            run.agent_missing = false;
            if reopens {
                run.crashes = 0;
            }
            tx.save_run(&run)?;
        }
        Ok(Verdict::Granted(Box::new(Grant {
            owned: takes_ownership.then_some(run.key),
            reopens_fire: reopens && run.managed && run.job.is_some() && claim.manager.is_none(),
            has_outer_run: run.outer_run.is_some(),
            has_unfinished_inner_runs: tx.inner_runs(run.key)?.iter().any(|inner| !inner.status.is_finished()),
            conversation: run.conversation,
            crashed_outer_run: None,
            records,
            earlier_turns,
            inner_spend,
            was_set_aside,
        })))
    }

    fn create(&self, tx: &dyn Tx) -> Result<Verdict> {
        let Claim { agent, run_id, conversation, manager, .. } = &self.claim;
        if self.claim.must_exist {
            return Err(no_such_run(run_id));
        }
        let mut earlier_turns = Vec::new();
        if let Some(conversation) = conversation {
            if !self.end_latest_turn(tx, conversation)? {
                return Ok(Verdict::Busy);
            }
            earlier_turns = super::conversation::journals(tx, agent, conversation, None)?;
        }
        let outer_run = self.outer_runs(tx)?.first().map(|outer| outer.key);
        let key = tx.insert_run(&NewRun {
            id: run_id,
            agent,
            conversation: conversation.as_deref(),
            job: if let Some(Manager::Job(name)) = manager { Some(name) } else { None },
            batch: if let Some(Manager::Batch(name)) = manager { Some(name) } else { None },
            nested: !self.claim.outer_runs.is_empty(),
            outer_run,
            managed: manager.is_some(),
            owner: self.lease.owner(),
        })?;
        let conversation = conversation.clone();
        Ok(Verdict::Granted(Box::new(Grant { owned: Some(key), conversation, earlier_turns, ..Grant::default() })))
    }

    /// The outer runs that are in this store, innermost first. An outer agent may have no store, or another one.
    fn outer_runs(&self, tx: &dyn Tx) -> Result<Vec<RunRow>> {
        self.claim.outer_runs.iter().filter_map(|id| tx.run(id).transpose()).collect()
    }

    /// Makes way for a new turn. Returns false while the latest turn is being driven.
    fn end_latest_turn(&self, tx: &dyn Tx, conversation: &str) -> Result<bool> {
        let Some(latest) = tx.latest_turn(&self.claim.agent, conversation)? else { return Ok(true) };
        let Some(latest) = tx.lock_run(&latest.id)? else { return Ok(true) };
        match latest.status {
            StoredStatus::Running if self.lease.is_driven(tx, &latest)? => return Ok(false),
            StoredStatus::Running if latest.owner.is_some() && !has_unknown_effect(tx, &latest)? => {
                let why = Error::new(ErrorCode::Cancelled, "the turn's process died, and the conversation went on");
                amend::fail(tx, &latest, &why)?;
            }
            StoredStatus::Running | StoredStatus::Waiting if !amend::expire(tx, &latest)? => {
                let message = format!(
                    "the conversation's last turn, run `{}`, is not over: decide on it or cancel it",
                    latest.id
                );
                let mut error = Error::new(ErrorCode::Waiting, message);
                error.context.run_id = Some(latest.id);
                return Err(error);
            }
            _ => {}
        }
        Ok(true)
    }
}

/// Whether the run's process died during a side effect, or before a person could be asked about one. Such a turn is
/// continued, so that it waits for that person.
fn has_unknown_effect(tx: &dyn Tx, run: &RunRow) -> Result<bool> {
    let log = tx.journal(run.key, 0)?.log()?;
    let machine = log.machine();
    Ok((0..log.open_calls().len()).any(|call| machine.has_unknown_outcome(call) && !machine.is_idempotent(call)))
}
