//! Says why a value does not fit a schema, at a cost in proportion to the value's size.
//!
//! `jsonschema` decides whether a value fits in linear time. To list its errors, though, it follows every branch of every
//! `anyOf` at every level, which is exponential in a recursive schema. This walk goes only into the parts that do not
//! fit, takes one branch of a choice, and has a fixed number of steps.

use jsonschema::paths::Location;
use jsonschema::{ValidationError, ValidatorMap};
use serde_json::{Map, Value};

use super::tree::local_target;

/// Enough to fix the value, and short enough not to flood the prompt.
pub(super) const MOST_PROBLEMS: usize = 8;
const LONGEST_PROBLEM: usize = 300;

/// A step can check the whole value again, so a large value gets fewer steps and a less exact answer.
const MOST_STEPS: usize = 512;
const FEWEST_STEPS: usize = 8;
const NODES_TO_VISIT: usize = 200_000;

/// Keywords that apply other schemas. The rest are about the value itself.
const APPLICATORS: [&str; 17] = [
    "$ref",
    "$dynamicRef",
    "$recursiveRef",
    "$defs",
    "definitions",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "contains",
    "dependencies",
    "dependentSchemas",
    "propertyNames",
    "contentSchema",
];

/// The problems of `value`, which has `nodes` nodes. `validators` has one for each part of `schema`.
pub(super) fn problems(schema: &Value, validators: &ValidatorMap, value: &Value, nodes: usize) -> Vec<String> {
    let steps_left = (NODES_TO_VISIT / nodes.max(1)).clamp(FEWEST_STEPS, MOST_STEPS);
    let mut walk = Walk { schema, validators, steps_left, problems: Vec::new() };
    walk.visit("", value, &Location::new());
    walk.problems
}

/// One of `jsonschema`'s errors, for the part of the value at `path`.
pub(super) fn describe(path: &str, error: &ValidationError<'_>) -> String {
    let whole = error.to_string();
    // A long value is left out and never cut, as half a secret would escape redaction.
    let problem = if whole.len() > LONGEST_PROBLEM { error.masked().to_string() } else { whole };
    at_path(&format!("{path}{}", error.instance_path()), &problem)
}

fn at_path(path: &str, problem: &str) -> String {
    if path.is_empty() { problem.to_owned() } else { format!("{path}: {problem}") }
}

struct Walk<'a> {
    schema: &'a Value,
    validators: &'a ValidatorMap,
    steps_left: usize,
    problems: Vec<String>,
}

/// A JSON pointer into the schema.
type Pointer = str;

impl<'a> Walk<'a> {
    /// Notes the problems of `value`, which is at `path`, with the part of the schema at `place`.
    fn visit(&mut self, place: &Pointer, value: &Value, path: &Location) {
        if self.problems.len() >= MOST_PROBLEMS || self.steps_left == 0 || self.fits(place, value) {
            return;
        }
        self.steps_left -= 1;
        let found_before = self.problems.len();
        if let Some(keywords) = self.keywords(place) {
            self.check_own_keywords(keywords, value, path);
            self.visit_same_value(place, keywords, value, path);
            self.visit_members(place, keywords, value, path);
        }
        if self.problems.len() == found_before {
            self.note(at_path(path.as_str(), &format!("the value does not fit the schema at #{place}")));
        }
    }

    fn check_own_keywords(&mut self, keywords: &Map<String, Value>, value: &Value, path: &Location) {
        let own: Map<_, _> =
            keywords.iter().filter_map(|(name, rule)| Some((name.clone(), own_part(name, rule)?))).collect();
        let Some(root) = self.validators.get("#") else { return };
        let Ok(validator) = jsonschema::options().with_draft(root.draft()).build(&own.into()) else { return };
        for error in validator.iter_errors(value).take(MOST_PROBLEMS) {
            self.note(describe(path.as_str(), &error));
        }
    }

    /// Follows the keywords that apply another schema to the same value.
    fn visit_same_value(&mut self, place: &Pointer, keywords: &Map<String, Value>, value: &Value, path: &Location) {
        if let Some(target) = self.target_of(place) {
            self.visit(&target, value, path);
        }
        for part in listed(place, keywords, "allOf") {
            self.visit(&part, value, path);
        }
        if keywords.contains_key("if") && self.steps_left > 0 {
            let taken = if self.fits(&format!("{place}/if"), value) { "then" } else { "else" };
            self.visit(&format!("{place}/{taken}"), value, path);
        }
        for choice in ["anyOf", "oneOf"].into_iter().filter(|choice| keywords.contains_key(*choice)) {
            if self.steps_left == 0 {
                return;
            }
            let branches: Vec<_> = listed(place, keywords, choice).collect();
            match branches.iter().filter(|branch| self.fits(branch, value)).take(2).count() {
                0 => match self.meant_branch(&branches, value) {
                    Some(branch) => self.visit(branch, value, path),
                    None => self.note_misfit(value, path, &format!("fits none of the schemas in its '{choice}'")),
                },
                2 if choice == "oneOf" => self.note_misfit(value, path, "fits more than one schema in its 'oneOf'"),
                _ => {}
            }
        }
    }

    /// Follows the keywords that apply a schema to an object's fields or an array's items.
    fn visit_members(&mut self, place: &Pointer, keywords: &Map<String, Value>, value: &Value, path: &Location) {
        let has_other_fields = keywords.get("additionalProperties").is_some_and(Value::is_object);
        for (name, field) in value.as_object().into_iter().flatten() {
            if keywords.get("properties").is_some_and(|known| known.get(name).is_some()) {
                self.visit(&property(place, name), field, &path.join(name));
            } else if has_other_fields && !keywords.contains_key("patternProperties") {
                self.visit(&format!("{place}/additionalProperties"), field, &path.join(name));
            }
        }
        // Before draft 2020-12, a list in `items` gave the leading items.
        let is_old_tuple = keywords.get("items").is_some_and(Value::is_array);
        let (leading, rest) = if is_old_tuple { ("items", "additionalItems") } else { ("prefixItems", "items") };
        let places = listed(place, keywords, leading).chain(std::iter::repeat(format!("{place}/{rest}")));
        for ((index, item), place) in value.as_array().into_iter().flatten().enumerate().zip(places) {
            self.visit(&place, item, &path.join(index));
        }
    }

    /// The branch that the value was meant to fit, if one is nearer to it than every other.
    fn meant_branch<'b>(&self, branches: &'b [String], value: &Value) -> Option<&'b String> {
        let mut ranked: Vec<_> =
            branches.iter().filter_map(|branch| Some((self.missing_fields(branch, value)?, branch))).collect();
        ranked.sort();
        match ranked.as_slice() {
            [(first, _), (second, _), ..] if first == second => None,
            ranked => ranked.first().map(|(_, branch)| *branch),
        }
    }

    /// How many of a branch's required fields the value lacks. `None` if its type or its tag is another branch's.
    fn missing_fields(&self, branch: &Pointer, value: &Value) -> Option<usize> {
        let place = self.target_of(branch).unwrap_or_else(|| branch.to_owned());
        let keywords = self.keywords(&place)?;
        let is_tag = |rule: &Value| rule.get("const").or(rule.get("enum").filter(|all| all.get(1).is_none())).is_some();
        let properties = keywords.get("properties").and_then(Value::as_object).into_iter().flatten();
        let mut tags = properties.filter(|(_, rule)| is_tag(rule));
        let tags_agree =
            tags.all(|(name, _)| value.get(name).is_none_or(|tag| self.fits(&property(&place, name), tag)));
        let required = keywords.get("required").and_then(Value::as_array).into_iter().flatten();
        let missing = required.filter_map(Value::as_str).filter(|name| value.get(name).is_none());
        (tags_agree && keywords.get("type").is_none_or(|types| has_type(value, types))).then(|| missing.count())
    }

    fn keywords(&self, place: &Pointer) -> Option<&'a Map<String, Value>> {
        self.schema.pointer(place)?.as_object()
    }

    fn target_of(&self, place: &Pointer) -> Option<String> {
        local_target(self.schema.pointer(place)?)
    }

    /// A place with no schema takes any value.
    fn fits(&self, place: &Pointer, value: &Value) -> bool {
        self.validators.get(&format!("#{place}")).is_none_or(|validator| validator.is_valid(value))
    }

    fn note_misfit(&mut self, value: &Value, path: &Location, problem: &str) {
        let shown = Some(value.to_string()).filter(|shown| shown.len() <= LONGEST_PROBLEM);
        self.note(at_path(path.as_str(), &format!("{} {problem}", shown.as_deref().unwrap_or("the value"))));
    }

    fn note(&mut self, problem: String) {
        if self.problems.len() < MOST_PROBLEMS {
            self.problems.push(problem);
        }
    }
}

/// What is left of a keyword when the schemas inside it take any value.
fn own_part(keyword: &str, rule: &Value) -> Option<Value> {
    let any = || Value::Object(Map::new());
    match (keyword, rule) {
        ("properties" | "patternProperties", Value::Object(fields)) => {
            Some(fields.keys().map(|name| (name.clone(), any())).collect())
        }
        ("additionalProperties", Value::Object(_)) => None,
        ("items" | "prefixItems" | "additionalItems" | "unevaluatedItems" | "unevaluatedProperties", _) => None,
        _ => (!APPLICATORS.contains(&keyword)).then(|| rule.clone()),
    }
}

/// The places of the schemas in a keyword's list.
fn listed(place: &Pointer, keywords: &Map<String, Value>, keyword: &str) -> impl Iterator<Item = String> + use<> {
    let list = format!("{place}/{keyword}");
    (0..keywords.get(keyword).and_then(Value::as_array).map_or(0, Vec::len)).map(move |index| format!("{list}/{index}"))
}

fn property(place: &Pointer, name: &str) -> String {
    format!("{place}/properties{}", Location::new().join(name))
}

/// `types` is the value of a `type` keyword. Whole numbers and others count as one type.
fn has_type(value: &Value, types: &Value) -> bool {
    let names: &[&str] = match value {
        Value::Null => &["null"],
        Value::Bool(_) => &["boolean"],
        Value::Number(_) => &["number", "integer"],
        Value::String(_) => &["string"],
        Value::Array(_) => &["array"],
        Value::Object(_) => &["object"],
    };
    let allowed = types.as_array().map_or(std::slice::from_ref(types), Vec::as_slice);
    allowed.iter().filter_map(Value::as_str).any(|name| names.contains(&name))
}
