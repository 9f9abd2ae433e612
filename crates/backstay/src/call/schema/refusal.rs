//! Finds the schemas that `jsonschema` cannot check in linear time.

use std::collections::{HashMap, HashSet};

use jsonschema::{Draft, Registry, uri};
use serde_json::Value;

use super::tree::children;

pub(super) const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

/// What a dynamic reference means depends on the resources on the way to it, and each way is compiled anew.
const MOST_RESOURCES: usize = 6;

/// An `unevaluatedProperties` checks the schemas beside it twice, and so all that is nested in them.
const MOST_NESTED_UNEVALUATED: usize = 8;

/// Why the schema's nesting is refused, if it is.
pub(super) fn in_nesting(schema: &Value) -> Option<String> {
    let mut pending = vec![(schema, 0)];
    while let Some((part, outer)) = pending.pop() {
        let is_unevaluated = ["unevaluatedProperties", "unevaluatedItems"].iter().any(|name| part.get(name).is_some());
        let nested = outer + usize::from(is_unevaluated);
        if nested > MOST_NESTED_UNEVALUATED {
            return Some(format!("it nests `unevaluatedProperties` or `unevaluatedItems` over {outer} deep"));
        }
        pending.extend(children(part).map(|child| (child, nested)));
    }
    None
}

/// Why the schema's references are refused, if they are. One that leads nowhere is left for the compiler to report.
pub(super) fn in_references(schema: &Value) -> Option<String> {
    const BASE: &str = "json-schema:///";
    let draft = Draft::default().detect(schema);
    let registry = Registry::new().draft(draft).add(BASE, draft.create_resource_ref(schema)).ok()?.prepare().ok()?;

    let mut parts = Vec::new();
    let mut edges = Vec::new();
    let mut seen = HashSet::new();
    let root_resolver = registry.resolver(uri::from_str(BASE).ok()?);
    let mut pending = vec![(schema, root_resolver.in_subresource(draft.create_resource_ref(schema)).ok()?)];
    while let Some((part, resolver)) = pending.pop() {
        if !seen.insert(Address::from(part)) {
            continue;
        }
        parts.push(part);
        edges.extend(applied_in_place(part).map(|applied| (part, applied)));
        for target in references(part).filter_map(|reference| resolver.lookup(reference).ok()) {
            edges.push((part, target.contents()));
            pending.push((target.contents(), target.resolver().clone()));
        }
        for inner in draft.subresources_of(part) {
            pending.push((inner, resolver.in_subresource(draft.create_resource_ref(inner)).ok()?));
        }
    }

    let count = |keyword| parts.iter().filter(|part| part.get(keyword).is_some()).count();
    if count("$dynamicRef") + count("$recursiveRef") > 0 && count("$id") > MOST_RESOURCES {
        return Some(format!("it has a dynamic reference and more than {MOST_RESOURCES} `$id`s. Use `$ref`"));
    }
    let reference = leading_into_a_loop(&parts, &edges).find_map(|part| references(part).next())?;
    Some(format!("the reference {reference:?} leads into a loop that never reaches a property or an item"))
}

/// Tells parts apart that are equal as JSON.
type Address = *const Value;

fn references(part: &Value) -> impl Iterator<Item = &str> {
    REFERENCES.iter().filter_map(|keyword| part.get(keyword)?.as_str())
}

/// The schemas inside `part` that apply to the same value as it does.
fn applied_in_place(part: &Value) -> impl Iterator<Item = &Value> {
    let single = ["not", "if", "then", "else"].into_iter().filter_map(|keyword| part.get(keyword));
    let lists = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|keyword| part.get(keyword)?.as_array());
    let maps = ["dependencies", "dependentSchemas"].into_iter().filter_map(|keyword| part.get(keyword)?.as_object());
    single.chain(lists.flatten()).chain(maps.flat_map(|map| map.values()))
}

/// The parts from which `edges` can be followed for ever. They are what is left when dead ends are removed in turn.
fn leading_into_a_loop<'a>(parts: &[&'a Value], edges: &[(&Value, &Value)]) -> impl Iterator<Item = &'a Value> {
    let mut exits: HashMap<Address, usize> = HashMap::new();
    let mut sources: HashMap<Address, Vec<Address>> = HashMap::new();
    for &(from, to) in edges {
        *exits.entry(from).or_default() += 1;
        sources.entry(to).or_default().push(from);
    }
    let mut dead_ends: Vec<Address> = sources.keys().copied().filter(|part| !exits.contains_key(part)).collect();
    while let Some(dead_end) = dead_ends.pop() {
        for source in sources.remove(&dead_end).unwrap_or_default() {
            let left = exits.entry(source).or_insert(1);
            *left -= 1;
            dead_ends.extend((*left == 0).then_some(source));
        }
    }
    parts.iter().copied().filter(move |&part| exits.get(&Address::from(part)).is_some_and(|&left| left > 0))
}
