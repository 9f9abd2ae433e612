//! The limit on nested JSON in a run or a job's history, which keeps it readable.

use serde_json::Value;

use crate::error::{Error, Result};
use crate::model::{Content, Message};

/// serde_json reads 128 levels. The rest is room for the record around a value, and the user's JSON around that.
const DEEPEST: usize = 100;

/// Fails if `value` is nested too deep. `what` names it.
pub(crate) fn check(what: &str, value: &Value) -> Result<()> {
    if fits(value, DEEPEST) {
        return Ok(());
    }
    Err(Error::invalid_request(format!("{what} is nested more than {DEEPEST} levels deep")))
}

/// The same for all the JSON in a message.
pub(crate) fn check_message(what: &str, message: &Message) -> Result<()> {
    let in_parts = message.parts().iter().flat_map(|part| {
        let arguments = match &part.content {
            Content::ToolCall(call) => Some(&call.arguments),
            Content::ToolResult(result) => result.edited_arguments.as_deref(),
            _ => None,
        };
        let options = part.provider_options.iter().flat_map(|options| options.values());
        arguments.into_iter().chain(part.opaque.as_deref()).chain(options)
    });
    let options = message.provider_options().into_iter().flat_map(|options| options.values());
    in_parts.chain(options).try_for_each(|value| check(what, value))
}

fn fits(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
        Value::Object(fields) => levels > 0 && fields.values().all(|field| fits(field, levels - 1)),
        _ => true,
    }
}
