//! Registering, reading and controlling jobs, from any process.

use backstay::internal::job::{AgentJob, JobState, RECENT_RECORDS};
use backstay::schedule::{JobInfo, RunRecord};
use backstay::{Error, Result};
use futures_util::{StreamExt, TryStreamExt, future::ready, stream};
use jiff::Timestamp;
use temporalio_client::WorkflowHandle;
use temporalio_common::protos::temporal::api::enums::v1::WorkflowIdReusePolicy;

use super::JobWorkflow;
use super::archive::{Archive, Fire};
use super::protocol::{Command, JobInput};
use super::snapshot::Snapshot;
use super::workflow::KIND;
use crate::fault::{storage, temporal};
use crate::fleet::{Fleet, Start};
use crate::objects::{Key, ObjectSet};
use crate::run::Report;

/// A name that no job has is an `InvalidRequest` error that is not found. Reading needs no worker; pausing, resuming and triggering do.
impl Fleet {
    /// Every job, by name.
    pub async fn jobs(&self) -> Result<Vec<JobInfo>> {
        let open = self.list::<JobInput>(KIND).try_filter(|execution| ready(execution.is_open()));
        let jobs = open.map_ok(|execution| async move { self.job(&execution.memo.name).await });
        let mut jobs: Vec<_> = jobs.try_buffered(16).try_collect().await?;
        jobs.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(jobs)
    }

    /// The job of this name.
    pub async fn job(&self, name: &str) -> Result<JobInfo> {
        let (snapshot, recent) = self.read_job(name, RECENT_RECORDS).await?;
        Ok(snapshot.job.info(Timestamp::now(), recent.into_iter().map(|fire| fire.record)))
    }

    /// A job's latest records, newest first.
    pub async fn job_history(&self, name: &str, limit: usize) -> Result<Vec<RunRecord>> {
        let (_, fires) = self.read_job(name, limit).await?;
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
        let key = self.job_input(name).await?.snapshot;
        let objects = self.job_objects(name);
        self.job_handle(name).terminate(Default::default()).await.map_err(temporal)?;
        // Objects are deleted one by one, and not by their prefix, as a worker may be registering the name again.
        let Some(mut snapshot) = objects.find::<Snapshot>(key).await? else { return Ok(()) };
        self.forget(snapshot.drop_oldest(&objects, usize::MAX).await?).await?;
        for key in snapshot.archive.litter.into_iter().chain([key]) {
            objects.discard(key).await;
        }
        Ok(())
    }

    /// Starts the job's workflow, or gives the running one this schedule.
    pub(crate) async fn register(&self, job: &AgentJob) -> Result<()> {
        let name = &job.name;
        let objects = self.job_objects(name);
        let seed = uuid::Uuid::now_v7().as_u128() as u32;
        let mut state = JobState::new(name.clone(), job.schedule.clone(), Timestamp::now(), seed);
        state.agent = Some(job.agent.name().to_owned());
        let snapshot = objects.put(&Snapshot { job: state, archive: Archive::default() }).await?;
        let input = &JobInput { name: name.clone(), takeover: self.takeover, snapshot };
        let start = Start {
            kind: KIND,
            workflow_id: self.job_workflow_id(name),
            input,
            memo: input,
            reuse: WorkflowIdReusePolicy::AllowDuplicate,
            request_id: Key::new().to_string(),
        };
        if self.start_workflow(start).await? {
            return Ok(());
        }
        objects.discard(snapshot).await;
        let define = Command::Define(Box::new(job.schedule.clone()));
        self.job_handle(name).signal(JobWorkflow::tell, define, Default::default()).await.map_err(temporal)
    }

    /// The id of a job's workflow.
    pub fn job_workflow_id(&self, name: &str) -> String {
        format!("{}/job/{name}", self.queue)
    }

    pub(super) fn job_objects(&self, name: &str) -> ObjectSet {
        self.objects.of("jobs", name)
    }

    /// The fire's record, with its output.
    pub(super) async fn whole_record(&self, Fire { mut record, driver, .. }: Fire) -> Result<RunRecord> {
        if let (None, Some(key)) = (&record.output, driver.report) {
            // The bucket's own rules may have expired it.
            let report = self.objects.of("runs", &record.fire_id).find::<Report>(key).await?;
            record.output = report.and_then(|report| report.output);
        }
        Ok(record)
    }

    async fn ask(&self, name: &str, command: Command) -> Result<Option<RunRecord>> {
        self.job_input(name).await?;
        let handle = self.job_handle(name);
        self.answered(handle.execute_update(JobWorkflow::ask, command, Default::default())).await?.map_err(temporal)
    }

    /// The job's latest snapshot, and up to `limit` of its fires.
    async fn read_job(&self, name: &str, limit: usize) -> Result<(Snapshot, Vec<Fire>)> {
        let objects = self.job_objects(name);
        let mut key = self.job_input(name).await?.snapshot;
        loop {
            let read = async {
                let snapshot: Snapshot = objects.get(key).await?;
                let fires = snapshot.history(&objects, limit).await?;
                Ok((snapshot, fires))
            };
            let error = match read.await {
                Ok(found) => return Ok(found),
                Err(error) => error,
            };
            // Ticks delete the objects that they have replaced, so a failed read is repeated if there has been one.
            let latest = self.job_input(name).await?.snapshot;
            if latest == key {
                return Err(error);
            }
            key = latest;
        }
    }

    async fn job_input(&self, name: &str) -> Result<JobInput> {
        let open = self.describe(self.job_workflow_id(name)).await?.filter(|execution| execution.is_open());
        open.map(|execution| execution.memo).ok_or_else(|| Error::not_found(format!("no job is named {name:?}")))
    }

    fn job_handle(&self, name: &str) -> WorkflowHandle<temporalio_client::Client, JobWorkflow> {
        self.client.get_workflow_handle(self.job_workflow_id(name))
    }
}
