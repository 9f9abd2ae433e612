//! Notices a model that keeps making calls that keep failing.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::CallOutcome;
use super::call_state::{Call, State};
use crate::model::Digest;

/// At this many failures of one call the model is warned. Making the call once more ends the run.
const MOST_FAILURES: u32 = 3;

/// In how many steps each call has failed since any call last succeeded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Repeats(BTreeMap<Digest, u32>);

impl Repeats {
    /// Counts a step whose results the model has read.
    pub(super) fn count(&mut self, step: &[Call]) {
        // A success may have changed the world, so the same call may work now.
        if step.iter().any(|call| call.state == State::Done(CallOutcome::Succeeded)) {
            return self.0.clear();
        }
        for digest in step.iter().map(|call| call.plan.digest).collect::<BTreeSet<_>>() {
            let failures = self.0.entry(digest).or_default();
            *failures = failures.saturating_add(1);
        }
    }

    /// Whether one more failure of this call is the last that the run tolerates.
    pub(super) fn is_last_try(&self, call: &Call) -> bool {
        self.failures(call) == MOST_FAILURES - 1
    }

    /// The first of these calls that has failed too often to be made again.
    pub(super) fn one_too_many(&self, step: &[Call]) -> Option<usize> {
        if self.0.is_empty() { None } else { step.iter().position(|call| self.failures(call) >= MOST_FAILURES) }
    }

    fn failures(&self, call: &Call) -> u32 {
        self.0.get(&call.plan.digest).copied().unwrap_or_default()
    }
}
