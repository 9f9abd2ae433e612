//! What lists show of stored runs.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorCode};
use crate::model::{Message, Role, ToolResult, Usage};
use crate::run::{RunLog, RunStatus};

/// The message in the summary of a run that someone cancelled by its id.
pub(crate) const CANCELLED_ON_REQUEST: &str = "cancelled through the store";

/// Where a stored run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StoredStatus {
    /// It has more to do. [`RunSummary::attended`] says whether a process is doing it.
    Running,
    /// It waits for a person.
    Waiting,
    /// It has its answer.
    Succeeded,
    /// It failed.
    Failed,
    /// It was cancelled.
    Cancelled,
}

impl StoredStatus {
    /// Every status.
    pub const ALL: [Self; 5] = [Self::Running, Self::Waiting, Self::Succeeded, Self::Failed, Self::Cancelled];

    /// The status that a log stands for.
    pub(crate) fn of(log: &RunLog) -> Self {
        match log.machine().status() {
            RunStatus::Waiting if log.machine().undecided().next().is_some() => Self::Waiting,
            RunStatus::Running | RunStatus::Waiting => Self::Running,
            RunStatus::Succeeded => Self::Succeeded,
            RunStatus::Failed if log.error().is_some_and(|error| error.code == ErrorCode::Cancelled) => Self::Cancelled,
            RunStatus::Failed => Self::Failed,
        }
    }

    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    /// Whether the run is over, short of a resume.
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting)
    }
}

/// One line of a list of runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunSummary {
    /// The run's id.
    pub run_id: String,
    /// Its agent's name.
    pub agent: String,
    /// The conversation that it is a turn of.
    pub conversation: Option<String>,
    /// The name of the job that it is a fire of.
    #[serde(default)]
    pub job: Option<String>,
    /// The name of the batch that it is a row of.
    #[serde(default)]
    pub batch: Option<String>,
    /// For a sub-agent's run, the id of the run that it works for.
    #[serde(default)]
    pub outer_run: Option<String>,
    /// Where it stands.
    pub status: StoredStatus,
    /// A live process is driving it. A running run that is not attended waits to be recovered.
    pub attended: bool,
    /// It has more to do, but recovery has no agent of its name, and no other process has taken it up.
    #[serde(default)]
    pub agent_missing: bool,
    /// The start of its prompt.
    pub title: String,
    /// When it began.
    pub created_at: Timestamp,
    /// When it last committed anything. While it runs, this can lag by a second.
    pub updated_at: Timestamp,
    /// Until when it waits for a person.
    pub expires_at: Option<Timestamp>,
    /// The model calls that it has completed.
    pub steps: u32,
    /// What it has used.
    pub usage: Usage,
    /// The results that told the model of a call whose outcome is unknown.
    #[serde(default)]
    pub unknown_outcomes: Vec<ToolResult>,
    /// Why it failed, in brief. [`StoredRun::error`](crate::store::StoredRun::error) has the whole.
    pub error: Option<Error>,
}

impl RunSummary {
    /// Takes a summary as its row has it, and drops what an earlier status left there.
    pub(super) fn fitted_to_status(mut self, cancel_requested: bool) -> Self {
        self.agent_missing &= self.status == StoredStatus::Running;
        self.error = self.error.filter(|_| self.status.is_finished());
        if let Some(error) = self.error.as_mut().filter(|_| self.status == StoredStatus::Cancelled && cancel_requested)
        {
            // The run's driver saw only that its token fired, and could not record why.
            error.message = CANCELLED_ON_REQUEST.to_owned();
        }
        self
    }
}

/// Which runs to list. The default is the newest 50.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunFilter {
    /// Only this agent's.
    pub agent: Option<String>,
    /// Only those with this status.
    pub status: Option<StoredStatus>,
    /// Only those older than the run of this id, which is how to ask for the next page.
    pub before: Option<String>,
    /// At most this many.
    pub limit: Option<u32>,
}

/// The runs that began in one hour and have one status now.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Activity {
    /// The start of the hour, in UTC.
    pub hour: Timestamp,
    /// Where they stand.
    pub status: StoredStatus,
    /// How many they are.
    pub runs: u32,
    /// Their input and output tokens, as far as those are known.
    pub tokens: u64,
    /// Their cost in US dollars, as far as it is known.
    pub cost_usd: Option<f64>,
    /// How many of them did work whose cost is not known.
    pub unpriced: u32,
}

/// The summary of a log that is kept elsewhere. A log with no records yet is dated `now`.
pub fn summary_of(run_id: &str, agent: &str, log: &RunLog, now: Timestamp) -> RunSummary {
    RunSummary {
        run_id: run_id.to_owned(),
        agent: agent.to_owned(),
        conversation: None,
        job: None,
        batch: None,
        outer_run: None,
        status: StoredStatus::of(log),
        attended: false,
        agent_missing: false,
        title: title(log),
        created_at: log.records().first().map_or(now, |record| record.at),
        updated_at: log.records().last().map_or(now, |record| record.at),
        expires_at: expiry_of(log),
        steps: log.machine().steps(),
        usage: log.usage(),
        unknown_outcomes: log.unknown_outcomes(),
        error: brief_error(log),
    }
}

pub(super) fn title(log: &RunLog) -> String {
    let input = log.records().first().map_or(&[][..], |started| &started.body.messages);
    let prompt = input.iter().rfind(|message| message.role() == Role::User).map(Message::text);
    prompt.unwrap_or_default().chars().take(160).collect()
}

pub(super) fn expiry_of(log: &RunLog) -> Option<Timestamp> {
    log.machine().suspended_until().filter(|_| StoredStatus::of(log) == StoredStatus::Waiting)
}

/// The error of a finished run, cut to what a list shows.
pub(super) fn brief_error(log: &RunLog) -> Option<Error> {
    if !StoredStatus::of(log).is_finished() {
        return None;
    }
    let error = log.error()?;
    let mut brief = Error::new(error.code, error.message.chars().take(400).collect::<String>());
    brief.retryable = error.retryable;
    brief.status = error.status;
    brief.provider.clone_from(&error.provider);
    brief.context.bound = error.context.bound;
    brief.context.step = error.context.step;
    brief.context.tool.clone_from(&error.context.tool);
    Some(brief)
}
