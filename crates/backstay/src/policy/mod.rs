//! The rules that bound work: time-outs, deadlines, back-off, the breaker, rate limits and budgets.

mod backoff;
mod breaker;
mod budget;
mod clock;
mod config;
mod deadline;
mod health;
mod limiter;
mod retry;
mod retry_budget;
mod timeouts;

pub(crate) use backoff::backoff;
pub(crate) use breaker::BreakerRule;
pub use breaker::BreakerState;
pub use budget::Budget;
pub(crate) use budget::Meter;
#[doc(hidden)]
pub use budget::Spend;
pub use clock::Clock;
pub use config::{Config, parse_duration};
pub use deadline::Deadline;
pub(crate) use health::{HealthByModel, SharedHealth};
pub(crate) use limiter::{Limiter, Permit, RateLimits};
pub use retry::{Backoff, Retry, RetryBuilder};
pub use timeouts::Timeouts;
pub(crate) use timeouts::{Overrides, bound_setters, run_bound_setters};
