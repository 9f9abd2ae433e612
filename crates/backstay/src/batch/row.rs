use crate::error::Result;
use crate::model::ToolResult;
use crate::run::AgentRun;

/// One input's outcome.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row {
    /// The input's key.
    pub key: String,
    /// The id of its run.
    pub run_id: String,
    /// The answer or the failure. A row that waits for a person has the code `Waiting`.
    pub result: Result<AgentRun>,
    /// The results that told the model of a call whose outcome is unknown, whether or not the row then succeeded.
    pub unknown_outcomes: Vec<ToolResult>,
    /// The outcome was in the store already, and cost nothing now.
    pub replayed: bool,
}
