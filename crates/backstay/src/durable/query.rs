//! Reading stored runs, from any process.

use jiff::Timestamp;

use super::amend::no_such_run;
use crate::error::Result;
use crate::store::{Activity, Reads, RunFilter, RunSummary, Store, StoredRun, StoredStatus};

const DEFAULT_LIMIT: u32 = 50;

impl Store {
    /// Lists runs, newest first.
    pub async fn runs(&self, filter: RunFilter) -> Result<Vec<RunSummary>> {
        self.read(move |db| {
            let key_of = |id: &str| db.run(id)?.map(|run| run.key).ok_or_else(|| no_such_run(id));
            let before = filter.before.as_deref().map(key_of).transpose()?;
            db.summaries(&filter, before, filter.limit.unwrap_or(DEFAULT_LIMIT))
        })
        .await
    }

    /// How many runs have this status.
    pub async fn count_runs(&self, status: StoredStatus) -> Result<u64> {
        self.read(move |db| db.count_runs(status)).await
    }

    /// The summary of the run of this id.
    pub async fn run_summary(&self, run_id: &str) -> Result<Option<RunSummary>> {
        let id = run_id.to_owned();
        self.read(move |db| db.summary(&id)).await
    }

    /// The run of this id.
    pub async fn run(&self, run_id: &str) -> Result<Option<StoredRun>> {
        let id = run_id.to_owned();
        self.read(move |db| find_run(db, &id)).await
    }

    /// What the runs that began since this time came to, by hour and status. A sub-agent counts with its outer run.
    pub async fn activity(&self, since: Timestamp) -> Result<Vec<Activity>> {
        self.read(move |db| db.activity(since)).await
    }

    /// A run's records after the `from` that earlier calls gave. `None` if there is no such run.
    #[cfg(feature = "web")]
    pub(crate) async fn records_if_any(&self, run_id: &str, from: usize) -> Result<Option<Vec<crate::run::Record>>> {
        let id = run_id.to_owned();
        self.read(move |db| db.run(&id)?.map(|run| db.journal(run.key, from)?.records()).transpose()).await
    }

    /// The model call that the run has in flight in this process, now or later.
    #[cfg(feature = "web")]
    pub(crate) fn live_draft(&self, run_id: &str) -> crate::store::LiveDraft {
        self.active().drafts.get_or(run_id, std::sync::Arc::default)
    }
}

pub(crate) fn find_run(db: &dyn Reads, id: &str) -> Result<Option<StoredRun>> {
    let Some((run, summary)) = db.run(id)?.zip(db.summary(id)?) else { return Ok(None) };
    Ok(Some(StoredRun { summary, log: db.journal(run.key, 0)?.log()? }))
}
