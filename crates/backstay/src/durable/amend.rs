//! Changing a run that no process is driving. The caller has locked the run's row.

use crate::error::{Error, ErrorCode, Result};
use crate::model::Usage;
use crate::policy::Spend;
use crate::run::{Entry, Record, RunLog};
use crate::store::{CANCELLED_ON_REQUEST, Commit, RunRow, StoredStatus, Topic, Tx};

pub(super) fn no_such_run(id: &str) -> Error {
    Error::not_found(format!("the store has no run `{id}`"))
}

pub(super) fn outer_run_ended() -> Error {
    Error::new(ErrorCode::Cancelled, "the outer run ended without this sub-agent's answer")
}

/// Locks the run of this id, which must exist.
pub(super) fn lock_existing(tx: &dyn Tx, id: &str) -> Result<RunRow> {
    tx.lock_run(id)?.ok_or_else(|| no_such_run(id))
}

/// Adds the records that `more` makes of the run's log, leaves the run with no owner, and gives its new status.
///
/// A run with no records is deleted instead: its id was claimed, but its input was never committed.
pub(super) fn amend(
    tx: &dyn Tx,
    run: &RunRow,
    more: impl FnOnce(&RunLog) -> Result<Vec<Record>>,
) -> Result<Option<StoredStatus>> {
    topics_of(&run.id, run.conversation.as_deref()).for_each(|topic| tx.hint(topic));
    let mut log = tx.journal(run.key, 0)?.log()?;
    let from = log.records().len();
    if from == 0 {
        tx.delete_run(run.key)?;
        return Ok(None);
    }
    more(&log)?.into_iter().for_each(|record| log.push(record));
    tx.write_commit(run.key, &Commit::releasing(&log, from)?)?;
    Ok(Some(StoredStatus::of(&log)))
}

/// What those who wait for a run have subscribed to.
pub(super) fn topics_of(run_id: &str, conversation: Option<&str>) -> impl Iterator<Item = Topic> + use<> {
    let own = [Topic::Run(run_id.to_owned()), Topic::Journal(run_id.to_owned())];
    own.into_iter().chain(conversation.map(|id| Topic::Conversation(id.to_owned())))
}

/// Ends the run with `error`. The runs of its sub-agents end with it, as nothing else would continue them.
pub(super) fn fail(tx: &dyn Tx, run: &RunRow, error: &Error) -> Result<()> {
    fail_inner_runs(tx, run, error)?;
    count_inner_usage(tx, run)?;
    amend(tx, run, |log| Ok(log.failure_records(error.clone(), tx.now()))).map(drop)
}

/// Ends the unfinished runs of this run's sub-agents, but for those that a live process is still winding up.
pub(super) fn fail_inner_runs(tx: &dyn Tx, outer: &RunRow, error: &Error) -> Result<()> {
    for seen in tx.inner_runs(outer.key)?.iter().filter(|inner| !inner.status.is_finished()) {
        let Some(inner) = tx.lock_run(&seen.id)? else { continue };
        let living = tx.living_owners()?;
        if !inner.status.is_finished() && !inner.owner.is_some_and(|owner| living.contains(&owner)) {
            fail(tx, &inner, error)?;
        }
    }
    Ok(())
}

/// Cancels the run because someone asked for that by its id.
pub(super) fn cancel_on_request(tx: &dyn Tx, mut run: RunRow) -> Result<()> {
    run.cancel_requested = true;
    tx.save_run(&run)?;
    fail(tx, &run, &Error::new(ErrorCode::Cancelled, CANCELLED_ON_REQUEST))
}

/// Fails the run if nobody decided in time, and says whether it did.
pub(super) fn expire(tx: &dyn Tx, run: &RunRow) -> Result<bool> {
    let is_overdue = run.expires_at.is_some_and(|at| at <= tx.now());
    if is_overdue {
        fail_inner_runs(tx, run, &outer_run_ended())?;
        amend(tx, run, |log| Ok(log.expiry(tx.now()).into_iter().collect()))?;
    }
    Ok(is_overdue)
}

/// Adds to an interrupted run what its sub-agents used in the calls that were cut off. Gives the increase in its spend.
///
/// A sub-agent's usage reaches the outer journal with the call's result, and these calls have none. So the usage is put
/// on the record of the call's start. It is set rather than added, so doing this twice counts nothing twice.
pub(super) fn count_inner_usage(tx: &dyn Tx, run: &RunRow) -> Result<Spend> {
    let mut increase = Spend::default();
    if run.status != StoredStatus::Running || tx.inner_runs(run.key)?.is_empty() {
        return Ok(increase);
    }
    let log = tx.journal(run.key, 0)?.log()?;
    for position in log.machine().running() {
        let Some(call) = log.open_calls().get(position) else { continue };
        // A sub-agent's run has the idempotency key of its call as its id.
        let inner = tx.lock_run(&call.key.idempotency_key(&run.id))?;
        let Some(inner) = inner.filter(|inner| inner.outer_run == Some(run.key)) else { continue };
        count_inner_usage(tx, &inner)?;

        let mut numbered = log.records().iter().enumerate();
        let Some((number, start)) = numbered.rfind(|(_, it)| it.entry == Entry::ToolStarted(position)) else {
            continue;
        };
        let mut usage = Usage::default();
        let mut spend = Spend::default();
        // Older records belong to an earlier try of the call, which has been counted.
        for record in tx.journal(inner.key, 0)?.records()?.iter().filter(|record| record.at >= start.at) {
            usage += record.body.usage.unwrap_or_default();
            spend += record.body.spend.unwrap_or_default();
        }
        if start.body.spend.is_none() {
            increase += spend;
        }
        let mut counted = start.clone();
        counted.body.usage = Some(usage);
        counted.body.spend = Some(spend);
        tx.replace_record(run.key, number, &counted)?;
    }
    Ok(increase)
}
