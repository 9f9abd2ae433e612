//! What a call costs, by the caller's own prices or by the list that the `genai-prices` crate bundles.

use std::collections::HashMap;
use std::sync::{PoisonError, RwLock};
use std::time::{Duration, Instant};

use genai_prices::{PriceRequest, UsageKey};

use crate::error::{Error, Result};
use crate::model::Usage;

const MILLION: f64 = 1e6;
/// Up to this many input tokens a model's rates are remembered. Past it they may rise in tiers, so the list is asked
/// each time, which is nothing beside the work of such a call.
const FLAT_TOKENS: u64 = 30_000;
/// Some rates change with the time of day.
const FRESH_FOR: Duration = Duration::from_secs(60);
/// Model names may come from users, so the memory for them is bounded.
const MOST_MODELS: usize = 1024;

/// A model's price in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Price {
    /// For input that no cache holds.
    pub input: f64,
    /// For output, reasoning included.
    pub output: f64,
    /// For input that is read from the cache.
    pub cached: f64,
    /// For input that is written to the cache.
    pub cache_write: f64,
}

impl Price {
    /// A price at which cached input costs as much as any other.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self { input, output, cached: input, cache_write: input }
    }

    /// Sets the price of input that is read from the cache.
    pub fn cached(self, cached: f64) -> Self {
        Self { cached, ..self }
    }

    /// Sets the price of input that is written to the cache.
    pub fn cache_write(self, cache_write: f64) -> Self {
        Self { cache_write, ..self }
    }

    fn rates(self) -> [f64; 4] {
        [self.input, self.output, self.cached, self.cache_write]
    }

    fn of(self, tokens: Tokens) -> f64 {
        self.rates().iter().zip(tokens).map(|(rate, count)| rate * count).sum::<f64>() / MILLION
    }
}

/// Uncached input, output, cached input and input written to the cache.
type Tokens = [f64; 4];

#[derive(Clone, Copy)]
enum Listed {
    Unknown,
    /// The rates below [`FLAT_TOKENS`], and when they were read.
    Flat(Price, Instant),
    Uneven,
}

pub(crate) struct Prices {
    own: HashMap<String, Price>,
    /// The provider's id in the list. Without one the list, which takes tens of milliseconds to load, is never read.
    listed_as: Option<&'static str>,
    listed: RwLock<HashMap<String, Listed>>,
}

impl Prices {
    pub(crate) fn new(own: HashMap<String, Price>, listed_as: Option<&'static str>) -> Result<Self> {
        let is_valid = |price: &Price| price.rates().iter().all(|rate| rate.is_finite() && *rate >= 0.0);
        match own.iter().find(|(_, price)| !is_valid(price)) {
            Some((model, _)) => {
                Err(Error::configuration(format!("the price of {model} must be finite and not negative")))
            }
            None => Ok(Self { own, listed_as, listed: RwLock::default() }),
        }
    }

    pub(super) fn cost(&self, model: &str, usage: &Usage) -> Option<f64> {
        usage.total_tokens()?;
        let counts = [usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cache_write_tokens];
        let [input, output, cached, written] = counts.map(Option::unwrap_or_default);
        let tokens = [input.saturating_sub(cached).saturating_sub(written), output, cached, written].map(|n| n as f64);
        if let Some(price) = self.own.get(model) {
            return Some(price.of(tokens));
        }
        let provider = self.listed_as?;
        match self.look_up(provider, model) {
            Listed::Unknown => None,
            Listed::Flat(price, _) if input <= FLAT_TOKENS => Some(price.of(tokens)),
            _ => listed_cost(provider, model, tokens),
        }
    }

    fn look_up(&self, provider: &str, model: &str) -> Listed {
        let known = self.listed.read().unwrap_or_else(PoisonError::into_inner).get(model).copied();
        let is_stale = |listed: &Listed| matches!(listed, Listed::Flat(_, read) if read.elapsed() > FRESH_FOR);
        known.filter(|listed| !is_stale(listed)).unwrap_or_else(|| {
            let listed = measure(provider, model).unwrap_or(Listed::Unknown);
            let mut all = self.listed.write().unwrap_or_else(PoisonError::into_inner);
            if all.len() >= MOST_MODELS {
                all.clear();
            }
            all.insert(model.to_owned(), listed);
            listed
        })
    }
}

/// The list gives costs but not rates, so each rate is the cost of one token, checked against that of many.
fn measure(provider: &str, model: &str) -> Option<Listed> {
    let rate = |kind| Some(listed_cost(provider, model, std::array::from_fn(|at| f64::from(at == kind)))? * MILLION);
    let price = Price { input: rate(0)?, output: rate(1)?, cached: rate(2)?, cache_write: rate(3)? };
    let many = [FLAT_TOKENS as f64 / 3.0; 4];
    let is_flat = (price.of(many) - listed_cost(provider, model, many)?).abs() < 1e-9;
    Some(if is_flat { Listed::Flat(price, Instant::now()) } else { Listed::Uneven })
}

fn listed_cost(provider: &str, model: &str, [uncached, output, cached, written]: Tokens) -> Option<f64> {
    let usage = genai_prices::Usage::from([
        (UsageKey::INPUT_TOKENS, uncached + cached + written),
        (UsageKey::OUTPUT_TOKENS, output),
        (UsageKey::CACHE_READ_TOKENS, cached),
        (UsageKey::CACHE_WRITE_TOKENS, written),
    ]);
    let request = PriceRequest::new(model.strip_prefix("models/").unwrap_or(model), &usage).with_provider_id(provider);
    genai_prices::calculate(&request).ok().map(|price| price.total_price)
}
