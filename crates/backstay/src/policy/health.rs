use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::breaker::Breaker;
use super::retry_budget::RetryBudget;
use super::timeouts::LONGEST;
use crate::secret::Secret;

/// What all callers of one endpoint know of each of its models.
#[derive(Debug, Default)]
pub(crate) struct HealthByModel(Mutex<HashMap<Arc<str>, SharedHealth>>);

impl HealthByModel {
    /// A gateway may pass on any name that it is sent, so idle models are forgotten when there are this many.
    const MOST_MODELS: usize = 1024;

    pub(crate) fn of(&self, model: &Arc<str>) -> SharedHealth {
        let mut models = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(health) = models.get(model) {
            return health.clone();
        }
        if models.len() >= Self::MOST_MODELS && models.len() == models.capacity() {
            let now = Instant::now();
            models.retain(|_, health| Arc::strong_count(&health.0) > 1 || health.lock().matters(now));
        }
        models.entry(model.clone()).or_default().clone()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SharedHealth(Arc<Mutex<Health>>);

impl SharedHealth {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Health> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Health {
    pub(crate) breaker: Breaker,
    pub(crate) retries: RetryBudget,
    /// By the digest of a call's own key, or `None` for the client's key.
    paused_until: HashMap<Option<u64>, Instant>,
}

impl Health {
    pub(crate) fn pause(&mut self, key: Option<&Secret>, wait: Duration, now: Instant) {
        if self.paused_until.len() == self.paused_until.capacity() {
            self.paused_until.retain(|_, until| *until > now);
        }
        let until = self.paused_until.entry(digest(key)).or_insert(now);
        *until = (now + wait.min(LONGEST)).max(*until);
    }

    pub(crate) fn pause_left(&self, key: Option<&Secret>, now: Instant) -> Option<Duration> {
        if self.paused_until.is_empty() {
            return None;
        }
        self.paused_until.get(&digest(key)).filter(|&&until| until > now).map(|&until| until - now)
    }

    fn matters(&self, now: Instant) -> bool {
        self.breaker.is_skipped(now) || self.paused_until.values().any(|&until| until > now)
    }
}

fn digest(key: Option<&Secret>) -> Option<u64> {
    key.map(|key| xxhash_rust::xxh3::xxh3_64(key.expose().as_bytes()))
}
