//! Becoming a run's one owner.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::journal::{Owned, shut_down};
use super::rows::{Head, Journaled, no_such_run};
use super::{StoredStatus, conversation};
use crate::agent::journal::{Claim, Durability, Opened};
use crate::error::{Error, ErrorCode, Result};
use crate::policy::Clock;
use crate::run::{Decision, RunLog};
use crate::store::{Lease, Micros, Outcome, Sql, Store, Tx};

/// How often a caller looks whether another process has finished with a run, or died.
const OWNER_POLL: Duration = Duration::from_millis(200);

impl Durability for Store {
    fn open<'a>(&'a self, claim: Claim<'a>) -> BoxFuture<'a, Result<Opened>> {
        Box::pin(async move {
            loop {
                let left = self.active().left.notified();
                if self.active().draining.is_cancelled() && claim.outer_runs.is_empty() {
                    return Err(shut_down());
                }
                if let Some(opened) = self.try_claim(&claim).await? {
                    return Ok(opened);
                }
                tokio::select! {
                    biased;
                    () = claim.token.cancelled() => return Err(Error::cancelled()),
                    () = tokio::time::sleep_until(claim.deadline.instant()) => {
                        let what = "another caller did not finish with this run or conversation";
                        return Err(Error::timed_out(claim.deadline.bound(), what));
                    }
                    // A short rest, so that a busy process does not have every waiter ask at every run's end.
                    () = async { left.await; tokio::time::sleep(OWNER_POLL / 20).await } => {}
                    () = tokio::time::sleep(OWNER_POLL) => {}
                }
            }
        })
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

    #[cfg(feature = "batch")]
    fn spent_by(&self, prefix: String) -> BoxFuture<'_, Result<crate::policy::Spend>> {
        Box::pin(self.read(move |db| {
            // No text sorts after the byte 0xff.
            let sql = "SELECT total(spent_tokens), total(spent_usd) FROM runs WHERE id >= ?1 AND id < ?1 || x'ff' \
                       AND NOT nested";
            let (tokens, usd): (f64, f64) = db.one(sql, [prefix], |row| Ok(row.try_into()?))?.unwrap_or_default();
            Ok(crate::policy::Spend { tokens: tokens as u64, usd })
        }))
    }

    #[cfg(feature = "web")]
    fn tap(&self, run_id: &str) -> crate::agent::journal::Tap {
        Box::new(self.live_listener(run_id))
    }

    fn clock(&self) -> Clock {
        Store::clock(self).clone()
    }
}

impl Store {
    /// `None` while another caller has the run, or an earlier turn of its conversation.
    async fn try_claim(&self, claim: &Claim<'_>) -> Result<Option<Opened>> {
        let Some(seat) = self.active().seat(claim.run_id, claim.token) else { return Ok(None) };
        let lease = self.lease().await?;
        // Made before the write, so that the claim is released even if this future is dropped.
        let mut journal = Owned::new(self.clone(), lease.clone(), seat, !claim.outer_runs.is_empty());
        let request = Request {
            id: claim.run_id.to_owned(),
            agent: claim.agent.to_owned(),
            conversation: claim.conversation.map(str::to_owned),
            must_exist: claim.must_exist,
            reopens: claim.reopens,
            managed: claim.managed,
            outer_runs: claim.outer_runs.iter().map(|&id| id.to_owned()).collect(),
            lease,
        };
        let granted = self.write(move |tx| request.grant(tx)).await?;
        journal
            .claimed(granted.as_ref().and_then(|granted| granted.owned), granted.as_ref().is_some_and(|it| it.reopens));
        let Some(Granted { records, earlier_turns, .. }) = granted else { return Ok(None) };
        self.watch_for_cancellations();
        let log = RunLog::replay(conversation::history(&earlier_turns)?, records.records()?);
        Ok(Some(Opened { log, journal: Box::new(journal) }))
    }
}

struct Request {
    id: String,
    agent: String,
    conversation: Option<String>,
    must_exist: bool,
    reopens: bool,
    managed: bool,
    outer_runs: Vec<String>,
    lease: Lease,
}

struct Granted {
    /// The run's key. A run at rest is only read, and gets no owner.
    owned: Option<i64>,
    /// It had failed, and the claim is not that of what manages it.
    reopens: bool,
    records: Journaled,
    earlier_turns: Vec<Journaled>,
}

impl Request {
    fn grant(&self, tx: &Tx<'_>) -> Outcome<Option<Granted>> {
        self.lease.check(tx)?;
        let Some(head) = Head::find(tx, &self.id)? else { return self.create(tx) };
        if head.agent != self.agent || self.conversation.is_some() && head.conversation != self.conversation {
            let clash =
                format!("the run `{}` exists, for another agent or conversation (agent `{}`)", self.id, head.agent);
            return Err(Error::invalid_request(clash).into());
        }
        if head.owner.is_some_and(|owner| owner != self.lease.owner()) && head.is_driven(tx, &self.lease)? {
            return Ok(None);
        }
        if head.cancel_asked {
            head.cancel(tx, super::control::CANCELLED)?;
            return self.grant(tx);
        }
        let status = if head.expire(tx)? { StoredStatus::Failed } else { head.status };
        let has_failed = matches!(status, StoredStatus::Failed | StoredStatus::Cancelled);
        let takes_over = status == StoredStatus::Running || has_failed && self.reopens;
        let records = Journaled::read(tx, head.key, 0)?;
        if self.must_exist && records.is_empty() {
            return Err(no_such_run(&self.id).into());
        }
        let mut earlier_turns = Vec::new();
        if let Some(conversation) = &head.conversation {
            if takes_over && conversation::latest_turn(tx, &self.agent, conversation)?.is_some_and(|id| id != self.id) {
                return Err(
                    Error::invalid_request(format!("the conversation has gone on since run `{}`", self.id)).into()
                );
            }
            earlier_turns = conversation::turns_before(tx, &self.agent, conversation, head.key)?;
        }
        if takes_over {
            let sql = "UPDATE runs SET owner = ?, status = ?, error = NULL WHERE key = ?";
            tx.run(sql, (self.lease.owner(), StoredStatus::Running, head.key))?;
        }
        let reopens = has_failed && !self.managed;
        Ok(Some(Granted { owned: takes_over.then_some(head.key), reopens, records, earlier_turns }))
    }

    fn create(&self, tx: &Tx<'_>) -> Outcome<Option<Granted>> {
        if self.must_exist {
            return Err(no_such_run(&self.id).into());
        }
        let mut earlier_turns = Vec::new();
        if let Some(conversation) = &self.conversation {
            if !self.end_latest_turn(tx, conversation)? {
                return Ok(None);
            }
            earlier_turns = conversation::turns_before(tx, &self.agent, conversation, i64::MAX)?;
        }
        // An agent between this one and the outermost may have no store, or another.
        let outer = self.outer_runs.iter().find_map(|id| Head::find(tx, id).transpose()).transpose()?.map(|it| it.key);
        let sql = "INSERT INTO runs (id, agent, conversation, status, owner, managed, nested, outer_run, created_at, \
                   updated_at) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?9)";
        let Self { id, agent, conversation, managed, .. } = self;
        let (status, owner, nested) = (StoredStatus::Running, self.lease.owner(), !self.outer_runs.is_empty());
        tx.run(sql, (id, agent, conversation, status, owner, managed, nested, outer, Micros(tx.now)))?;
        let owned = Some(tx.last_insert_rowid());
        Ok(Some(Granted { owned, reopens: false, records: Journaled::default(), earlier_turns }))
    }

    /// Makes way for a new turn, unless the latest is still being driven.
    fn end_latest_turn(&self, tx: &Tx<'_>, conversation: &str) -> Outcome<bool> {
        let Some(id) = conversation::latest_turn(tx, &self.agent, conversation)? else { return Ok(true) };
        let latest = Head::get(tx, &id)?;
        match latest.status {
            StoredStatus::Running if latest.is_driven(tx, &self.lease)? => return Ok(false),
            StoredStatus::Running if latest.owner.is_some() => {
                latest.cancel(tx, "the turn's process died, and the conversation went on")?;
            }
            StoredStatus::Running | StoredStatus::Waiting if !latest.expire(tx)? => {
                let message =
                    format!("the conversation's last turn, run `{id}`, is not over: decide on it or cancel it");
                let mut error = Error::new(ErrorCode::Waiting, message);
                error.context.run_id = Some(id);
                return Err(error.into());
            }
            _ => {}
        }
        Ok(true)
    }
}

/// Whether a live process drives the run of this id.
#[cfg(feature = "schedule")]
pub(crate) fn is_run_driven(tx: &Tx<'_>, lease: &Lease, id: &str) -> Outcome<bool> {
    Head::find(tx, id)?.map_or(Ok(false), |head| head.is_driven(tx, lease))
}

impl Head {
    /// Whether a live process drives the run. If not, its last owner can commit nothing more to it.
    pub(super) fn is_driven(&self, tx: &Tx<'_>, lease: &Lease) -> Outcome<bool> {
        match self.owner {
            Some(owner) if owner == lease.owner() => Ok(lease.runs().has(&self.id)),
            other => lease.is_held(tx, other),
        }
    }
}
