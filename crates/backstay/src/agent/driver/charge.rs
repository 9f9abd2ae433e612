//! What a model call counts against a budget.

use crate::call::ChatRequest;
use crate::client::Client;
use crate::model::{Origin, Usage};
use crate::policy::Spend;

/// Low for English, so that an estimate errs towards stopping early.
const BYTES_A_TOKEN: usize = 3;

/// What the model was sent and what it is known to have written, to estimate from.
pub(super) struct Exchange<'a> {
    pub(super) request: &'a ChatRequest,
    pub(super) output_bytes: usize,
    /// Earlier attempts that read the same prompt and reported nothing.
    pub(super) lost_attempts: u64,
}

/// The reported usage, with an estimate for whatever it lacks.
pub(super) fn spend(client: &Client, origin: &Origin, mut usage: Usage, exchange: &Exchange<'_>) -> Spend {
    let is_reported = usage.input_tokens.is_some() && usage.output_tokens.is_some() && exchange.lost_attempts == 0;
    if !is_reported {
        let tokens = |bytes: usize| bytes.div_ceil(BYTES_A_TOKEN) as u64;
        let prompt = tokens(exchange.request.prompt_bytes());
        let lost = prompt.saturating_mul(exchange.lost_attempts);
        usage.input_tokens = Some(usage.input_tokens.unwrap_or(prompt).saturating_add(lost));
        usage.output_tokens.get_or_insert(tokens(exchange.output_bytes));
        usage.cost_usd = client.cost(origin, &usage).into_iter().chain(usage.cost_usd).reduce(f64::max);
    }
    Spend { tokens: usage.total_tokens().unwrap_or_default(), usd: usage.cost_usd.unwrap_or_default() }
}
