//! What follows a call whose outcome is unknown, in its own run and in that run's sub-agents.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

/// What a run does when a tool that is not idempotent may have acted, and gave no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnUnknownOutcome {
    /// The run waits for a person, and the model does not see the call until they decide. The default with a store.
    Wait,
    /// The model is told and may still answer. The tool is closed for the rest of the run. The default with no store.
    TellModel,
}

/// The rules for unknown outcomes that a tool call hands down to the sub-agent that it runs.
#[derive(Clone, Default)]
pub(crate) struct UnknownRules {
    /// What a tool or an agent chose. The innermost choice wins.
    pub(crate) chosen: Option<OnUnknownOutcome>,
    /// A store or Temporal keeps the run, or a run around it, so it can wait.
    pub(crate) is_durable: bool,
    pub(crate) closed: ClosedTools,
    /// Who was shown the sub-agent's calls of unknown outcome, and said to run them again.
    pub(crate) rerun_by: Option<String>,
}

impl UnknownRules {
    pub(crate) fn waits(&self) -> bool {
        self.chosen.map_or(self.is_durable, |chosen| chosen == OnUnknownOutcome::Wait)
    }
}

/// The names of the tools that may not run again after an unknown outcome. A run shares one set with all of its
/// sub-agents, so that the model cannot repeat an effect by delegating it.
#[derive(Clone, Default)]
pub(crate) struct ClosedTools(Arc<Mutex<Closed>>);

#[derive(Default)]
struct Closed {
    names: BTreeSet<String>,
    all: bool,
}

impl ClosedTools {
    pub(crate) fn close<'a>(&self, tools: impl IntoIterator<Item = &'a str>) {
        self.lock().names.extend(tools.into_iter().map(str::to_owned));
    }

    /// For a run that is about to wait for a person. Its resume starts with a new set.
    pub(crate) fn close_all(&self) {
        self.lock().all = true;
    }

    pub(crate) fn contains(&self, tool: &str) -> bool {
        let closed = self.lock();
        closed.all || closed.names.contains(tool)
    }

    fn lock(&self) -> MutexGuard<'_, Closed> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
