//! The write of every step. All the appends that are waiting go to the server in one statement, which is one round trip
//! and one commit. `backstay.append` in the schema does the work.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use tokio::sync::oneshot;

use super::fault::storage;
use super::runs::commit_fields;
use super::values::{Columns, integer, json, params, unfit};
use super::worker::Worker;
use crate::error::Result;
use crate::store::backend::{Append, Appended};

pub(super) struct QueuedAppend {
    pub(super) append: Arc<Append>,
    /// `None` means that another transaction has the run locked, and nothing was written. Waiting for that lock would
    /// hold up the other runs of the group, and could deadlock.
    pub(super) reply: oneshot::Sender<Result<Option<Appended>>>,
}

pub(super) fn serve(worker: &mut Worker, queued_at: Instant, group: Vec<QueuedAppend>) {
    match send(worker, queued_at, &group) {
        Ok(verdicts) => {
            group.into_iter().zip(verdicts).for_each(|(queued, verdict)| drop(queued.reply.send(Ok(verdict))))
        }
        // One append that the server refuses must not fail the others.
        Err(error) if !error.retryable && group.len() > 1 => {
            group.into_iter().for_each(|queued| serve(worker, queued_at, vec![queued]));
        }
        Err(error) => group.into_iter().for_each(|queued| drop(queued.reply.send(Err(error.clone())))),
    }
}

/// An append is harmless to send again, so the answer to a lost commit is found by doing that.
fn send(worker: &mut Worker, queued_at: Instant, group: &[QueuedAppend]) -> Result<Vec<Option<Appended>>> {
    let now = worker.context.settings.clock.now();
    let describe = |QueuedAppend { append, .. }: &QueuedAppend| {
        let mut fields = commit_fields(append.run, &append.commit, now)?;
        fields.insert("owner".into(), append.owner.0.into());
        fields.insert("reopens".into(), append.reopens.into());
        json(&Value::Object(fields))
    };
    let commits = group.iter().map(describe).collect::<Result<Vec<_>>>()?;
    let records: Vec<_> = group.iter().map(|queued| queued.append.commit.records.as_deref()).collect();
    let lock_timeout = integer(worker.context.settings.busy_timeout.as_millis());
    let sql = "SELECT verdict FROM backstay.append($1, $2, $3) AS verdict";
    let rows =
        worker.patiently(queued_at, |connection| connection.query(sql, params![commits, records, lock_timeout]))?;
    worker.note_progress();
    if rows.len() != group.len() {
        return Err(storage("the store did not answer every append"));
    }
    let verdict = |name| match name {
        "written" => Ok(Some(Appended::Written { cancel_requested: false })),
        "written, cancel requested" => Ok(Some(Appended::Written { cancel_requested: true })),
        "lease lost" => Ok(Some(Appended::LeaseLost)),
        "not owner" => Ok(Some(Appended::NotOwner)),
        "locked" => Ok(None),
        other => Err(unfit("verdict", other)),
    };
    rows.iter().map(|row| verdict(row.value("verdict")?)).collect()
}
