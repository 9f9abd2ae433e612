//! What a model call counts against a budget.

use crate::call::ChatRequest;
use crate::client::Client;
use crate::error::Error;
use crate::model::{Origin, Usage};
use crate::policy::Spend;

/// Low for English, so that an estimate errs towards stopping early.
const BYTES_A_TOKEN: usize = 3;

/// What the model was sent and what it is known to have written, to estimate from.
pub(super) struct Exchange<'a> {
    pub(super) request: &'a ChatRequest,
    pub(super) output_bytes: usize,
    pub(super) earlier: Unreported,
}

/// The work of a call's earlier attempts that their usage leaves out.
#[derive(Default)]
pub(super) struct Unreported {
    prompts: u64,
    output_bytes: usize,
}

impl Unreported {
    pub(super) fn add(&mut self, failure: &Error) {
        if let Some(usage) = failure.context.usage.filter(|usage| usage.incomplete) {
            self.prompts += u64::from(usage.input_tokens.is_none());
            self.output_bytes += failure.context.partial_text.as_ref().map_or(0, String::len);
        }
    }
}

/// The reported usage, with an estimate for whatever it lacks.
pub(super) fn spend(client: &Client, origin: &Origin, mut usage: Usage, exchange: &Exchange<'_>) -> Spend {
    if !is_reported(&usage) {
        let tokens = |bytes: usize| bytes.div_ceil(BYTES_A_TOKEN) as u64;
        let prompt = tokens(exchange.request.prompt_bytes());
        let lost = prompt.saturating_mul(exchange.earlier.prompts);
        usage.input_tokens = Some(usage.input_tokens.unwrap_or(prompt).saturating_add(lost));
        // A stream that broke off may have reported only the few tokens that it began with.
        let written = tokens(exchange.output_bytes.saturating_add(exchange.earlier.output_bytes));
        usage.output_tokens = usage.output_tokens.max(Some(written));
        usage.cost_usd = client.cost(origin, &usage).into_iter().chain(usage.cost_usd).reduce(f64::max);
    }
    Spend { tokens: usage.total_tokens().unwrap_or_default(), usd: usage.cost_usd.unwrap_or_default() }
}

pub(super) fn is_reported(usage: &Usage) -> bool {
    usage.input_tokens.is_some() && usage.output_tokens.is_some() && !usage.incomplete
}
