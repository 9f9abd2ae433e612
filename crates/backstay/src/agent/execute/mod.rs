//! Performs one action of a run, and gives the record of it. The local driver and Temporal's both use it.

mod announce;
mod charge;
mod decisions;
mod ending;
mod executor;
mod model_step;
mod prompt;
mod tool_result;
mod tool_step;
mod upstream;

pub(super) use ending::mark_span_failed;
pub use executor::Executor;
