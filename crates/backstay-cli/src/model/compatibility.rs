//! The library's `Compatibility`, changed field by field. Its own type says which fields there are.

use std::sync::LazyLock;

use backstay::model::JsonObject;
use backstay::providers::Compatibility;
use serde_json::Value;

/// The names of the fields.
pub fn keys() -> impl Iterator<Item = &'static str> {
    static DEFAULTS: LazyLock<JsonObject> = LazyLock::new(|| fields(Compatibility::default()));
    DEFAULTS.keys().map(String::as_str)
}

/// Gives `changes` back if each names a field and fits it.
pub fn checked(changes: JsonObject) -> serde_json::Result<JsonObject> {
    changed(Compatibility::default(), &changes).map(|_| changes)
}

pub(super) fn changed(server: Compatibility, changes: &JsonObject) -> serde_json::Result<Compatibility> {
    serde_json::from_value(fields(server).into_iter().chain(changes.clone()).collect())
}

fn fields(server: Compatibility) -> JsonObject {
    if let Ok(Value::Object(fields)) = serde_json::to_value(server) { fields } else { JsonObject::new() }
}
