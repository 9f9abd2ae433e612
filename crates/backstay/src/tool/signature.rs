use serde_json::{Value, json};

use super::definition::ToolDefinition;
use crate::call::Schema;
use crate::error::{Error, Result};
use crate::model::{Digest, ToolSpec};

/// A tool as the model sees it: its schema without the arguments that the runtime fills.
pub(super) struct Signature {
    pub(super) spec: ToolSpec,
    pub(super) schema: Schema,
    pub(super) hidden: Vec<String>,
    /// Changes when a call planned for the old tool should not run on the new one unseen.
    pub(super) digest: Digest,
}

impl Signature {
    pub(super) fn of(tool: &ToolDefinition) -> Result<Self> {
        let bad = |problem: &str| Error::configuration(format!("tool `{}`: {problem}", tool.name));
        if !is_portable_name(&tool.name) {
            return Err(bad("a name is 1 to 64 letters, digits, `_` or `-`, and starts with a letter or `_`"));
        }
        if tool.timeout.is_some_and(|timeout| timeout.is_zero()) {
            return Err(bad("its timeout must be above zero"));
        }
        let stated = tool.schema.as_ref().or(tool.derived_schema.as_ref());
        let mut schema = stated.cloned().unwrap_or_else(|| json!({"type": "object", "properties": {}}));
        let is_object =
            schema.as_object_mut().is_some_and(|root| root.entry("type").or_insert("object".into()) == "object");
        if !is_object {
            return Err(bad("its arguments must be an object: use a struct with named fields"));
        }
        let digest = Digest::of(&json!([schema, tool.approval.is_some()]));

        let from_tools = tool.dependencies.iter().filter_map(|dependency| dependency.argument.as_ref());
        let mut hidden: Vec<String> = Vec::new();
        for name in from_tools.chain(tool.private_arguments.iter().map(|private| &private.argument)) {
            if hidden.contains(name) {
                return Err(bad(&format!("its argument `{name}` is filled twice")));
            }
            // After a slip of the pen here, the model would be asked for the real argument and would make it up.
            if tool.schema.is_none() && tool.derived_schema.as_ref().is_some_and(|fields| lacks(fields, name)) {
                return Err(bad(&format!("the type of its arguments has no field `{name}` to fill")));
            }
            hide(&mut schema, name);
            hidden.push(name.clone());
        }
        let compiled =
            Schema::compile(&schema).map_err(|error| Error::invalid_request(bad(&error.message).message.clone()))?;
        let compiled = compiled.derived(tool.schema.is_none());
        Ok(Self { spec: ToolSpec::new(&tool.name, &tool.description, schema), schema: compiled, hidden, digest })
    }

    /// The arguments that the model gives.
    pub(super) fn arguments(&self) -> impl Iterator<Item = &String> {
        self.spec.parameters.get("properties").and_then(Value::as_object).into_iter().flat_map(|names| names.keys())
    }

    pub(super) fn takes(&self, name: &str) -> bool {
        self.arguments().any(|argument| argument == name)
    }
}

/// Whether all four protocols accept the name.
fn is_portable_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
}

/// Whether `schema` lists all of its fields, and `name` is not among them.
fn lacks(schema: &Value, name: &str) -> bool {
    let takes_more = ["additionalProperties", "oneOf", "anyOf", "allOf", "$ref"];
    schema.get("properties").is_some_and(|fields| fields.get(name).is_none())
        && takes_more.iter().all(|keyword| schema.get(keyword).is_none_or(|more| *more == false))
}

fn hide(schema: &mut Value, argument: &str) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.shift_remove(argument);
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| name != argument);
    }
}
