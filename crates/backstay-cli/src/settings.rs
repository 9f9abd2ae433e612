//! Bounds and sampling, as flags and the manifest both give them.

use std::time::Duration;

use backstay::Bound;
use backstay::call::{PromptCache, ReasoningEffort};
use backstay::model::JsonObject;
use backstay::policy::parse_duration;

/// The bounds that are set. Of two for the same bound, the later wins.
#[derive(Clone, Debug, Default)]
pub struct Bounds {
    pub timeouts: Vec<(Bound, Duration)>,
    pub max_retries: Option<u32>,
}

/// How the model should answer.
#[derive(Clone, Debug, Default)]
pub struct Sampling {
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub max_output_tokens: Option<u32>,
    pub stop_sequences: Vec<String>,
    pub reasoning_effort: Option<ReasoningEffort>,
    pub prompt_cache: Option<PromptCache>,
    pub provider_options: Option<JsonObject>,
}

pub const EFFORTS: [(&str, ReasoningEffort); 4] = [
    ("none", ReasoningEffort::None),
    ("low", ReasoningEffort::Low),
    ("medium", ReasoningEffort::Medium),
    ("high", ReasoningEffort::High),
];

/// Reads a time above zero.
pub fn positive_duration(text: &str) -> Result<Duration, String> {
    let duration = parse_duration(text).map_err(|error| error.message.clone())?;
    if duration.is_zero() { Err("it must be above zero".to_owned()) } else { Ok(duration) }
}

/// Calls a builder's setter for each value that is there: once for `Some`, and once for each item of a list.
pub trait Set: Sized {
    fn set<T>(self, values: impl IntoIterator<Item = T>, setter: impl FnMut(Self, T) -> Self) -> Self {
        values.into_iter().fold(self, setter)
    }
}

impl<Builder> Set for Builder {}

// Macros, because the builders of requests and of agents have the same setters but share no trait.

/// Gives [`Bounds`] to a builder.
macro_rules! apply_bounds {
    ($builder:expr, $bounds:expr) => {{
        use $crate::settings::Set as _;
        let $crate::settings::Bounds { timeouts, max_retries } = $bounds;
        $builder.set(timeouts, |to, (name, value)| to.bound(name, value)).set(max_retries, |to, n| to.max_retries(n))
    }};
}
pub(crate) use apply_bounds;

/// Gives [`Sampling`] to a builder.
macro_rules! apply_sampling {
    ($builder:expr, $sampling:expr) => {{
        use $crate::settings::Set as _;
        let sampling: $crate::settings::Sampling = $sampling;
        $builder
            .set(sampling.temperature, |to, value| to.temperature(value))
            .set(sampling.top_p, |to, value| to.top_p(value))
            .set(sampling.max_output_tokens, |to, value| to.max_output_tokens(value))
            .set(sampling.stop_sequences, |to, value| to.stop_sequence(value))
            .set(sampling.reasoning_effort, |to, value| to.reasoning_effort(value))
            .set(sampling.prompt_cache, |to, value| to.prompt_cache(value))
            .set(sampling.provider_options, |to, value| to.provider_options(value))
    }};
}
pub(crate) use apply_sampling;
