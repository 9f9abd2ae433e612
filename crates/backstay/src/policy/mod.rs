//! The rules that bound work: time-outs, deadlines, back-off, the breaker, rate limits and budgets.

mod budget;
mod clock;
mod config;
mod deadline;
mod timeouts;

pub(crate) use budget::Meter;
pub use budget::{Budget, Spend};
pub use clock::Clock;
pub use config::{Config, parse_duration};
pub use deadline::Deadline;
pub use timeouts::Timeouts;
pub(crate) use timeouts::{Overrides, bound_setters};
