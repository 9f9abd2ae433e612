//! What a request asks for, in whichever protocol it came.

use backstay::testing::HttpRequest;
use serde_json::Value;

/// How many replies of the model the conversation holds.
pub fn earlier_replies(request: &HttpRequest) -> usize {
    // In OpenAI's Responses one reply is several items.
    let is_models = |item: &Value| {
        matches!(word(item, "role"), "assistant" | "model")
            || matches!(word(item, "type"), "function_call" | "reasoning")
    };
    items(request).chunk_by(|a, b| is_models(a) == is_models(b)).filter(|turn| turn.iter().all(is_models)).count()
}

/// What the user said last.
pub fn prompt(request: &HttpRequest) -> String {
    let said = items(request).iter().filter(|item| item.is_string() || word(item, "role") == "user");
    said.map(text).rfind(|text| !text.is_empty()).unwrap_or_default()
}

/// The texts, if it asks for their vectors.
pub fn texts_to_embed(request: &HttpRequest) -> Option<Vec<String>> {
    let path = request.path.split('?').next()?;
    let is_embedding = path.ends_with("/embeddings") || path.ends_with(":batchEmbedContents");
    is_embedding.then(|| items(request).iter().map(text).collect())
}

fn items(request: &HttpRequest) -> &[Value] {
    match ["messages", "contents", "input", "requests"].iter().find_map(|key| request.body.get(key)) {
        Some(Value::Array(items)) => items,
        alone => alone.map(std::slice::from_ref).unwrap_or_default(),
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(text).collect(),
        _ => ["text", "content", "parts"].iter().find_map(|key| value.get(key)).map(text).unwrap_or_default(),
    }
}

fn word<'a>(item: &'a Value, key: &str) -> &'a str {
    item.get(key).and_then(Value::as_str).unwrap_or_default()
}
