//! What a driver that keeps runs elsewhere shares with the store. It may change in any release.

use jiff::Timestamp;

use super::rows::{in_brief, title};
use super::{RunSummary, StoredRun, StoredStatus};
use crate::run::RunLog;

/// The summary of a log that is kept elsewhere. One with no records yet is dated `now`.
pub fn summary_of(run_id: &str, agent: &str, log: &RunLog, now: Timestamp) -> RunSummary {
    let (status, first) = (StoredStatus::of(log), log.records().first());
    RunSummary {
        run_id: run_id.to_owned(),
        agent: agent.to_owned(),
        conversation: None,
        status,
        attended: false,
        title: first.map(|started| title(&started.body.messages)).unwrap_or_default(),
        created_at: first.map_or(now, |record| record.at),
        updated_at: log.records().last().map_or(now, |record| record.at),
        expires_at: log.machine().suspended_until().filter(|_| status == StoredStatus::Waiting),
        steps: log.machine().steps(),
        usage: log.usage(),
        error: status.is_finished().then(|| log.error()).flatten().map(in_brief),
    }
}

/// A run that is kept elsewhere.
pub fn stored_run(summary: RunSummary, log: RunLog) -> StoredRun {
    StoredRun { summary, log }
}

/// A run's journal.
pub fn log_of(run: &StoredRun) -> &RunLog {
    &run.log
}
