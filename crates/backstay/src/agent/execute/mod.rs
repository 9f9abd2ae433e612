//! Performs one action of a run, and gives the record of it. The local driver and Temporal's both use it.

mod announce;
mod approval;
mod charge;
mod decisions;
mod ending;
mod executor;
mod model_step;
mod plan;
mod prompt;
mod skip;
mod start;
mod tool_result;
mod tool_step;
mod unknown;
mod upstream;

pub(super) use ending::mark_span_failed;
pub use executor::Executor;
pub use start::check_run_id;
pub(super) use unknown::unknown_calls;
