//! What a model call counts against a budget.

use crate::client::Client;
use crate::model::{Content, Message, Origin, ToolSpec, Usage};
use crate::policy::Spend;

/// Low for English, so that an estimate errs towards stopping early.
const BYTES_A_TOKEN: usize = 3;
/// About a page or a photograph.
const TOKENS_A_FILE: usize = 1_500;

/// What the model was sent and what it is known to have written, to estimate from.
pub(super) struct Exchange<'a> {
    pub(super) messages: &'a [Message],
    pub(super) tools: &'a [ToolSpec],
    pub(super) output_bytes: usize,
}

/// The reported usage, with an estimate for whatever it lacks.
pub(super) fn spend(client: &Client, origin: &Origin, mut usage: Usage, exchange: &Exchange<'_>) -> Spend {
    let is_reported = usage.input_tokens.is_some() && usage.output_tokens.is_some();
    let tokens = |bytes: usize| bytes.div_ceil(BYTES_A_TOKEN) as u64;
    usage.input_tokens.get_or_insert_with(|| {
        let tool_bytes = |tool: &ToolSpec| tool.name.len() + tool.description.len() + tool.parameters.to_string().len();
        tokens(exchange.messages.iter().map(bytes_of).chain(exchange.tools.iter().map(tool_bytes)).sum())
    });
    usage.output_tokens.get_or_insert_with(|| tokens(exchange.output_bytes));
    let usd = if is_reported { usage.cost_usd } else { client.cost(origin, &usage) };
    Spend { tokens: usage.total_tokens().unwrap_or_default(), usd: usd.unwrap_or_default() }
}

pub(super) fn bytes_of(message: &Message) -> usize {
    let bytes = message.parts().iter().map(|part| match &part.content {
        Content::Text(text) | Content::Reasoning(text) | Content::ProviderItem(text) => text.len(),
        Content::File(_) => TOKENS_A_FILE * BYTES_A_TOKEN,
        Content::ToolCall(call) => call.name.len() + call.arguments.to_string().len(),
        Content::ToolResult(result) => result.content.len(),
    });
    bytes.sum()
}
