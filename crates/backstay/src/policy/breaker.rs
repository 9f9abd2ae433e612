use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::timeouts::LONGEST;

/// What a circuit breaker believes of one endpoint and model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BreakerState {
    /// It works.
    #[default]
    Closed,
    /// It is down, and is skipped while a fallback is left.
    Open,
    /// One request is finding out whether it is back.
    HalfOpen,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BreakerRule {
    /// How many failures in a row open it.
    pub(crate) failures: u32,
    /// The time from one probe to the next.
    pub(crate) cooldown: Duration,
}

impl Default for BreakerRule {
    fn default() -> Self {
        Self { failures: 5, cooldown: Duration::from_secs(30) }
    }
}

/// Each method that can change the state returns the new one if it did.
#[derive(Debug, Default)]
pub(crate) struct Breaker {
    state: BreakerState,
    failures: u32,
    skipped_until: Option<Instant>,
}

impl Breaker {
    pub(crate) fn is_skipped(&self, now: Instant) -> bool {
        self.skipped_until.is_some_and(|until| now < until)
    }

    /// A request is about to be sent. After a cooldown it is the probe, and starts another cooldown, so that a probe
    /// which is dropped or hangs needs no clean-up.
    pub(crate) fn sending(&mut self, rule: BreakerRule, now: Instant) -> Option<BreakerState> {
        self.skipped_until.filter(|&until| now >= until)?;
        self.cool(BreakerState::HalfOpen, rule, now)
    }

    pub(crate) fn answered(&mut self) -> Option<BreakerState> {
        (std::mem::take(self).state != BreakerState::Closed).then_some(BreakerState::Closed)
    }

    pub(crate) fn failed(&mut self, rule: BreakerRule, now: Instant) -> Option<BreakerState> {
        self.failures = self.failures.saturating_add(1);
        if self.failures < rule.failures || self.state == BreakerState::Open {
            return None;
        }
        self.cool(BreakerState::Open, rule, now)
    }

    fn cool(&mut self, state: BreakerState, rule: BreakerRule, now: Instant) -> Option<BreakerState> {
        self.skipped_until = Some(now + rule.cooldown.min(LONGEST));
        (std::mem::replace(&mut self.state, state) != state).then_some(state)
    }
}
