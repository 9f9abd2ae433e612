use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{describe, has_type, plain, visit};
use crate::call::OutputSchema;
use crate::model::JsonObject;
use crate::wire::history::call_name;
use crate::wire::json::{items_at, object};

/// The keywords that every provider takes.
const COMMON: &[&str] =
    &["type", "title", "description", "properties", "required", "additionalProperties", "items", "enum", "anyOf"];
const REFERENCES: &[&str] = &["$ref", "$defs", "definitions"];
const BOUNDS: &[&str] = &["minimum", "maximum", "minItems", "maxItems"];
const FORMATS: &[&str] = &["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

/// The `name`, `schema` and `strict` of OpenAI's output format, which takes only the schema of an object.
pub(in crate::wire) fn for_openai(output: &OutputSchema, any_root: bool) -> Option<JsonObject> {
    let root = plain(&output.schema);
    let is_object = root.get("type").is_some_and(|kind| kind == "object")
        && !super::COMBINATORS.iter().any(|key| root.contains_key(*key));
    let (schema, strict) = match (any_root, is_object) {
        (true, _) => (root, true),
        (false, true) => openai_strict(root.clone()).map_or((root, false), |strict| (strict, true)),
        (false, false) => return None,
    };
    let name: String = call_name(&output.name).chars().take(64).collect();
    Some(object([("name", name.into()), ("schema", schema.into()), ("strict", strict.into())]))
}

/// Strict mode makes every property required. That loses nothing only if each optional one may be null.
fn openai_strict(mut root: JsonObject) -> Option<JsonObject> {
    let (mut properties, mut choices) = (0, 0);
    visit(&mut root, &mut |node| {
        close(node)?;
        let required: HashSet<_> = node.get("required").and_then(Value::as_array).into_iter().flatten().collect();
        if let Some(fields) = node.get("properties").and_then(Value::as_object) {
            let names: Vec<Value> = fields.keys().map(|name| name.as_str().into()).collect();
            let forced = |(name, field): (&Value, &Value)| !required.contains(name) && !is_nullable(field);
            if names.iter().zip(fields.values()).any(forced) {
                return None;
            }
            properties += names.len();
            node.insert("required".into(), names.into());
        }
        add_implied_type(node)?;
        choices += node.get("enum").and_then(Value::as_array).map_or(0, Vec::len);
        describe(node, |key, value| !(is_basic(key, value) || BOUNDS.contains(&key) || key == "const"));
        bare_reference(node);
        Some(())
    })?;
    (properties <= 5000 && choices <= 1000 && levels(&root) <= 10).then_some(root)
}

/// Strict mode demands a `type` even beside literal values. Fails on values that are not all strings.
fn add_implied_type(node: &mut JsonObject) -> Option<()> {
    if !["type", "anyOf", "$ref"].iter().any(|key| node.contains_key(*key)) {
        let mut values = node.get("enum").and_then(Value::as_array).into_iter().flatten().chain(node.get("const"));
        values.all(Value::is_string).then_some(())?;
        node.insert("type".into(), "string".into());
    }
    Some(())
}

/// The schema for Anthropic's output format, which is always strict.
pub(in crate::wire) fn for_anthropic(schema: &Value) -> Option<JsonObject> {
    let mut root = plain(schema);
    let (mut optional, mut unions) = (0, 0);
    visit(&mut root, &mut |node| {
        close(node)?;
        let fields = node.get("properties").and_then(Value::as_object).map_or(0, JsonObject::len);
        optional += fields.saturating_sub(node.get("required").and_then(Value::as_array).map_or(0, Vec::len));
        unions += usize::from(node.contains_key("anyOf") || node.get("type").is_some_and(Value::is_array));
        if node.contains_key("enum") || node.contains_key("const") {
            // Beside a list of types, the provider rejects them.
            node.shift_remove("type");
        }
        describe(node, |key, value| match key {
            "const" => false,
            "format" if value == "uri" => false,
            "minItems" => value.as_u64().is_none_or(|least| least > 1),
            _ => !is_basic(key, value),
        });
        bare_reference(node);
        Some(())
    })?;
    (optional <= 24 && unions <= 16 && !is_recursive(&root)).then_some(root)
}

/// The schema for Gemini's output and tools.
pub(in crate::wire) fn for_gemini(schema: &Value) -> JsonObject {
    let mut root = plain(schema);
    visit(&mut root, &mut |node| {
        if let Some(only) = node.shift_remove("const") {
            node.insert("enum".into(), json!([only]));
        }
        any_for_one(node);
        describe(node, |key, value| match key {
            "enum" => value.as_array().is_none_or(|all| !all.iter().all(|one| one.is_string() || one.is_number())),
            "prefixItems" | "propertyOrdering" | "$id" | "$anchor" => false,
            _ => !(is_basic(key, value) || BOUNDS.contains(&key)),
        });
        bare_reference(node);
        Some(())
    });
    root
}

fn is_basic(key: &str, value: &Value) -> bool {
    COMMON.contains(&key) || REFERENCES.contains(&key) || key == "format" && FORMATS.iter().any(|name| value == name)
}

/// Forbids unlisted properties, as strict modes demand. Fails on what they cannot express: any value, a map, a tuple.
fn close(node: &mut JsonObject) -> Option<()> {
    any_for_one(node);
    let has = |keys: &[&str]| keys.iter().any(|key| node.contains_key(*key));
    if !has(&["type", "anyOf", "enum", "const", "$ref"])
        || has(&["allOf", "oneOf", "prefixItems", "patternProperties"])
        || has(&["anyOf", "$ref"]) && has(&["properties"])
        || node.get("items").is_some_and(|items| !items.is_object())
    {
        return None;
    }
    if node.contains_key("anyOf") {
        node.shift_remove("type");
    } else if has_type(node, "object") {
        let is_closed = node.get("additionalProperties").map_or(node.contains_key("properties"), |more| more == false);
        is_closed.then_some(())?;
        node.entry("properties").or_insert_with(|| json!({}));
        node.insert("additionalProperties".into(), false.into());
    }
    Some(())
}

/// Writes `oneOf`, and an `allOf` of one, as the `anyOf` that all providers know.
fn any_for_one(node: &mut JsonObject) {
    let single = node.get("allOf").and_then(Value::as_array).is_some_and(|all| all.len() == 1);
    if !node.contains_key("anyOf")
        && let Some(branches) = node.shift_remove(if single { "allOf" } else { "oneOf" })
    {
        node.insert("anyOf".into(), branches);
    }
}

fn bare_reference(node: &mut JsonObject) {
    if node.contains_key("$ref") {
        node.retain(|key, _| REFERENCES.contains(&key.as_str()));
    }
}

fn is_nullable(schema: &Value) -> bool {
    let listed = schema.get("enum").and_then(Value::as_array).is_none_or(|all| all.contains(&Value::Null));
    schema.as_object().is_some_and(|node| has_type(node, "null")) && listed
        || ["anyOf", "oneOf"].iter().any(|key| items_at(schema, key).iter().any(is_nullable))
}

/// How deep objects and arrays nest in a value that fits.
fn levels(node: &JsonObject) -> usize {
    let deepest = |children: &mut dyn Iterator<Item = &Value>| children.filter_map(Value::as_object).map(levels).max();
    let inner = node.iter().filter_map(|(key, value)| match key.as_str() {
        "properties" => Some(1 + deepest(&mut value.as_object()?.values())?),
        "items" => Some(1 + levels(value.as_object()?)),
        "anyOf" => deepest(&mut value.as_array()?.iter()),
        _ => None,
    });
    inner.max().unwrap_or(0)
}

/// Whether a reference leads back to itself. One that points at anything but a definition is taken to.
fn is_recursive(root: &JsonObject) -> bool {
    let references = |node: &JsonObject| {
        let mut found = HashSet::new();
        visit(&mut node.clone(), &mut |node| {
            found.extend(node.get("$ref").and_then(Value::as_str).map(str::to_owned));
            Some(())
        });
        found
    };
    let mut open = HashMap::from([(String::new(), references(root))]);
    for place in ["$defs", "definitions"] {
        for (name, definition) in root.get(place).and_then(Value::as_object).into_iter().flatten() {
            open.insert(format!("#/{place}/{name}"), definition.as_object().map(references).unwrap_or_default());
        }
    }
    // Definitions that refer only to finished ones are finished. What is never finished is in a cycle.
    let mut finished = HashSet::new();
    loop {
        let ready: Vec<_> = open.extract_if(|_, targets| targets.is_subset(&finished)).map(|(name, _)| name).collect();
        if ready.is_empty() {
            return !open.is_empty();
        }
        finished.extend(ready);
    }
}
