//! The secrets of the agents that a process has, for code that is handed only a run's id.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::Redactor;

/// An agent, as far as redaction needs it.
pub(crate) trait SecretSource: Send + Sync {
    /// Knows the secrets that need no look-up.
    fn fixed(&self) -> Redactor;

    /// Knows the secrets that are looked up for a run with this context, as far as the look-ups succeed in time.
    fn looked_up<'a>(&'a self, context: &'a Arc<Value>) -> BoxFuture<'a, Redactor>;
}

type Sources = Vec<Weak<dyn SecretSource>>;

/// Agents by name, oldest first. It keeps none alive, since an agent holds the store that holds this. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct SecretRegistry(Arc<Mutex<HashMap<String, Sources>>>);

impl SecretRegistry {
    pub(crate) fn add(&self, agent: &str, source: Weak<dyn SecretSource>) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let sources = all.entry(agent.to_owned()).or_default();
        // A program may build an agent for each request. Sweeping only when the list would grow keeps that linear.
        if sources.len() == sources.capacity() {
            sources.retain(|source| source.strong_count() > 0);
            sources.reserve(sources.len());
        }
        sources.push(source);
    }

    /// Knows the secrets of a run of `agent`: those of every agent of that name, and what the newest one looks up.
    pub async fn redactor(&self, agent: &str, context: &Arc<Value>) -> Redactor {
        let sources: Vec<_> = {
            let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            all.get(agent).into_iter().flatten().filter_map(Weak::upgrade).collect()
        };
        let Some(newest) = sources.last() else { return Redactor::default() };
        let looked_up = newest.looked_up(context).await;
        sources.iter().fold(looked_up, |all, source| all.and(&source.fixed()))
    }
}
