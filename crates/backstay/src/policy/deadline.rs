use std::time::Duration;

use tokio::time::Instant;

use crate::model::EffectiveBound;

/// The moment at which a bound fires. It remembers the bound, so that the error can name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline {
    at: Instant,
    bound: EffectiveBound,
}

impl Deadline {
    /// The deadline of `bound`, starting now.
    pub fn after(bound: EffectiveBound) -> Self {
        Self::with_time_left(bound, bound.value)
    }

    /// The deadline of a `bound` of which only `left` remains.
    pub fn with_time_left(bound: EffectiveBound, left: Duration) -> Self {
        Self { at: Instant::now() + left.min(super::timeouts::LONGEST), bound }
    }

    pub(crate) fn starting_at(start: Instant, bound: EffectiveBound) -> Self {
        Self { at: start + bound.value.min(super::timeouts::LONGEST), bound }
    }

    /// Whichever comes first; on a tie, `self`.
    pub fn earlier(self, other: impl Into<Option<Self>>) -> Self {
        other.into().filter(|other| other.at < self.at).unwrap_or(self)
    }

    /// When it fires.
    pub fn instant(&self) -> Instant {
        self.at
    }

    /// The bound behind it.
    pub fn bound(&self) -> EffectiveBound {
        self.bound
    }

    /// The time until it fires, or zero.
    pub fn remaining(&self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }
}
