use serde_json::json;

use super::*;
use crate::call::{ChatRequest, OutputSchema};
use crate::model::ToolSpec;

fn asked_for(protocol: Protocol, schema: &Value) -> Value {
    let mut request = ChatRequest::from_prompt(MODEL, "q");
    Arc::make_mut(&mut request.settings).output_schema = Some(Arc::new(OutputSchema::new("My<Type>", schema.clone())));
    body(&codec(protocol), request.into_builder()).unwrap()
}

fn record(field: Value) -> Value {
    json!({"type": "object", "properties": {"field": field}, "required": ["field"]})
}

#[test]
fn a_strict_schema_admits_only_what_the_original_does() {
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": {"minimum": {"type": "integer", "format": "uint8", "minimum": 0}, "note": {"type": ["string", "null"]}},
        "required": ["minimum"],
    });
    let format = &asked_for(Protocol::Responses, &schema)["text"]["format"];
    assert_eq!((&format["strict"], &format["name"]), (&json!(true), &json!("My_Type_")));
    assert_eq!(
        (&format["schema"]["required"], &format["schema"]["additionalProperties"]),
        (&json!(["minimum", "note"]), &json!(false))
    );
    let answer = json!({"minimum": 1, "note": null});
    assert!(jsonschema::is_valid(&format["schema"], &answer) && jsonschema::is_valid(&schema, &answer));
    let field = &asked_for(Protocol::Messages, &schema)["output_config"]["format"]["schema"]["properties"]["minimum"];
    assert_eq!(*field, json!({"type": "integer", "description": r#"Also: {"format":"uint8","minimum":0}"#}));
}

#[test]
fn what_strict_mode_would_distort_is_sent_without_it() {
    let optional = json!({"type": "object", "properties": {"count": {"type": "integer"}}});
    let map = record(json!({"type": "object", "additionalProperties": {"type": "string"}}));
    for schema in [optional, map, record(json!({}))] {
        let format = &asked_for(Protocol::ChatCompletions, &schema)["response_format"]["json_schema"];
        assert_eq!((&format["strict"], &format["schema"]), (&json!(false), &schema));
    }
}

#[test]
fn a_literal_has_a_type_in_strict_mode() {
    let format = |field| asked_for(Protocol::Responses, &record(field))["text"]["format"].take();
    assert_eq!(format(json!({"const": "a"}))["schema"]["properties"]["field"], json!({"const": "a", "type": "string"}));
    assert_eq!(format(json!({"enum": ["a", 1]}))["strict"], false);
}

#[test]
fn what_no_format_can_hold_goes_in_the_prompt() {
    let sent = asked_for(Protocol::Responses, &json!({"type": "array", "items": {"type": "string"}}));
    assert!(sent.get("text").is_none() && sent["input"][0]["content"][0]["text"].as_str().unwrap().contains("array"));
    let defined = |target| {
        let mut schema = record(json!({"$ref": "#/$defs/a"}));
        schema["$defs"] = json!({"a": record(json!({"$ref": target})), "b": {"type": "string"}});
        let sent = asked_for(Protocol::Messages, &schema);
        (sent.get("output_config").is_some(), sent.get("system").is_some())
    };
    assert_eq!(["#/$defs/b", "#/$defs/a", "#"].map(defined), [(true, false), (false, true), (false, true)]);
}

#[test]
fn gemini_gets_its_own_keywords() {
    let schema = record(json!({"oneOf": [{"const": "a"}, {"type": "string", "pattern": "^b"}]}));
    let field = &asked_for(Protocol::Gemini, &schema)["generationConfig"]["responseJsonSchema"]["properties"]["field"];
    assert_eq!(
        *field,
        json!({"anyOf": [{"enum": ["a"]}, {"type": "string", "description": r#"Also: {"pattern":"^b"}"#}]})
    );
}

#[test]
fn a_tools_root_is_a_plain_object() {
    let sent = |name, schema| {
        body(&codec(Protocol::Messages), ChatRequest::builder(MODEL).user("q").tool(ToolSpec::new(name, "", schema)))
    };
    let either = json!({"oneOf": [record(json!({"const": "a"})), record(json!({"type": "array"}))]});
    let schema = &sent("f", either).unwrap()["tools"][0]["input_schema"];
    assert_eq!((schema.get("oneOf"), &schema["type"]), (None, &json!("object")));
    assert_eq!(schema["properties"]["field"], json!({"anyOf": [{"const": "a"}, {"type": "array", "items": {}}]}));
    let deep = (0..100).fold(json!({}), |inner, _| record(inner));
    for refused in [sent("f", json!({"type": "string"})), sent("a b", json!({})), sent("f", deep)] {
        assert_eq!(refused.unwrap_err().code, crate::ErrorCode::InvalidRequest);
    }
}
