//! OpenAI's usage object, under the names of both its protocols and of the servers that copy them.

use super::json::{Decoded, Reader};
use crate::model::Usage;

pub(super) fn read(json: &mut Reader<'_>) -> Decoded<Usage> {
    let (mut usage, mut total) = (Usage::default(), None);
    let (mut uses_own_key, mut upstream_cost) = (false, None);
    json.object(|json, key| match key {
        b"is_byok" => json.raw().map(|raw| uses_own_key = raw == Some(b"true")),
        b"cost_details" if json.at_object()? => json.object(|json, key| match key {
            b"upstream_inference_cost" => dollars(json).map(|cost| upstream_cost = cost),
            _ => json.skip(),
        }),
        _ => field(json, key, &mut usage, &mut total, true),
    })?;
    // With the user's own key for the upstream provider, OpenRouter's `cost` is only its fee.
    if uses_own_key {
        usage.cost_usd = upstream_cost.map(|upstream: f64| upstream + usage.cost_usd.unwrap_or_default());
    }
    // xAI and Gemini's compatible endpoint leave reasoning out of the output, and only the total shows it.
    if let (Some(input), Some(output), Some(total)) = (usage.input_tokens, usage.output_tokens, total) {
        let hidden = total.saturating_sub(input).saturating_sub(output);
        if hidden > 0 && usage.reasoning_tokens.is_none_or(|reasoning| reasoning == hidden) {
            (usage.output_tokens, usage.reasoning_tokens) = (Some(output + hidden), Some(hidden));
        }
    }
    Ok(usage)
}

fn field(json: &mut Reader<'_>, key: &[u8], usage: &mut Usage, total: &mut Option<u64>, outer: bool) -> Decoded {
    let count = match key {
        b"prompt_tokens" | b"input_tokens" if outer => &mut usage.input_tokens,
        b"completion_tokens" | b"output_tokens" if outer => &mut usage.output_tokens,
        b"total_tokens" if outer => total,
        b"cached_tokens" | b"prompt_cache_hit_tokens" | b"num_cached_tokens" | b"cache_read_input_tokens" => {
            &mut usage.cached_tokens
        }
        b"cache_write_tokens" | b"cache_creation_input_tokens" => &mut usage.cache_write_tokens,
        b"reasoning_tokens" => &mut usage.reasoning_tokens,
        b"cost" => return dollars(json).map(|cost| usage.cost_usd = cost),
        _ if outer && key.ends_with(b"_tokens_details") && json.at_object()? => {
            return json.object(|json, key| field(json, key, usage, total, false));
        }
        _ => return json.skip(),
    };
    // A server that gives a count under two names may leave one of them at zero.
    *count = json.count()?.max(*count);
    Ok(())
}

fn dollars(json: &mut Reader<'_>) -> Decoded<Option<f64>> {
    Ok(json.raw()?.and_then(|raw| Reader::parse(raw).ok()))
}
