//! Recursive schemas. At these depths, a check whose cost doubled with each level would never end.

use backstay::testing::{Reply, ScriptedModel};
use backstay::{ChatRequest, Error, ErrorCode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const DEPTH: usize = 50;

async fn answer<T>(schema: Option<&Value>, value: &Value) -> Result<T, Error>
where
    T: DeserializeOwned + JsonSchema + 'static,
{
    let client = ScriptedModel::new([Reply::text(value.to_string())]).allow_unused().client();
    let mut request = ChatRequest::builder("m").user("q").max_repairs(0);
    if let Some(schema) = schema {
        request = request.output_schema("answer", schema.clone());
    }
    Ok(client.generate_object(request.build()?).await?.object)
}

async fn problem(schema: &Value, value: &Value) -> String {
    let error = answer::<Value>(Some(schema), value).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::InvalidResponse, "{schema}: {error}");
    error.message.split_once("does not fit the schema: ").unwrap().1.to_owned()
}

fn nested(leaf: Value, wrap: impl Fn(Value) -> Value) -> Value {
    (0..DEPTH).fold(leaf, |inner, _| wrap(inner))
}

fn abs(leaf: Value) -> Value {
    nested(leaf, |inner| json!({"arg": inner, "op": "abs"}))
}

/// Schemas of `abs(1)` that reach each `arg` in more than one way.
fn branching_schemas(to_root: &Value) -> Vec<Value> {
    let node =
        |op: Value| json!({"type": "object", "properties": {"arg": to_root, "op": op}, "required": ["arg", "op"]});
    let tagged = ["not", "neg", "abs"].map(|op| node(json!({"const": op})));
    let untagged = ["^n", "^x", "^a"].map(|op| node(json!({"pattern": op})));
    let leaf = json!({"type": "integer"});
    let arg = json!({"properties": {"arg": to_root, "op": true}});
    let types = json!(["object", "integer"]);
    vec![
        json!({"anyOf": [tagged[0], tagged[1], tagged[2], leaf]}),
        json!({"oneOf": [tagged[0], tagged[1], tagged[2], leaf]}),
        json!({"anyOf": [untagged[0], untagged[1], untagged[2], leaf]}),
        json!({"oneOf": [untagged[0], untagged[1], untagged[2], leaf]}),
        json!({"type": types, "anyOf": [arg, arg, arg]}),
        json!({"type": types, "allOf": [arg, arg, arg]}),
        json!({"type": types, "if": arg, "then": arg, "else": arg}),
        json!({"type": types, "not": {"not": arg}, "allOf": [arg]}),
        json!({"type": types, "properties": {"arg": to_root}, "patternProperties": {"^a": to_root, "g$": to_root}}),
        json!({"type": types, "dependentSchemas": {"arg": arg, "op": arg}}),
        json!({"type": types, "anyOf": [arg, arg], "unevaluatedProperties": false}),
        json!({"type": types, "allOf": [arg, arg], "unevaluatedProperties": false}),
        json!({"oneOf": [untagged[0], untagged[2], leaf], "unevaluatedProperties": false}),
        json!({"type": types, "allOf": [{"unevaluatedProperties": to_root, "properties": {"op": true}}, arg]}),
        json!({"type": types, "if": arg, "then": arg, "else": arg, "unevaluatedProperties": false}),
    ]
}

#[tokio::test]
async fn a_deep_value_is_checked_against_any_branching_schema() {
    for (to_root, root) in [
        (json!({"$ref": "#"}), json!({})),
        (json!({"$ref": "#node"}), json!({"$anchor": "node"})),
        (json!({"$ref": "urn:example:node"}), json!({"$id": "urn:example:node"})),
        (json!({"$dynamicRef": "#node"}), json!({"$dynamicAnchor": "node"})),
        (
            json!({"$recursiveRef": "#"}),
            json!({"$schema": "https://json-schema.org/draft/2019-09/schema", "$recursiveAnchor": true}),
        ),
    ] {
        for mut schema in branching_schemas(&to_root) {
            schema.as_object_mut().unwrap().extend(root.as_object().unwrap().clone());
            answer::<Value>(Some(&schema), &abs(json!(1))).await.unwrap();
            let problem = problem(&schema, &abs(json!("x"))).await;
            assert!(problem.len() < 8 * 1024, "{schema}: {problem}");
        }
    }
}

#[tokio::test]
async fn deep_arrays_are_checked_against_a_branching_schema() {
    let list = json!({"items": {"$ref": "#"}});
    let first = json!({"prefixItems": [{"$ref": "#"}]});
    for mut schema in [
        json!({"anyOf": [list, list]}),
        json!({"allOf": [list, first], "contains": {"$ref": "#"}, "uniqueItems": true}),
        json!({"anyOf": [first, first], "unevaluatedItems": false}),
        json!({"contains": {"$ref": "#"}, "unevaluatedItems": {"$ref": "#"}}),
    ] {
        schema["type"] = json!(["array", "integer"]);
        answer::<Value>(Some(&schema), &nested(json!(1), |inner| json!([inner]))).await.unwrap();
        problem(&schema, &nested(json!("x"), |inner| json!([inner]))).await;
    }
}

/// A chain of definitions, each of which applies the next one twice.
fn doubling(keyword: &str, last: Value) -> Value {
    let next = |link: usize| json!({"$ref": format!("#/$defs/{}", link + 1)});
    let links = (0..DEPTH).map(|link| (link.to_string(), json!({keyword: [next(link), next(link)]})));
    json!({"$ref": "#/$defs/0", "$defs": links.chain([(DEPTH.to_string(), last)]).collect::<Value>()})
}

#[tokio::test]
async fn references_that_double_at_each_link_are_checked() {
    for keyword in ["anyOf", "allOf"] {
        let schema = doubling(keyword, json!({"type": "integer"}));
        answer::<Value>(Some(&schema), &json!(1)).await.unwrap();
        problem(&schema, &json!("x")).await;
    }
}

#[tokio::test]
async fn a_schema_that_cannot_be_checked_in_linear_time_is_refused() {
    let resources =
        (0..7).map(|id| (id.to_string(), json!({"$id": format!("urn:example:{id}"), "$dynamicAnchor": "a"})));
    let closed = |inner| json!({"anyOf": [{"properties": {"a": inner}}], "unevaluatedProperties": false});
    for (schema, cause) in [
        ((0..9).fold(json!({}), |inner, _| closed(inner)), "unevaluatedProperties"),
        (json!({"anyOf": [{"$ref": "#"}, {"type": "integer"}]}), r##"the reference "#" leads into a loop"##),
        (json!({"$anchor": "a", "not": {"$ref": "#a"}}), "loop"),
        (json!({"$id": "urn:example:a", "dependentSchemas": {"b": {"$ref": "urn:example:a"}}}), "loop"),
        (json!({"items": {"$ref": "#/other"}, "other": {"oneOf": [{"$ref": "#/other"}]}}), "loop"),
        (doubling("oneOf", json!({"$ref": "#"})), "loop"),
        (json!({"items": {"$dynamicRef": "urn:example:0#a"}, "$defs": resources.collect::<Value>()}), "dynamic"),
    ] {
        let error = answer::<Value>(Some(&schema), &json!(1)).await.unwrap_err();
        assert!(error.code == ErrorCode::InvalidRequest && error.message.contains(cause), "{schema}: {error}");
    }
}

#[tokio::test]
async fn the_problem_names_the_deepest_place_that_is_wrong() {
    let schema = &branching_schemas(&json!({"$ref": "#"}))[0];
    let path = "/arg".repeat(DEPTH);
    assert_eq!(problem(schema, &abs(json!({"op": "neg"}))).await, format!(r#"{path}: "arg" is a required property"#));
    assert_eq!(
        problem(schema, &abs(json!("x"))).await,
        format!(r#"{path}: "x" fits none of the schemas in its 'anyOf'"#)
    );
}

#[tokio::test]
async fn a_large_value_gives_its_first_problems() {
    let schema = json!({"type": "array", "items": {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}]}});
    let problem = problem(&schema, &json!(vec![0; 50_000])).await;
    assert!(problem.starts_with("/0: 0 is less than the minimum of 1; /1: "), "{problem}");
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
#[expect(dead_code, reason = "only its shape is used")]
enum Tagged {
    Neg { arg: Box<Tagged> },
    Abs { arg: Box<Tagged> },
    Sum { terms: Vec<Tagged>, start: Option<Box<Tagged>> },
    Number { value: u8 },
}

#[derive(Debug, Deserialize, JsonSchema)]
#[expect(dead_code, reason = "only its shape is used")]
enum Wrapped {
    Neg(Box<Wrapped>),
    Add(Box<Wrapped>, Box<Wrapped>),
    Number(u8),
    Zero,
}

#[tokio::test]
async fn recursive_rust_types_are_read_and_their_misfits_explained() {
    let sum = |value: Value| abs(json!({"op": "sum", "terms": [], "start": {"op": "number", "value": value}}));
    answer::<Tagged>(None, &sum(json!(1))).await.unwrap();
    let error = answer::<Tagged>(None, &sum(json!(256))).await.unwrap_err();
    assert!(error.message.ends_with("/arg/start/value: 256 is greater than the maximum of 255"), "{error}");

    let negated = |leaf| nested(json!({"Add": ["Zero", leaf]}), |inner| json!({"Neg": inner}));
    answer::<Wrapped>(None, &negated(json!({"Number": 1}))).await.unwrap();
    let error = answer::<Wrapped>(None, &negated(json!({"Number": "1"}))).await.unwrap_err();
    assert!(error.message.ends_with(r#"/Neg/Add/1/Number: "1" is not of type "integer""#), "{error}");
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its shape is used")]
enum Untagged {
    Scaled { arg: Box<Untagged>, factor: u8 },
    Applied { arg: Box<Untagged>, op: String },
    List(Vec<Untagged>),
    Number(u8),
}

#[tokio::test]
async fn a_value_that_serde_would_read_in_exponential_time_is_a_misfit() {
    let error = answer::<Untagged>(None, &abs(json!(1))).await.unwrap_err();
    assert!(error.code == ErrorCode::InvalidResponse && error.message.contains("nested too deep"), "{error}");

    let shallow = (0..10).fold(json!(1), |inner, _| json!({"arg": inner, "op": "abs"}));
    answer::<Untagged>(None, &nested(shallow, |inner| json!([inner]))).await.unwrap();
}
