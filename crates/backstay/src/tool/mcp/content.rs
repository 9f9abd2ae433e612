//! Turns a call's result into the text that a model reads.

use std::borrow::Cow;

use serde_json::Value;

use crate::tool::{Output, Reply, ToolError};

/// `result` is read as plain JSON, so that a kind of content from a later revision cannot fail a call that has run.
pub(super) fn reply_of(result: &Value) -> Reply {
    let blocks = result.get("content").and_then(Value::as_array);
    let structured = result.get("structuredContent").filter(|value| !value.is_null());
    let is_error = result.get("isError").and_then(Value::as_bool);
    if blocks.is_none() && structured.is_none() && is_error.is_none() {
        return Err(ToolError::unknown_outcome("the MCP server's answer is not a tool's result"));
    }
    let mut parts: Vec<Cow<'_, str>> = blocks.into_iter().flatten().map(text_of).collect();
    if let Some(value) = structured.filter(|value| !parts.iter().any(|part| repeats(part, value))) {
        parts.push(value.to_string().into());
    }
    let text = parts.join("\n");
    match is_error {
        Some(true) if text.is_empty() => Err(ToolError::failed("the tool failed and gave no reason")),
        Some(true) => Err(ToolError::from_words(text)),
        _ => Ok(Output::Text(text)),
    }
}

/// Servers are asked to repeat a structured result as text. The Python SDK wraps what is no object in `result`.
fn repeats(text: &str, structured: &Value) -> bool {
    let wrapped = structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.get("result"));
    wrapped.is_some_and(|inner| inner == text)
        || serde_json::from_str::<Value>(text).is_ok_and(|value| value == *structured || wrapped == Some(&value))
}

fn text_of(block: &Value) -> Cow<'_, str> {
    let body = block.get("resource").unwrap_or(block);
    let field = |name| body.get(name).and_then(Value::as_str);
    if let Some(text) = field("text") {
        return text.into();
    }
    let details: Vec<&str> = ["name", "uri", "mimeType", "description"].into_iter().filter_map(field).collect();
    let details = details.join(", ");
    match block.get("type").and_then(Value::as_str).unwrap_or("untyped") {
        "resource_link" => format!("[Link: {details}]").into(),
        kind if details.is_empty() => format!("[Left out, as it is not text: {kind}]").into(),
        kind => format!("[Left out, as it is not text: {kind}, {details}]").into(),
    }
}
