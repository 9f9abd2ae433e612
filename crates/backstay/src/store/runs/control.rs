//! What people do with stored runs, by id and from any process.

use std::time::Duration;

use super::rows::{Head, delete_run};
use crate::error::{Error, Result};
use crate::run::Decision;
use crate::store::{Micros, Outcome, Sql, Store};

pub(super) const CANCELLED: &str = "cancelled through the store";

#[cfg(feature = "batch")]
impl Error {
    /// Whether a run with this error in its summary was itself cancelled, as against what started it.
    pub(crate) fn is_cancelled_through_store(&self) -> bool {
        self.code == crate::error::ErrorCode::Cancelled && self.message == CANCELLED
    }
}

impl Store {
    /// Records that `by` decided on the call with this [`PendingCall::id`](crate::agent::PendingCall::id). The first
    /// decision wins, and a later one is an `InvalidRequest`. Once every call is decided, [`recover`](Self::recover) or
    /// [`Agent::resume`](crate::Agent::resume) continues the run.
    pub async fn decide(&self, run_id: &str, call_id: &str, decision: Decision, by: &str) -> Result<()> {
        let (run_id, call_id, by) = (run_id.to_owned(), call_id.to_owned(), by.to_owned());
        self.write(move |tx| {
            Head::get(tx, &run_id)?.amend(tx, |log| Ok(vec![log.decision(&call_id, decision, &by, tx.now)?]))
        })
        .await
    }

    /// Cancels a run that is running or waiting. If a process is driving it, that stops within a second. A run that is
    /// over is an `InvalidRequest`.
    pub async fn cancel(&self, run_id: &str) -> Result<()> {
        match self.cancel_if_unfinished(run_id).await? {
            true => Ok(()),
            false => Err(Error::invalid_request(format!("the run `{run_id}` is over already"))),
        }
    }

    pub(crate) async fn cancel_if_unfinished(&self, run_id: &str) -> Result<bool> {
        let (id, lease) = (run_id.to_owned(), self.lease().await?);
        let unfinished = self.write(move |tx| {
            let head = Head::get(tx, &id)?;
            if head.status.is_finished() {
                return Ok(false);
            }
            match head.is_driven(tx, &lease)? {
                true => drop(tx.run("UPDATE runs SET cancel_asked = 1 WHERE key = ?", [head.key])?),
                false => head.cancel(tx, CANCELLED)?,
            }
            Ok(true)
        });
        let unfinished = unfinished.await?;
        if unfinished {
            self.active().cancel(run_id);
        }
        Ok(unfinished)
    }

    /// Deletes the runs that ended more than `age` ago, and gives their number. A conversation's turns go only when
    /// all of them have, a sub-agent's run with its outer run, and a fire's only once its job is done with it. The
    /// id of a deleted run is free again, so running it again repeats its work.
    pub async fn prune_runs(&self, age: Duration) -> Result<usize> {
        // A conversation's latest turn speaks for all, since no earlier one can change.
        const NEXT: &str = "SELECT key, CASE WHEN updated_at < ?1 AND status NOT IN ('running', 'waiting') \
            AND NOT EXISTS (SELECT 1 FROM runs WHERE key = run.outer_run) \
            AND id NOT IN (SELECT record ->> 'fire_id' FROM open_fires UNION ALL SELECT fire_id FROM reopened_fires) \
            AND (conversation IS NULL OR (SELECT updated_at < ?1 AND status NOT IN ('running', 'waiting') \
                FROM runs INDEXED BY runs_by_conversation WHERE agent = run.agent AND conversation = run.conversation \
                ORDER BY key DESC LIMIT 1)) \
            THEN id END FROM runs AS run WHERE key > ?2 ORDER BY key LIMIT 500";
        let before = Micros(self.clock().now().checked_sub(age).unwrap_or(jiff::Timestamp::MIN));
        let (mut after, mut deleted) = (0, 0);
        // Each transaction looks at few runs, so that running work keeps committing.
        loop {
            let roster = self.roster();
            let batch = self.write(move |tx| {
                roster.fence_lapsed(tx, None)?;
                let seen: Vec<(i64, Option<String>)> = tx.all(NEXT, (before, after), |row| Ok(row.try_into()?))?;
                let old = seen.iter().filter_map(|(_, id)| id.as_deref());
                let count: usize = old.map(|id| delete_run(tx, id)).sum::<Outcome<_>>()?;
                Ok(seen.last().map(|&(key, _)| (key, count)))
            });
            let Some((last, count)) = batch.await? else { return Ok(deleted) };
            (after, deleted) = (last, deleted + count);
        }
    }
}
