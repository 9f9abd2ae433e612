//! The connection to Temporal, and the calls that runs and jobs share.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use backstay::Result;
use backstay::internal::secret::SecretRegistry;
use futures_util::{Stream, StreamExt, TryStreamExt, future};
use serde::Serialize;
use serde::de::DeserializeOwned;
use temporalio_client::envconfig::LoadClientConfigProfileOptions;
use temporalio_client::errors::WorkflowInteractionError;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, IntoRequest};
use temporalio_client::{Client, ClientOptions, ConnectionOptions, NamespacedClient};
use temporalio_client::{UntypedWorkflow, WorkflowExecutionStatus};
use temporalio_common::envconfig::load_client_config_profile;
use temporalio_common::protos::temporal::api::common::v1::{Memo, Payload, Payloads, WorkflowType};
use temporalio_common::protos::temporal::api::enums::v1::{PendingActivityState, WorkflowIdReusePolicy};
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflowservice::v1::{
    DescribeTaskQueueRequest, StartWorkflowExecutionRequest,
};

use crate::fault::{configuration, root_cause, storage, temporal};
use crate::objects::Objects;
use crate::workflow::MEMO;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A workflow task does no I/O, so one that takes longer than this has been lost. A busy server does lose some.
const LONGEST_WORKFLOW_TASK: Duration = Duration::from_secs(10);

/// A task queue on a Temporal server, with its [`Objects`]. Clones share one connection.
#[derive(Clone)]
pub struct Fleet {
    pub(crate) client: Client,
    pub(crate) objects: Objects,
    pub(crate) queue: String,
    pub(crate) takeover: Duration,
    pub(crate) patience: Duration,
    /// The agents whose secrets are removed from decisions.
    pub(crate) secrets: SecretRegistry,
}

/// Builds a [`Fleet`].
#[derive(Debug)]
#[must_use]
pub struct FleetBuilder {
    objects: Objects,
    address: Option<String>,
    queue: String,
    takeover: Duration,
    patience: Duration,
}

impl FleetBuilder {
    /// The server, as `HOST:PORT`. Default: that of Temporal's own settings.
    pub fn address(mut self, address: impl Into<String>) -> Self {
        self.address = Some(address.into());
        self
    }

    /// The task queue. All of its workers have the same agents and jobs. Default: `backstay`.
    pub fn task_queue(mut self, name: impl Into<String>) -> Self {
        self.queue = name.into();
        self
    }

    /// How long a worker may be silent before its work counts as lost, in the runs and jobs that this process starts.
    /// From 2 s to 2 min. Default: 15 s.
    pub fn takeover_after(mut self, silence: Duration) -> Self {
        self.takeover = silence;
        self
    }

    /// How long a call waits while the server, the objects or every worker is away, before it fails with `Storage`. The run or job
    /// goes on when they are back. Default: 60 s.
    pub fn patience(mut self, wait: Duration) -> Self {
        self.patience = wait;
        self
    }

    /// Connects. The namespace, TLS and API key come from the `TEMPORAL_*` variables and `temporal.toml`.
    pub async fn connect(self) -> Result<Fleet> {
        let Self { objects, address, queue, takeover, patience } = self;
        if queue.is_empty() || !queue.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
            return Err(configuration("a task queue's name has only letters, digits, `-`, `_` and `.`"));
        }
        if !(Duration::from_secs(2)..=Duration::from_secs(120)).contains(&takeover) {
            return Err(configuration("the time until another worker takes over is from 2 s to 2 min"));
        }
        let unusable = |error| configuration(format!("Temporal's settings: {error}"));
        let mut profile =
            load_client_config_profile(LoadClientConfigProfileOptions::default(), None).map_err(unusable)?;
        profile.address = address.or(profile.address);
        let namespace = ClientOptions::new(profile.namespace.as_deref().unwrap_or("default")).build();
        let options = ConnectionOptions::try_from(profile).map_err(unusable)?;
        let server = options.target.origin().ascii_serialization();
        let unreachable = |cause: &str| storage(format!("cannot connect to Temporal at {server}: {cause}"));
        let client = match tokio::time::timeout(CONNECT_TIMEOUT, Client::connect(options, namespace)).await {
            Ok(connected) => connected.map_err(|error| unreachable(&root_cause(&error)).with_source(error))?,
            Err(_) => return Err(unreachable(&format!("no answer in {CONNECT_TIMEOUT:?}"))),
        };
        let objects = objects.for_fleet(&client.namespace(), &queue);
        Ok(Fleet { client, objects, queue, takeover, patience, secrets: SecretRegistry::default() })
    }
}

/// The latest execution of a workflow, as the server has it. Reading it needs no worker.
pub(crate) struct Execution<T> {
    pub(crate) id: String,
    pub(crate) status: WorkflowExecutionStatus,
    pub(crate) memo: T,
    /// Why an activity that waits to be tried again last failed.
    pub(crate) hold_up: Option<String>,
}

impl<T> Execution<T> {
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.status, WorkflowExecutionStatus::Running | WorkflowExecutionStatus::ContinuedAsNew)
    }
}

/// A workflow to start.
pub(crate) struct Start<'a, Input, Memo> {
    pub(crate) kind: &'a str,
    pub(crate) workflow_id: String,
    pub(crate) input: &'a Input,
    pub(crate) memo: &'a Memo,
    pub(crate) reuse: WorkflowIdReusePolicy,
    /// The server starts only one execution for it, even if that has ended before the next request arrives.
    pub(crate) request_id: String,
}

impl Fleet {
    /// Starts to describe a fleet that keeps its messages in `objects`.
    pub fn builder(objects: Objects) -> FleetBuilder {
        FleetBuilder {
            objects,
            address: None,
            queue: "backstay".to_owned(),
            takeover: Duration::from_secs(15),
            patience: Duration::from_secs(60),
        }
    }

    /// The id of a run's workflow, by which Temporal's own tools find it.
    pub fn workflow_id(&self, run_id: &str) -> String {
        format!("{}/run/{run_id}", self.queue)
    }

    /// Whether a worker has asked the server for work in the last two minutes.
    pub async fn has_workers(&self) -> Result<bool> {
        let request = DescribeTaskQueueRequest {
            namespace: self.client.namespace(),
            task_queue: Some(self.task_queue()),
            ..DescribeTaskQueueRequest::default()
        };
        let queue = self.client.clone().describe_task_queue(request.into_request()).await.map_err(temporal)?;
        let since = jiff::Timestamp::now().as_second() - 120;
        Ok(queue.get_ref().pollers.iter().any(|poller| poller.last_access_time.is_some_and(|at| at.seconds > since)))
    }

    fn task_queue(&self) -> TaskQueue {
        TaskQueue { name: self.queue.clone(), ..TaskQueue::default() }
    }

    /// Returns false if the id is taken. The SDK's own call cannot set a request's id.
    pub(crate) async fn start_workflow(&self, start: Start<'_, impl Serialize, impl Serialize>) -> Result<bool> {
        let request = StartWorkflowExecutionRequest {
            namespace: self.client.namespace(),
            identity: self.client.identity(),
            workflow_id: start.workflow_id,
            workflow_type: Some(WorkflowType { name: start.kind.to_owned() }),
            task_queue: Some(self.task_queue()),
            input: Some(Payloads { payloads: vec![payload(start.input)?] }),
            memo: Some(Memo { fields: HashMap::from([(MEMO.to_owned(), payload(start.memo)?)]) }),
            workflow_task_timeout: self.takeover.min(LONGEST_WORKFLOW_TASK).try_into().ok(),
            workflow_id_reuse_policy: start.reuse.into(),
            request_id: start.request_id,
            ..StartWorkflowExecutionRequest::default()
        };
        match self.client.clone().start_workflow_execution(request.into_request()).await {
            Ok(_) => Ok(true),
            Err(status) if status.code() == Code::AlreadyExists => Ok(false),
            Err(status) => Err(temporal(status)),
        }
    }

    pub(crate) async fn describe<T>(&self, workflow_id: String) -> Result<Option<Execution<T>>>
    where
        T: DeserializeOwned + 'static,
    {
        match self.client.get_workflow_handle::<UntypedWorkflow>(workflow_id).describe(Default::default()).await {
            Ok(it) => {
                let waiting =
                    it.raw().pending_activities.iter().filter(|it| it.state() == PendingActivityState::Scheduled);
                let hold_up = waiting.filter_map(|it| it.last_failure.as_ref()).map(|it| it.message.clone()).next();
                Ok(Some(Execution {
                    id: it.run_id().to_owned(),
                    status: it.status(),
                    memo: memo(&it.memo())?,
                    hold_up,
                }))
            }
            Err(WorkflowInteractionError::NotFound(status)) if !status.message().starts_with("Namespace") => Ok(None),
            Err(error) => Err(temporal(error)),
        }
    }

    /// This queue's workflows of one kind: the open ones, then the others, newest first. It may lag by a moment.
    pub(crate) fn list<T>(&self, kind: &str) -> impl Stream<Item = Result<Execution<T>>> + use<T>
    where
        T: DeserializeOwned + 'static,
    {
        let query =
            format!("WorkflowType = '{kind}' AND TaskQueue = '{}' AND ExecutionStatus != 'ContinuedAsNew'", self.queue);
        let mut seen = HashSet::new();
        let all = self.client.list_workflows(query, Default::default()).map_err(temporal);
        all.try_filter(move |it| future::ready(seen.insert(it.id().to_owned()))).map(|listed| {
            let it = listed?;
            Ok(Execution { id: it.run_id().to_owned(), status: it.status(), memo: memo(&it.memo())?, hold_up: None })
        })
    }

    /// Bounds a call that only a worker can answer.
    pub(crate) async fn answered<T>(&self, call: impl Future<Output = T>) -> Result<T> {
        tokio::time::timeout(self.patience, call).await.map_err(|_| self.no_worker())
    }

    pub(crate) fn no_worker(&self) -> backstay::Error {
        let Self { queue, patience, .. } = self;
        storage(format!(
            "no worker on the task queue `{queue}` answered in {patience:?}; its work goes on once one does"
        ))
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fleet").field("task_queue", &self.queue).finish_non_exhaustive()
    }
}

fn payload(value: &impl Serialize) -> Result<Payload> {
    let metadata = HashMap::from([("encoding".to_owned(), b"json/plain".to_vec())]);
    Ok(Payload { metadata, data: serde_json::to_vec(value).map_err(temporal)?, ..Payload::default() })
}

fn memo<T: DeserializeOwned + 'static>(memo: &temporalio_client::Memo) -> Result<T> {
    memo.get(MEMO).map_err(temporal)?.ok_or_else(|| storage("the workflow of that id is not one of backstay's"))
}
