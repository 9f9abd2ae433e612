//! Registering, reading and controlling jobs, from any process.

use backstay::Result;
use backstay::schedule::driver::Job;
use backstay::schedule::{JobInfo, RunRecord};
use futures_util::{StreamExt, TryStreamExt, future::ready, stream};
use jiff::Timestamp;
use temporalio_client::WorkflowHandle;
use temporalio_common::protos::temporal::api::enums::v1::WorkflowIdReusePolicy;

use super::JobWorkflow;
use super::ledger::{Fire, Ledger};
use super::protocol::{Command, Standing};
use super::workflow::KIND;
use crate::fault::{invalid, storage, temporal};
use crate::fleet::{Fleet, Start};
use crate::objects::Key;
use crate::run::Report;

/// A name that no job has is an `InvalidRequest` error. Reading needs no worker; pausing, resuming and triggering do.
impl Fleet {
    /// Every job, by name.
    pub async fn jobs(&self) -> Result<Vec<JobInfo>> {
        let open = self.list::<Standing>(KIND).try_filter(|execution| ready(execution.is_open()));
        let jobs = open.map_ok(|execution| async move { self.job(&execution.memo.name).await });
        let mut jobs: Vec<_> = jobs.try_buffered(16).try_collect().await?;
        jobs.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(jobs)
    }

    /// The job of this name.
    pub async fn job(&self, name: &str) -> Result<JobInfo> {
        self.ledger(name).await?.info(&self.objects.shelf("jobs", name)).await
    }

    /// A job's latest records, newest first.
    pub async fn job_history(&self, name: &str, limit: usize) -> Result<Vec<RunRecord>> {
        let fires = self.ledger(name).await?.history(&self.objects.shelf("jobs", name), limit).await?;
        stream::iter(fires).map(|fire| self.whole_record(fire)).buffered(16).try_collect().await
    }

    /// Holds back a job's scheduled fires. Fires that are already due, and manual ones, run.
    pub async fn pause_job(&self, name: &str) -> Result<()> {
        self.ask(name, Command::Pause).await.map(drop)
    }

    /// Continues a paused job from now. The slots that passed meanwhile are skipped, and their record is returned.
    pub async fn resume_job(&self, name: &str) -> Result<Option<RunRecord>> {
        self.ask(name, Command::Resume).await
    }

    /// Queues a fire outside the schedule, and returns its record: pending, or skipped by the overlap policy.
    pub async fn trigger_job(&self, name: &str) -> Result<RunRecord> {
        self.ask(name, Command::Trigger).await?.ok_or_else(|| storage("the job gave no record of the fire"))
    }

    /// Ends a job and deletes its history, with the runs. A fire in progress goes on as a run. A worker that starts with the job
    /// registers it afresh.
    pub async fn remove_job(&self, name: &str) -> Result<()> {
        let (key, shelf) = (self.standing(name).await?.ledger, self.objects.shelf("jobs", name));
        self.job_handle(name).terminate(Default::default()).await.map_err(temporal)?;
        // Not the whole shelf: a worker may be registering the name again.
        let Some(mut ledger) = shelf.find::<Ledger>(key).await? else { return Ok(()) };
        self.forget(ledger.empty(&shelf).await?).await?;
        for key in ledger.litter.into_iter().chain([key]) {
            shelf.discard(key).await;
        }
        Ok(())
    }

    pub(crate) async fn register(&self, job: &Job) -> Result<()> {
        let (name, shelf) = (&job.name, self.objects.shelf("jobs", &job.name));
        let seed = uuid::Uuid::now_v7().as_u128() as u32;
        let mut ledger = Ledger::new(name, job.schedule.clone(), Timestamp::now(), seed);
        ledger.agent = job.agent.name().to_owned();
        let input = &Standing { name: name.clone(), takeover: self.takeover, ledger: shelf.put(&ledger).await? };
        let (workflow_id, reuse) = (self.job_workflow_id(name), WorkflowIdReusePolicy::AllowDuplicate);
        let start = Start { kind: KIND, workflow_id, input, memo: input, reuse, request_id: Key::new().to_string() };
        if self.start_workflow(start).await? {
            return Ok(());
        }
        shelf.discard(input.ledger).await;
        let define = Command::Define(Box::new(job.schedule.clone()));
        self.job_handle(name).signal(JobWorkflow::tell, define, Default::default()).await.map_err(temporal)
    }

    /// The id of a job's workflow.
    pub fn job_workflow_id(&self, name: &str) -> String {
        format!("{}/job/{name}", self.queue)
    }

    pub(super) async fn whole_record(&self, Fire { mut record, report, .. }: Fire) -> Result<RunRecord> {
        if let Some(key) = report {
            // The bucket's own rules may have expired it.
            let report = self.objects.shelf("runs", &record.fire_id).find::<Report>(key).await?;
            record.output = report.and_then(|report| report.output);
        }
        Ok(record)
    }

    async fn ask(&self, name: &str, command: Command) -> Result<Option<RunRecord>> {
        self.standing(name).await?;
        let handle = self.job_handle(name);
        self.answered(handle.execute_update(JobWorkflow::ask, command, Default::default())).await?.map_err(temporal)
    }

    async fn ledger(&self, name: &str) -> Result<Ledger> {
        let mut key = self.standing(name).await?.ledger;
        loop {
            let read = self.objects.shelf("jobs", name).get(key).await;
            // Ticks delete the ledgers that they have replaced.
            let latest = if read.is_ok() { key } else { self.standing(name).await?.ledger };
            if std::mem::replace(&mut key, latest) == latest {
                return read;
            }
        }
    }

    async fn standing(&self, name: &str) -> Result<Standing> {
        let open = self.describe(self.job_workflow_id(name)).await?.filter(|execution| execution.is_open());
        open.map(|execution| execution.memo).ok_or_else(|| invalid(format!("no job is named {name:?}")))
    }

    fn job_handle(&self, name: &str) -> WorkflowHandle<temporalio_client::Client, JobWorkflow> {
        self.client.get_workflow_handle(self.job_workflow_id(name))
    }
}
