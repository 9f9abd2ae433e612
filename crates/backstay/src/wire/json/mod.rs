//! Reads and writes JSON without building a tree.

mod reader;
mod writer;

pub(super) use reader::{Decoded, Malformed, Reader};
use serde_json::Value;
pub(super) use writer::Writer;

use crate::model::JsonObject;

/// An object of these fields, without those that are null.
pub(super) fn object<const N: usize>(fields: [(&str, Value); N]) -> JsonObject {
    fields.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.to_owned(), value)).collect()
}

/// The same as a value, or null if no field is left.
pub(super) fn object_or_null<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Some(object(fields)).filter(|fields| !fields.is_empty()).into()
}

/// Moves a string out of `fields`. It is empty if there was none.
pub(super) fn take_string(fields: &mut JsonObject, key: &str) -> String {
    match fields.shift_remove(key) {
        Some(Value::String(text)) => text,
        _ => String::new(),
    }
}

/// The string at `key`. It is empty if there is none.
pub(super) fn text_at<'a>(value: &'a Value, key: &str) -> &'a str {
    value.get(key).and_then(Value::as_str).unwrap_or_default()
}

/// The elements of the array at `key`. There are none if it is no array.
pub(super) fn items_at<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}
