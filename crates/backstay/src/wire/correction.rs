//! Requests that a provider rejects for something that backstay put in, and that can go once more without it.

use std::sync::Arc;

use crate::call::{ChatRequest, ReasoningEffort};
use crate::error::{Error, ErrorCode};
use crate::model::{Content, Part};

/// Claude binds its thinking to all that came before, and only one account can decrypt OpenAI's. Gateways pass these
/// words on in any protocol, some without the backticks.
const STALE_REASONING: &[&str] = &[
    "bound to a different conversation",
    "invalid signature in thinking block",
    "in the latest assistant message cannot be modified",
    "invalid_encrypted_content",
];

/// Claude's limit on a schema's size is not published, so no count can foresee it.
const SCHEMA_TOO_LARGE: &[&str] = &["compiled grammar is too large", "schema is too complex for compilation"];

/// The request to send in place of one that was rejected with `error`.
pub(crate) fn corrected(request: &ChatRequest, error: &Error) -> Option<ChatRequest> {
    let body = error.raw_body.as_ref().filter(|_| error.code == ErrorCode::InvalidRequest)?;
    let words = body.to_ascii_lowercase().replace('`', "");
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    let mut request = request.clone();
    if says(STALE_REASONING) && drop_reasoning(&mut request) {
        return Some(request);
    }
    if says(SCHEMA_TOO_LARGE) && request.settings.output_schema.is_some() {
        request.control.schema_in_prompt = true;
        return Some(request);
    }
    // Some models cannot stop reasoning. Which ones changes with every release, so the provider's refusal decides.
    if says(&["thinking", "reasoning"]) && request.settings.reasoning_effort == Some(ReasoningEffort::None) {
        Arc::make_mut(&mut request.settings).reasoning_effort = Some(ReasoningEffort::Low);
        return Some(request);
    }
    None
}

/// Leaves no reasoning that would be sent back, and says whether there was any.
fn drop_reasoning(request: &mut ChatRequest) -> bool {
    let is_signed = |part: &Part| matches!(part.content, Content::Reasoning(_)) && part.opaque.is_some();
    let messages = Arc::make_mut(&mut request.messages).iter_mut();
    let mut changed = false;
    for message in messages.filter(|message| message.parts().iter().any(is_signed)) {
        message.parts_mut().iter_mut().filter(|part| is_signed(part)).for_each(|part| part.opaque = None);
        changed = true;
    }
    changed
}
