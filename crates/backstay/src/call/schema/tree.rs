//! Ways through a JSON value or a schema.

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// An array's items or an object's values.
pub(super) fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    value.as_array().into_iter().flatten().chain(fields)
}

/// `value` and everything inside it.
pub(super) fn nodes(value: &Value) -> impl Iterator<Item = &Value> {
    let mut pending = vec![value];
    std::iter::from_fn(move || {
        let node = pending.pop()?;
        pending.extend(children(node));
        Some(node)
    })
}

/// Where a schema's `$ref` of the form `#/…` points, as a JSON pointer.
pub(super) fn local_target(schema: &Value) -> Option<String> {
    let fragment = schema.get("$ref")?.as_str()?.strip_prefix('#')?;
    Some(percent_decode_str(fragment).decode_utf8_lossy().into_owned())
}
