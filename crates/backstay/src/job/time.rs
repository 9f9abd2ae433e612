//! Arithmetic on instants that cannot overflow.

use std::time::Duration;

use jiff::Timestamp;

/// The smallest step of time.
pub(super) const NANOSECOND: Duration = Duration::from_nanos(1);

/// `instant + duration`, or the end of time.
pub(super) fn later(instant: Timestamp, duration: Duration) -> Timestamp {
    instant.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// `instant - duration`, or the start of time.
pub(super) fn earlier(instant: Timestamp, duration: Duration) -> Timestamp {
    instant.checked_sub(duration).unwrap_or(Timestamp::MIN)
}

/// The time from `from` to `to`, or zero.
pub(crate) fn between(from: Timestamp, to: Timestamp) -> Duration {
    from.duration_until(to).try_into().unwrap_or_default()
}
