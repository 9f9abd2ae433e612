//! What this process knows of a run ahead of its journal: the model call in flight, and that a commit has just happened.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{Notify, watch};

use super::rows::{Head, Journaled};
use crate::error::Result;
use crate::run::{AgentEvent, Record, TimedEvent};
use crate::store::{Store, lock};

/// As many as the journal keeps of one call.
const MOST_INCIDENTS: usize = 64;

/// One value for each name, which lasts while someone holds it.
pub(crate) struct Shared<T>(Mutex<HashMap<String, Weak<T>>>);

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Shared<T> {
    pub(crate) fn get_or(&self, name: &str, make: impl FnOnce() -> Arc<T>) -> Arc<T> {
        let mut values = lock(&self.0);
        if let Some(value) = values.get(name).and_then(Weak::upgrade) {
            return value;
        }
        // Only when the map would grow, and leaving room for as many again, so that an insert costs a constant.
        if values.len() == values.capacity() {
            values.retain(|_, value| value.strong_count() > 0);
            let live = values.len();
            values.reserve(live);
        }
        let value = make();
        values.insert(name.to_owned(), Arc::downgrade(&value));
        value
    }
}

/// The run writes here and never waits. Readers keep their own places, so a slow one costs no memory.
#[derive(Default)]
pub(crate) struct Live {
    pub(crate) draft: watch::Sender<Draft>,
    pub(crate) committed: Arc<Notify>,
}

/// The model call in flight.
#[derive(Default)]
pub(crate) struct Draft {
    /// `None` between calls.
    pub(crate) step: Option<u32>,
    /// Changes whenever the text starts over.
    pub(crate) edition: u64,
    pub(crate) text: String,
    pub(crate) reasoning: String,
    pub(crate) incidents: Vec<TimedEvent>,
}

impl Draft {
    fn start_over(&mut self, step: Option<u32>, incidents: Vec<TimedEvent>) {
        *self = Self { step, edition: self.edition.wrapping_add(1), incidents, ..Self::default() };
    }
}

impl Store {
    /// A run's records after the `from` that earlier calls gave, which follows a run from any process.
    pub(crate) async fn records_if_any(&self, run_id: &str, from: usize) -> Result<Option<Vec<Record>>> {
        let id = run_id.to_owned();
        self.read(move |db| Head::find(db, &id)?.map(|head| Journaled::read(db, head.key, from)?.records()).transpose())
            .await
    }

    pub(crate) fn live(&self, run_id: &str) -> Arc<Live> {
        self.active().live.get_or(run_id, Arc::default)
    }

    /// The listener that keeps a run's [`Live`] up to date.
    pub(super) fn live_listener(&self, run_id: &str) -> impl Fn(&str, &AgentEvent) + Send + Sync + use<> {
        let (live, clock) = (self.live(run_id), self.clock().clone());
        move |_, event| match event {
            AgentEvent::TextDelta { text } => live.draft.send_modify(|draft| draft.text.push_str(text)),
            AgentEvent::ReasoningDelta { text } => live.draft.send_modify(|draft| draft.reasoning.push_str(text)),
            AgentEvent::Restarted { .. } => live.draft.send_modify(|draft| {
                let incidents = std::mem::take(&mut draft.incidents);
                draft.start_over(draft.step, incidents);
            }),
            AgentEvent::Call { event } => live.draft.send_modify(|draft| {
                if draft.incidents.len() < MOST_INCIDENTS {
                    draft.incidents.push(TimedEvent { at: clock.now(), event: (**event).clone() });
                }
            }),
            _ => {
                let step = if let AgentEvent::StepStarted { step } = event { Some(*step) } else { None };
                live.draft.send_modify(|draft| draft.start_over(step, Vec::new()));
                live.committed.notify_one();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_nobody_holds_are_forgotten() {
        let shared = Shared::default();
        let held = shared.get_or("held", || Arc::new(1));
        (0..10_000).for_each(|name| drop(shared.get_or(&name.to_string(), || Arc::new(0))));
        assert!(Arc::ptr_eq(&held, &shared.get_or("held", || Arc::new(2))));
        assert!(lock(&shared.0).len() < 20);
    }
}
