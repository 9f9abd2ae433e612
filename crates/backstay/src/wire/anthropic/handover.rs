//! When a model declines in mid-reply, the provider can hand the same reply over to another model.

use std::collections::HashSet;

use serde_json::Value;

use crate::wire::reply::{Block, Kind, Reply};

/// The type of the block that stands between the two models' output.
pub(super) const MARK: &str = "fallback";

/// Keeps of the declining model's output only what the next model saw. Its calls must not run, as the next model may
/// make them again, and the provider rejects a history that holds the rest.
pub(super) fn withdraw_declined(reply: &mut Reply) {
    let is_mark = |block: &Block| matches!(&block.kind, Kind::Item(kind) if kind == MARK);
    let id = |block: &Block, key| block.state.get(key).and_then(Value::as_str).map(str::to_owned);
    let start = reply.blocks().iter().rposition(is_mark).unwrap_or(0);
    let answered: HashSet<_> = reply.blocks().iter().skip(start).filter_map(|block| id(block, "tool_use_id")).collect();
    for at in start..reply.blocks().len() {
        let Some(block) = reply.block(at) else { break };
        let is_void = match &block.kind {
            Kind::Call { .. } => true,
            Kind::Item(kind) if kind.ends_with("tool_use") => id(block, "id").is_none_or(|id| !answered.contains(&id)),
            Kind::Item(kind) => kind == "connector_text",
            Kind::Reasoning => {
                // Callers may still read it, but it is not sent back without its signature.
                block.state.clear();
                false
            }
            Kind::Text | Kind::File(_) => false,
        };
        if is_void {
            reply.withdraw(at);
        }
    }
}
