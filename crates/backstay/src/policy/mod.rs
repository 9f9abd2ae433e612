//! The rules that bound work: time-outs, deadlines, back-off, the breaker, rate limits and budgets.

mod budget;
mod clock;
mod config;
mod deadline;
mod retry;
mod timeouts;

pub(crate) use budget::Meter;
pub use budget::{Budget, Spend};
pub use clock::Clock;
pub use config::{Config, parse_duration};
pub use deadline::Deadline;
#[cfg(feature = "schedule")]
pub(crate) use retry::adopt;
pub use retry::{Backoff, BoxError, Retry, RetryBuilder};
pub use timeouts::Timeouts;
pub(crate) use timeouts::{Overrides, bound_setters};
