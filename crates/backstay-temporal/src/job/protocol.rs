//! What a job's workflow, activities and clients tell each other. It ends up in a history, so it holds no prompt, output
//! or error.

use std::time::Duration;

use backstay::schedule::{RunRecord, Schedule};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::objects::Key;

/// The workflow's input and memo.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JobInput {
    pub(super) name: String,
    pub(super) takeover: Duration,
    #[serde(rename = "ledger")]
    pub(super) snapshot: Key,
}

/// What a client, a worker or a run asks of a job. The next tick carries it out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    Define(Box<Schedule>),
    Pause,
    Resume,
    Trigger,
    /// Someone has resumed the run of this fire. The run repeats this at each change, with the key that names the resume.
    Follow(String, Key),
}

/// The input of the tick's activity.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Tick {
    pub(super) job: JobInput,
    pub(super) commands: Vec<Command>,
}

/// The result of the tick's activity.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ticked {
    #[serde(rename = "ledger")]
    pub(super) snapshot: Key,
    /// For each command, the record of the fire that it queued or the slots that it skipped.
    pub(super) replies: Vec<Option<RunRecord>>,
    pub(super) orders: Vec<Order>,
    /// An object with the records that the job's callbacks are to hear of.
    pub(super) news: Option<Key>,
    pub(super) wake: Option<Timestamp>,
}

/// What to do with a fire's run once the workflow has accepted a tick. Doing it twice changes nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Order {
    Launch(String),
    Retry {
        fire_id: String,
        attempt: u32,
        until: Option<Timestamp>,
    },
    Cancel(String),
    /// These fires have left the history.
    Forget(Vec<String>),
}
