//! Checking, before a deploy, that the runs and jobs in progress can go on.

use backstay::Result;
use temporalio_client::{UntypedWorkflow, WorkflowHistory};
use temporalio_sdk::workflow_replayer::{WorkflowReplayer, WorkflowReplayerOptions};

use crate::fault::{invalid, temporal};
use crate::fleet::Fleet;
use crate::job::JobWorkflow;
use crate::run::RunWorkflow;

impl Fleet {
    /// The history of a workflow's latest execution, as JSON for [`replay`].
    pub async fn history(&self, workflow_id: &str) -> Result<Vec<u8>> {
        let workflow = self.client.get_workflow_handle::<UntypedWorkflow>(workflow_id);
        workflow.fetch_history(Default::default()).to_json().await.map_err(temporal)
    }
}

/// Checks that this version can go on with a run or job whose [history](Fleet::history) an earlier one wrote. It needs
/// no server, and performs nothing.
pub async fn replay(history: &[u8]) -> Result<()> {
    let history = WorkflowHistory::from_json(history).map_err(|error| invalid(format!("not a history: {error}")))?;
    let options = WorkflowReplayerOptions::new().register_workflow::<RunWorkflow>();
    let options = options.and_then(|options| options.register_workflow::<JobWorkflow>()).map_err(temporal)?;
    WorkflowReplayer::new(options.build()).map_err(temporal)?.replay_workflow(history).await.map_err(temporal)
}
