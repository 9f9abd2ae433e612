//! The one list of names that mean a credential. It is for values that nobody declared secret.

use serde_json::{Map, Value};

const CREDENTIAL_WORDS: [&str; 13] = [
    "auth",
    "authorization",
    "cookie",
    "credential",
    "key",
    "pass",
    "passwd",
    "password",
    "pwd",
    "secret",
    "sig",
    "signature",
    "token",
];

/// Whether a variable or a field holds a credential. The name's end decides: `API_TOKEN` does, and `TOKEN_URL` does not.
pub(super) fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let singular = name.strip_suffix('s').unwrap_or(&name);
    // OpenAI's `prompt_cache_key` is only a label.
    !name.ends_with("cache_key") && CREDENTIAL_WORDS.iter().any(|word| name.ends_with(word) || singular.ends_with(word))
}

/// Whether a header or a query parameter holds a credential. Gateways name theirs freely, so any part of the name counts.
pub(crate) fn is_credential_in_http(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    // "Portkey" has "key" in it. Of that gateway's plainly named headers, only `config` may hold a key.
    let name = name.strip_prefix("x-portkey-").filter(|rest| *rest != "config").unwrap_or(&name);
    // Azure Functions takes its key as `code`. Outside HTTP, that word names a country or a language.
    name.contains("code") || CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
}

/// Whether a credential of this name is chosen by a person, and so may be short.
pub(super) fn is_password(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["pass", "passwd", "password", "pwd"].iter().any(|word| name.ends_with(word))
}

/// Whether `fields` has text under a name such as `api_key` or `Authorization`, at any depth.
pub fn holds_credential(fields: &Map<String, Value>) -> bool {
    fn is_within(value: &Value) -> bool {
        match value {
            Value::Object(fields) => holds_credential(fields),
            Value::Array(items) => items.iter().any(is_within),
            _ => false,
        }
    }
    fields.iter().any(|(name, value)| {
        // A count, such as `max_tokens`, is no credential.
        let may_hold_text = matches!(value, Value::String(_) | Value::Array(_) | Value::Object(_));
        (may_hold_text && is_credential(name)) || is_within(value)
    })
}
