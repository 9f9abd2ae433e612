//! Where Claude's `cache_control` markers go. Other models cache without being asked.

use serde_json::{Value, json};

use super::Draft;
use super::history::Turn;
use crate::call::PromptCache;
use crate::model::{JsonObject, Role};

pub(super) const MARKER: &str = "cache_control";

/// Each is a marker, or null for none.
#[derive(Default)]
pub(super) struct Markers {
    /// Lets other conversations with the same tools and instructions share them.
    pub(super) instructions: Value,
    /// Lets the conversation's next request share all of this one.
    pub(super) conversation: Value,
}

pub(super) fn markers(draft: &Draft<'_>) -> Markers {
    let both = |marker: Value| Markers { instructions: marker.clone(), conversation: marker };
    let short = || json!({"type": "ephemeral"});
    match draft.request.settings().prompt_cache {
        PromptCache::FiveMinutes => both(short()),
        PromptCache::OneHour => both(json!({"type": "ephemeral", "ttl": "1h"})),
        PromptCache::Auto if draft.request.model().contains("claude") && !has_own_markers(draft) => {
            let goes_on = draft.has_tools || draft.turns.iter().any(|turn| turn.role() == Role::Assistant);
            Markers { instructions: short(), conversation: goes_on.then(short).into() }
        }
        _ => Markers::default(),
    }
}

/// A request may have four markers, longer-lived ones first, so more beside the caller's could get it rejected.
fn has_own_markers(draft: &Draft<'_>) -> bool {
    holds_marker(&draft.request.settings().provider_options, draft)
        || draft.turns.iter().any(|turn| is_marked(turn, draft))
}

/// Whether the caller has put a marker on this message or one of its parts.
pub(super) fn is_marked(turn: &Turn<'_>, draft: &Draft<'_>) -> bool {
    let in_parts = turn.message.parts().iter().filter_map(|part| part.provider_options.as_deref());
    in_parts.chain(turn.message.provider_options()).any(|options| holds_marker(options, draft))
}

fn holds_marker(options: &JsonObject, draft: &Draft<'_>) -> bool {
    draft.codec.options(Some(options)).is_some_and(|options| options.contains_key(MARKER))
}
