//! Fits JSON Schemas to each provider's subset.
//!
//! No adaptation changes how a value is written, so an answer is always checked against the schema as its author wrote
//! it. A constraint that a provider rejects moves into the description, and a schema that its strict mode cannot
//! express is sent without that mode.

mod subsets;

use serde_json::{Value, json};
pub(super) use subsets::{for_anthropic, for_gemini, for_openai};

use super::limits;
use crate::error::{Error, Result};
use crate::model::{JsonObject, ToolSpec};

const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];

/// Refuses a schema too deep for the recursion in this module.
pub(super) fn check_depth(schema: &Value) -> Result<()> {
    fn fits(value: &Value, room: usize) -> bool {
        let inner = |value| room > 0 && fits(value, room - 1);
        match value {
            Value::Array(items) => items.iter().all(inner),
            Value::Object(fields) => fields.values().all(inner),
            _ => true,
        }
    }
    let too_deep = || Error::invalid_request(format!("a schema is nested past {} levels", limits::SCHEMA_DEPTH));
    fits(schema, limits::SCHEMA_DEPTH).then_some(()).ok_or_else(too_deep)
}

/// Whether an output format holds the schema, and does not just ask for JSON.
pub(super) fn is_carried_by(format: &Value) -> bool {
    format.get("type").is_none_or(|kind| kind != "json_object")
}

/// A tool's parameters as every provider takes them outside strict mode: a plain object at the root.
pub(super) fn parameters(tool: &ToolSpec) -> Result<JsonObject> {
    let mut root = plain(&tool.parameters);
    if root.contains_key("type") && !has_type(&root, "object") && !has_type(&root, "null") {
        return Err(Error::invalid_request(format!("the parameters of the tool {} must be an object", tool.name)));
    }
    let referred =
        |node: &JsonObject| tool.parameters.pointer(node.get("$ref")?.as_str()?.strip_prefix('#')?).map(plain);
    if let Some(target) = referred(&root) {
        root.shift_remove("$ref");
        target.into_iter().for_each(|(key, value)| _ = root.entry(key).or_insert(value));
    }
    let mut properties = root.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    let branches = COMBINATORS.iter().filter_map(|key| root.get(*key)?.as_array()).flatten();
    let mut choices: Vec<(String, Value)> = Vec::new();
    for branch in branches.filter_map(Value::as_object) {
        let branch = referred(branch).unwrap_or_else(|| branch.clone());
        choices.extend(branch.get("properties").and_then(Value::as_object).cloned().unwrap_or_default());
    }
    for (name, choice) in choices {
        let known = properties.entry(name).or_insert_with(|| choice.clone());
        if *known != choice {
            match known.get_mut("anyOf").and_then(Value::as_array_mut) {
                Some(others) => others.push(choice),
                None => *known = json!({"anyOf": [known.take(), choice]}),
            }
        }
    }
    describe(&mut root, |key, _| COMBINATORS.contains(&key) || matches!(key, "enum" | "not"));
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    Ok(root)
}

/// `schema` without the spellings that servers stumble on: `true` for a schema, an array with no `items`, `$schema`.
fn plain(schema: &Value) -> JsonObject {
    let mut root = schema.as_object().cloned().unwrap_or_default();
    root.shift_remove("$schema");
    visit(&mut root, &mut |node| {
        if has_type(node, "array") {
            node.entry("items").or_insert_with(|| json!({}));
        }
        Some(())
    });
    root
}

/// Calls `edit` on `node`, then on each schema left inside it, until it gives `None`.
fn visit(node: &mut JsonObject, edit: &mut impl FnMut(&mut JsonObject) -> Option<()>) -> Option<()> {
    edit(node)?;
    for (key, value) in node {
        let children: Vec<&mut Value> = match (key.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => named.values_mut().collect(),
            ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(list)) => list.iter_mut().collect(),
            ("items", one) | ("additionalProperties", one @ Value::Object(_)) => vec![one],
            _ => continue,
        };
        for child in children {
            if *child == true {
                *child = json!({});
            }
            child.as_object_mut().map_or(Some(()), |child| visit(child, edit))?;
        }
    }
    Some(())
}

fn has_type(node: &JsonObject, name: &str) -> bool {
    node.get("type")
        .is_some_and(|kind| kind == name || kind.as_array().is_some_and(|all| all.iter().any(|k| k == name)))
}

/// Moves the keywords that `rejected` picks into the description, where the model still reads them.
fn describe(node: &mut JsonObject, rejected: impl Fn(&str, &Value) -> bool) {
    let (moved, kept): (JsonObject, JsonObject) = std::mem::take(node).into_iter().partition(|(k, v)| rejected(k, v));
    *node = kept;
    if !moved.is_empty() {
        let before = node.get("description").and_then(Value::as_str).unwrap_or_default();
        let description = format!("{before}\n\nAlso: {}", Value::from(moved));
        node.insert("description".into(), description.trim_start().into());
    }
}
