//! `provider_options`: the caller's own JSON, merged into what backstay writes.

use serde_json::Value;

use crate::model::JsonObject;

/// Options under one of these keys go to that provider alone, so that a fallback is not sent what it would reject.
pub(crate) const PROVIDER_NAMES: &[&str] = &[
    "openai",
    "anthropic",
    "google",
    "openai-compatible",
    "azure",
    "deepseek",
    "groq",
    "llama.cpp",
    "mistral",
    "ollama",
    "openrouter",
    "vllm",
    "xai",
];

/// The options that are meant for `provider`, if there are any.
pub(super) fn meant_for(provider: &str, options: Option<&JsonObject>) -> Option<JsonObject> {
    let options = options.filter(|options| !options.is_empty())?;
    let shared = options.iter().filter(|(key, _)| *key != provider && !PROVIDER_NAMES.contains(&key.as_str()));
    let own = options.get(provider).and_then(Value::as_object).into_iter().flatten();
    let all: JsonObject = shared.chain(own).map(|(key, value)| (key.clone(), value.clone())).collect();
    (!all.is_empty()).then_some(all)
}

/// Objects merge, null removes a field that is there, and anything else replaces.
pub(super) fn merge(target: &mut JsonObject, options: JsonObject) {
    for (key, option) in options {
        match (target.get_mut(&key), option) {
            (Some(Value::Object(inner)), Value::Object(option)) => merge(inner, option),
            (_, Value::Null) => drop(target.shift_remove(&key)),
            (_, option) => drop(target.insert(key, option)),
        }
    }
}
