//! Keeps serde from taking exponential time over a value that fits its schema.
//!
//! serde reads an untagged enum by trying each variant in turn. If two variants hold the enum again under one name, each
//! level of a value is read twice as often as the level above it. This counts those reads before serde makes them.

use serde_json::Value;

use super::tree::local_target;

const READS_FOR_EACH_NODE: usize = 64;
const EXTRA_READS: usize = 200_000;

/// Whether serde reads `value`, which has `nodes` nodes, in linear time. `schema` was derived from the type.
pub(super) fn is_read_quickly(schema: &Value, value: &Value, nodes: usize) -> bool {
    let mut reads_left = nodes.saturating_mul(READS_FOR_EACH_NODE).saturating_add(EXTRA_READS);
    let mut pending = vec![(schema, value)];
    while let Some((part, value)) = pending.pop() {
        let Some(left) = reads_left.checked_sub(1) else { return false };
        reads_left = left;
        let listed = |keyword| part.get(keyword).and_then(Value::as_array).into_iter().flatten();
        let target = local_target(part).and_then(|pointer| schema.pointer(&pointer));
        // schemars writes an untagged enum as `anyOf`. A tagged one is a `oneOf`, and serde goes straight to its variant.
        let tagged = listed("oneOf").find(|variant| is_variant_of(variant, value));
        pending.extend(listed("anyOf").chain(listed("allOf")).chain(target).chain(tagged).map(|next| (next, value)));

        for (name, field) in value.as_object().into_iter().flatten() {
            match property(part, name).or(part.get("additionalProperties")) {
                // serde reads fields in the order of the text, and gives a variant up at the first that is wrong.
                Some(rule) if is_other_tag(rule, field) => break,
                Some(rule) => pending.push((rule, field)),
                None => {}
            }
        }
        let item_rules = listed("prefixItems").chain(part.get("items").into_iter().cycle());
        pending.extend(item_rules.zip(value.as_array().into_iter().flatten()));
    }
    true
}

fn is_variant_of(variant: &Value, value: &Value) -> bool {
    let mut required =
        variant.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    let has = |name| {
        value.get(name).is_some_and(|field| !property(variant, name).is_some_and(|rule| is_other_tag(rule, field)))
    };
    variant.get("properties").is_some() && required.all(has)
}

fn property<'a>(part: &'a Value, name: &str) -> Option<&'a Value> {
    part.get("properties")?.get(name)
}

fn is_other_tag(rule: &Value, field: &Value) -> bool {
    rule.get("const").is_some_and(|tag| tag != field)
        || rule.get("enum").and_then(Value::as_array).is_some_and(|tags| !tags.contains(field))
}
