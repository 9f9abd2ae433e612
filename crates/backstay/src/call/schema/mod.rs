use std::fmt;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::model::{Message, Role};

const REJECTED: &str = "Your answer was rejected: ";

/// A JSON Schema, compiled once. Tool arguments and typed answers are checked against it as its author wrote it,
/// whatever subset the provider was sent.
pub(crate) struct Schema(jsonschema::Validator);

impl Schema {
    /// Enough to fix the value, and short enough not to flood the prompt.
    const MOST_PROBLEMS: usize = 8;
    const LONGEST_PROBLEM: usize = 300;

    /// The schema of a Rust type.
    pub(crate) fn of<T: JsonSchema>() -> Value {
        let settings = SchemaSettings::draft2020_12().with(|settings| {
            settings.meta_schema = None;
            settings.inline_subschemas = true;
        });
        settings.into_generator().into_root_schema_for::<T>().to_value()
    }

    pub(crate) fn compile(schema: &Value) -> Result<Self> {
        let invalid = |error| Error::invalid_request(format!("the JSON Schema is not valid: {error}"));
        jsonschema::validator_for(schema).map(Self).map_err(invalid)
    }

    /// On a misfit, says what is wrong in words that a model can act on.
    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        if self.0.is_valid(value) {
            return Ok(());
        }
        let describe = |error: jsonschema::ValidationError<'_>| {
            let whole = error.to_string();
            // A long value is left out and never cut, as half a secret would escape redaction.
            let problem = if whole.len() > Self::LONGEST_PROBLEM { error.masked().to_string() } else { whole };
            match error.instance_path().to_string() {
                path if path.is_empty() => problem,
                path => format!("{path}: {problem}"),
            }
        };
        Err(self.0.iter_errors(value).take(Self::MOST_PROBLEMS).map(describe).collect::<Vec<_>>().join("; "))
    }

    /// Reads a model's answer as a `T` that fits this schema. A Markdown fence around the JSON is allowed.
    pub(crate) fn read<T: DeserializeOwned>(&self, answer: &str) -> Result<T, String> {
        let value = serde_json::from_str(unfenced(answer)).map_err(|error| format!("it is not valid JSON: {error}"))?;
        self.check(&value)?;
        serde_json::from_value(value).map_err(|error| error.to_string())
    }

    /// The message that sends a bad answer back for repair.
    pub(crate) fn repair_request(problem: &str) -> Message {
        Message::user(format!("{REJECTED}{problem}. Answer again with only the corrected JSON."))
    }

    pub(crate) fn is_repair_request(message: &Message) -> bool {
        message.role() == Role::User && message.text().starts_with(REJECTED)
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
