//! What the state machine asks for.

use serde::{Deserialize, Serialize};

/// What a driver does next. A `usize` is a position among the tool calls of the latest reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Ask the model.
    CallModel,
    /// Fill in the call's arguments, and ask its tool's predicate whether a person must approve it.
    CheckApproval(usize),
    /// Commit `ToolStarted`, then run the tool.
    StartTool(usize),
    /// Give the call a result without running it.
    Answer(usize, SkipReason),
    /// Wait for a running tool.
    AwaitTools,
    /// The run has failed: cancel the running tools and enter their outcomes.
    CancelTools,
    /// Enter `Suspended`.
    Suspend,
    /// Enter `Failed`.
    Fail(Failure),
    /// Nothing: the run is over, or waits for a person.
    Rest(RunStatus),
}

/// Why a call is answered without running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SkipReason {
    /// Its tool, arguments or upstream call is wrong or missing.
    Rejected,
    /// The call at this position, which it depends on, did not succeed.
    UpstreamFailed(usize),
    /// An identical call has an unknown outcome.
    WouldRepeat,
    /// It is identical to the call at this position, which has its result.
    Duplicate(usize),
    /// It was running when its process died, and its policy is to tell the model.
    Lost,
    /// A person denied it or supplied its result.
    Decided,
    /// Its upstream took longer than `dependency_wait_timeout`. The driver, which has the clock, says so.
    WaitedTooLong,
}

/// Why the state machine ends a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    /// The model is not done at the step cap.
    MaxSteps,
    /// This call failed under `FailFast`.
    Tool(usize),
    /// The model made this call again, after it was told that it keeps failing.
    Repeated(usize),
    /// The model's last reply was unusable, and it has had all its tries.
    BadReply,
}

/// Whether a run is going, waiting or over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    /// It has more to do.
    Running,
    /// It waits for a person.
    Waiting,
    /// It has its answer.
    Succeeded,
    /// It failed or was cancelled.
    Failed,
}
