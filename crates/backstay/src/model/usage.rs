use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

/// Tokens and money spent by one call or several. `None` means unknown, never zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All input tokens, those read from or written to a cache included.
    pub input_tokens: Option<u64>,
    /// All output tokens, reasoning included.
    pub output_tokens: Option<u64>,
    /// The input tokens that were read from the provider's cache.
    pub cached_tokens: Option<u64>,
    /// The input tokens that were written to the provider's cache.
    pub cache_write_tokens: Option<u64>,
    /// The output tokens spent on reasoning.
    pub reasoning_tokens: Option<u64>,
    /// The cost in US dollars, where the model's price is known.
    pub cost_usd: Option<f64>,
    /// Some of the work that was added up reported no usage or had no price, so the figures are lower bounds.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
}

impl Usage {
    /// Usage with these two counts and nothing else known.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens: Some(input_tokens), output_tokens: Some(output_tokens), ..Self::default() }
    }

    /// The usage of a call that did work and reported none. Unlike the default, it marks any sum as incomplete.
    pub fn unreported() -> Self {
        Self { incomplete: true, ..Self::default() }
    }

    /// Input and output together, if either is known.
    pub fn total_tokens(&self) -> Option<u64> {
        sum(self.input_tokens, self.output_tokens, u64::saturating_add)
    }

    fn lacks_cost(&self) -> bool {
        self.cost_usd.is_none() && self.total_tokens().is_some()
    }
}

fn sum<T: Copy>(a: Option<T>, b: Option<T>, add: fn(T, T) -> T) -> Option<T> {
    a.zip(b).map(|(a, b)| add(a, b)).or(a).or(b)
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let tokens = |a, b| sum(a, b, u64::saturating_add);
        let cost_usd = sum(self.cost_usd, other.cost_usd, f64::add);
        let partly_priced = cost_usd.is_some() && (self.lacks_cost() || other.lacks_cost());
        Self {
            input_tokens: tokens(self.input_tokens, other.input_tokens),
            output_tokens: tokens(self.output_tokens, other.output_tokens),
            cached_tokens: tokens(self.cached_tokens, other.cached_tokens),
            cache_write_tokens: tokens(self.cache_write_tokens, other.cache_write_tokens),
            reasoning_tokens: tokens(self.reasoning_tokens, other.reasoning_tokens),
            cost_usd,
            incomplete: self.incomplete || other.incomplete || partly_priced,
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_is_not_zero() {
        assert_eq!((Usage::default() + Usage::default()).total_tokens(), None);
        assert_eq!(Usage::default() + Usage::new(3, 4), Usage::new(3, 4));
        let total = Usage::new(3, 4) + Usage::unreported();
        assert_eq!((total.total_tokens(), total.incomplete), (Some(7), true));
    }

    #[test]
    fn a_cost_that_leaves_out_a_call_says_so() {
        let priced = Usage { cost_usd: Some(0.5), ..Usage::new(1, 1) };
        assert!(!(priced + priced).incomplete);
        assert!((priced + Usage::new(1, 1)).incomplete);
    }
}
