//! Reading runs, which needs no worker.

use std::time::Duration;

use backstay::internal::run::RunLog;
use backstay::internal::store::{stored_run, summary_of};
use backstay::store::{RunFilter, RunSummary, StoredRun, StoredStatus};
use backstay::{Error, ErrorCode, Result};
use futures_util::{StreamExt, TryStreamExt, future::ready};
use jiff::Timestamp;
use serde::de::IgnoredAny;

use super::protocol::{Report, RunMemo};
use super::workflow::KIND;
use crate::fleet::{Execution, Fleet};

/// How long to wait for a worker's word on a run in progress, before going by the server's.
const LIVE_WAIT: Duration = Duration::from_secs(3);

impl Fleet {
    /// Lists runs: the unfinished ones, then the others, newest first. The list may lag by a moment, and has a running
    /// run's steps and usage as of its last start or wait.
    pub async fn runs(&self, filter: RunFilter) -> Result<Vec<RunSummary>> {
        let mut before = filter.before.as_deref();
        let mut is_wanted = |execution: &Execution<RunMemo>| {
            let run = &execution.memo.run;
            let is_past_page = before.is_none();
            before.take_if(|id| *id == run.id);
            is_past_page
                && filter.agent.as_ref().is_none_or(|agent| *agent == run.agent)
                && filter.status.is_none_or(|status| status == execution.status())
        };
        let wanted = self.list(KIND).try_filter(|execution| ready(is_wanted(execution)));
        let summaries = wanted.map_ok(|execution| self.summary(execution)).try_buffered(16);
        summaries.try_filter_map(|kept| ready(Ok(kept))).take(filter.limit.unwrap_or(50) as usize).try_collect().await
    }

    /// The run of this id, with its whole log. If no worker is there to ask, that of a run in progress is as of its
    /// last start or wait.
    pub async fn stored_run(&self, run_id: &str) -> Result<Option<StoredRun>> {
        let Some(mut execution) = self.find_run(run_id).await? else { return Ok(None) };
        let live = match execution.is_open() {
            true => tokio::time::timeout(LIVE_WAIT, self.live(run_id)).await.ok().and_then(Result::ok),
            false => None,
        };
        let is_attended = live.is_some();
        execution.memo = live.unwrap_or(execution.memo);
        let log = execution.memo.position.load(&self.objects.of("runs", run_id)).await?;
        let mut summary = summary_of(run_id, &execution.memo.run.agent, &log, Timestamp::now());
        if execution.is_cut_off() {
            (summary.status, summary.error) = (StoredStatus::Failed, Some(stopped_from_outside()));
        }
        summary.attended = is_attended && summary.status == StoredStatus::Running;
        Ok(Some(stored_run(summary, log)))
    }

    pub(crate) async fn execution(&self, run_id: &str) -> Result<Execution<RunMemo>> {
        self.find_run(run_id).await?.ok_or_else(|| no_such_run(run_id))
    }

    pub(crate) async fn find_run(&self, run_id: &str) -> Result<Option<Execution<RunMemo>>> {
        let Some(execution) = self.describe(self.workflow_id(run_id)).await? else { return Ok(None) };
        Ok((!self.is_forgotten(&execution).await?).then_some(execution))
    }

    /// A fire's run is deleted with its record, though Temporal may keep its workflow for longer.
    async fn is_forgotten(&self, execution: &Execution<RunMemo>) -> Result<bool> {
        let RunMemo { run, input, report, fire, .. } = &execution.memo;
        let (objects, key) = (self.objects.of("runs", &run.id), report.unwrap_or(*input));
        Ok(fire.is_some() && !execution.is_open() && objects.find::<IgnoredAny>(key).await?.is_none())
    }

    /// The report of the run's last start or rest, with the status that it has now.
    pub(crate) async fn report(&self, execution: &Execution<RunMemo>) -> Result<Report> {
        let run = &execution.memo.run;
        let mut report = match execution.memo.report {
            Some(key) => self.objects.of("runs", &run.id).get(key).await?,
            None => Report::of(run, &RunLog::default()),
        };
        report.summary.status = execution.status();
        report.summary.attended = report.summary.status == StoredStatus::Running;
        if report.summary.attended {
            (report.summary.error, report.summary.expires_at) = (None, None);
        }
        if execution.is_cut_off() {
            (report.summary.error, report.error) = (Some(stopped_from_outside()), Some(stopped_from_outside()));
        }
        Ok(report)
    }

    async fn summary(&self, execution: Execution<RunMemo>) -> Result<Option<RunSummary>> {
        match self.report(&execution).await {
            Err(_) if self.is_forgotten(&execution).await? => Ok(None),
            report => Ok(Some(report?.summary)),
        }
    }
}

impl Execution<RunMemo> {
    pub(crate) fn status(&self) -> StoredStatus {
        if self.is_cut_off() { StoredStatus::Failed } else { self.memo.status }
    }

    /// Its workflow closed without finishing it, so the memo does not name all that it did.
    pub(crate) fn is_cut_off(&self) -> bool {
        !self.is_open() && !self.memo.status.is_finished()
    }
}

pub(super) fn stopped_from_outside() -> Error {
    let message = "the run's workflow was terminated; its last calls are on no record, so it cannot be resumed";
    Error::new(ErrorCode::Storage, message)
}

pub(super) fn no_such_run(run_id: &str) -> Error {
    Error::not_found(format!("Temporal has no run `{run_id}`"))
}
