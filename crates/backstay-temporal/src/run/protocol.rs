//! What a run's workflow, activities and clients tell each other. All but [`Report`] ends up in a history, so it holds
//! no text from a user, a model or a tool, and a change to it must still read the histories of runs in progress.

use std::time::Duration;

use backstay::internal::job::output_of;
use backstay::internal::run::{Entry, Failure, Machine, RunLog, SkipReason, Verdict};
use backstay::internal::store::summary_of;
use backstay::model::{Digest, EffectiveBound};
use backstay::store::{RunSummary, StoredStatus};
use backstay::{Error, ErrorCode, Outcome};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::journal::Position;
use super::request::Overrides;
use crate::objects::Key;

/// What clients need to know of a run. The workflow publishes it as its memo when the run starts, waits or ends.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RunMemo {
    pub(super) run: Identity,
    /// The object that holds the run's input.
    #[serde(rename = "question")]
    pub(super) input: Key,
    pub(super) digest: Digest,
    pub(super) takeover: Duration,
    pub(super) position: Position,
    pub(crate) status: StoredStatus,
    pub(crate) report: Option<Key>,
    pub(crate) fire: Option<Fire>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Identity {
    pub(super) id: String,
    pub(super) agent: String,
    pub(super) overrides: Overrides,
}

/// The attempt of a job's fire that a run is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fire {
    pub(crate) job_workflow: String,
    pub(crate) attempt: u32,
    /// When a retry is cut off.
    pub(crate) until: Option<Timestamp>,
    /// Names the resume, if someone made this try and the job did not.
    pub(crate) resume: Option<Key>,
}

/// The input of the workflow, and all that it holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct State {
    #[serde(rename = "standing")]
    pub(super) memo: RunMemo,
    pub(super) machine: Machine,
    /// The work that starts or reopens the run, before the machine is asked for an action.
    pub(super) opening: Option<Work>,
    pub(super) dependency_wait: Duration,
}

/// The input of an activity.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(super) run: Identity,
    pub(super) position: Position,
    pub(super) work: Work,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) until: Option<Timestamp>,
    /// How often the workflow has had it [`Declined`](Performed::Declined).
    pub(super) declined: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Work {
    Start(Key),
    Reopen,
    Resume,
    CallModel,
    CheckApproval(usize),
    CallTool(usize),
    Answer(usize, SkipReason),
    /// The call keeps losing its worker, and is not tried again.
    GiveUp(usize),
    Suspend,
    Fail(Failure),
    Cancel,
    TimeOut(EffectiveBound),
    /// Nobody has decided by this time.
    Expire(Timestamp),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Performed {
    Done(Done),
    /// Nothing was done, so it is safe to ask again.
    Declined,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Done {
    pub(super) commit: Key,
    pub(super) entries: Vec<Entry>,
    /// The run has used up this bound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) overdue: Option<EffectiveBound>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) opened: Option<Opened>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Opened {
    pub(super) report: Key,
    pub(super) dependency_wait: Duration,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Rested {
    pub(super) report: Key,
    pub(super) code: Option<ErrorCode>,
}

/// A person's decision, whose text is in `commit`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Decided {
    pub(super) commit: Key,
    /// The end of the wait that it answers, which tells that wait from a later one.
    pub(super) wait: Option<Timestamp>,
    pub(super) call: usize,
    pub(super) verdict: Verdict,
}

/// An object with what lists and jobs need of a run, to spare them its log.
#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) summary: RunSummary,
    pub(crate) output: Option<Value>,
    pub(crate) error: Option<Error>,
}

impl Report {
    pub(super) fn of(run: &Identity, log: &RunLog) -> Self {
        let output = match log.outcome(&run.id) {
            Some(Ok(Outcome::Finished(run))) => Some(output_of(run)),
            _ => None,
        };
        let mut error = log.error().cloned();
        error.iter_mut().for_each(|error| error.context.run_id = Some(run.id.clone()));
        Self { summary: summary_of(&run.id, &run.agent, log, Timestamp::now()), output, error }
    }
}
