//! Durable runs: their journals, their one owner each, and what people do with them from any process.

mod active;
mod activity;
mod claim;
mod control;
mod conversation;
#[doc(hidden)]
pub mod driver;
mod journal;
#[cfg(feature = "web")]
mod live;
mod query;
mod recovery;
mod rows;
mod stored;

pub(super) use active::Active;
pub use activity::Activity;
pub use conversation::Conversation;
#[cfg(feature = "web")]
pub(crate) use live::{Draft, Live, Shared};
pub use query::{RunFilter, RunSummary, StoredStatus};
pub use stored::{StoredDecision, StoredRun};
#[cfg(feature = "schedule")]
pub(crate) use {claim::is_run_driven, query::find_run, rows::delete_run};

use super::Store;
use crate::agent::AgentBuilder;

impl AgentBuilder {
    /// Makes the agent's runs durable. Each reply and result is committed before anything acts on it, and a tool's
    /// start before it starts. The agent needs a [`name`](Self::name).
    pub fn store(mut self, store: Store) -> Self {
        self.durability = Some(std::sync::Arc::new(store));
        self
    }
}

impl crate::agent::Agent {
    /// The store that keeps the agent's runs.
    pub fn store(&self) -> Option<&Store> {
        let durability: &dyn std::any::Any = self.0.durability.as_deref()?;
        durability.downcast_ref()
    }
}
