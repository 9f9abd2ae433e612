//! Checks values against JSON Schemas.

mod explain;
mod refusal;
mod tree;
mod untagged;

use std::fmt;
use std::sync::OnceLock;

use jsonschema::{Validator, ValidatorMap};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tree::nodes;

use crate::error::{Error, Result};
use crate::model::Message;

/// The largest value, in nodes, whose every error is listed by `jsonschema`. It holds them all in memory at once.
const MOST_NODES_LISTED: usize = 10_000;

/// A JSON Schema, compiled once. Tool arguments and typed answers are checked against it as its author wrote it,
/// whatever subset the provider was sent.
pub(crate) struct Schema {
    source: Value,
    validator: Validator,
    has_references: bool,
    /// Whether serde reads the values into a type that may be a recursive untagged enum.
    may_be_untagged: bool,
    /// A validator for each part of the schema. They are compiled when a misfit first needs them.
    parts: OnceLock<Option<ValidatorMap>>,
}

impl Schema {
    /// The schema of a Rust type.
    pub(crate) fn of<T: JsonSchema>() -> Value {
        let settings = SchemaSettings::draft2020_12().with(|settings| {
            settings.meta_schema = None;
            settings.inline_subschemas = true;
        });
        settings.into_generator().into_root_schema_for::<T>().to_value()
    }

    pub(crate) fn compile(schema: &Value) -> Result<Self> {
        let has_references = nodes(schema).any(|node| refusal::REFERENCES.iter().any(|name| node.get(name).is_some()));
        let refused = if has_references { refusal::in_references(schema) } else { None };
        if let Some(fault) = refused.or_else(|| refusal::in_nesting(schema)) {
            return Err(Error::invalid_request(format!("the JSON Schema cannot be checked in linear time: {fault}")));
        }
        let invalid = |error| Error::invalid_request(format!("the JSON Schema is not valid: {error}"));
        let validator = jsonschema::validator_for(schema).map_err(invalid)?;
        Ok(Self { source: schema.clone(), validator, has_references, may_be_untagged: false, parts: OnceLock::new() })
    }

    /// Says whether the schema is [`of`](Self::of) the Rust type that its values are read into.
    pub(crate) fn derived(self, is_derived: bool) -> Self {
        let has_choice = || nodes(&self.source).any(|node| node.get("anyOf").is_some());
        Self { may_be_untagged: is_derived && self.has_references && has_choice(), ..self }
    }

    /// On a misfit, says what is wrong in words that a model can act on.
    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        if self.validator.is_valid(value) {
            let is_slow = self.may_be_untagged && !untagged::is_read_quickly(&self.source, value, nodes(value).count());
            return if is_slow {
                Err("it is nested too deep to be read as an untagged enum".to_owned())
            } else {
                Ok(())
            };
        }
        let size = nodes(value).count();
        let problems = if self.has_references || size > MOST_NODES_LISTED {
            let parts = self.parts.get_or_init(|| jsonschema::validator_map_for(&self.source).ok());
            parts.iter().flat_map(|parts| explain::problems(&self.source, parts, value, size)).collect()
        } else {
            let errors = self.validator.iter_errors(value).take(explain::MOST_PROBLEMS);
            errors.map(|error| explain::describe("", &error)).collect::<Vec<_>>()
        };
        Err(if problems.is_empty() { "the value does not fit the schema".to_owned() } else { problems.join("; ") })
    }

    /// Reads a model's answer as a `T` that fits this schema. A Markdown fence around the JSON is allowed.
    pub(crate) fn read<T: DeserializeOwned>(&self, answer: &str) -> Result<T, String> {
        let value = serde_json::from_str(unfenced(answer)).map_err(|error| format!("it is not valid JSON: {error}"))?;
        self.check(&value)?;
        serde_json::from_value(value).map_err(|error| error.to_string())
    }

    /// The message that sends a bad answer back for repair.
    pub(crate) fn repair_request(problem: &str) -> Message {
        let text = format!("Your answer was rejected: {problem}. Answer again with only the corrected JSON.");
        Message::user(text).asking_for_repair()
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Schema")
    }
}

fn unfenced(answer: &str) -> &str {
    let fenced = answer.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    fenced.map_or(answer, |inner| inner.trim_start_matches(|c: char| c.is_ascii_alphabetic()))
}
