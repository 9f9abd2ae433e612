use serde::Serialize;
use serde_json::Value;

use crate::error::ToolError;

/// How one call of a tool ended.
pub(crate) type Reply = Result<Output, ToolError>;

/// What a tool gave.
#[derive(Debug)]
pub(crate) enum Output {
    Value(Value),
    /// Text that may be JSON. It reaches the model as written, so that no number is rounded on the way.
    Text(String),
    /// The start of an output whose rest was dropped.
    Overflowed(String),
}

impl Output {
    /// The reply for what a tool's code returned. An `Err` in it is a failure, also from code that "cannot fail".
    pub(crate) fn of<T: Serialize>(returned: T) -> Reply {
        // The tool has run, so this must not look like a failure that is safe to repeat.
        let lost = |error| ToolError::unknown_outcome(format!("its result cannot be written as JSON: {error}"));
        let value = serde_json::to_value(returned).map_err(lost)?;
        // Stable Rust cannot ask whether `T` is a `Result`. Its name tells one from data that has a field named `Err`.
        match error_in(&value).filter(|_| std::any::type_name::<T>().contains("::Result<")) {
            Some(Value::String(message)) => Err(ToolError::from_words(message.clone())),
            Some(error) => Err(ToolError::from_words(error.to_string())),
            None => Ok(Self::Value(value)),
        }
    }
}

/// The error of a serialised `Result`, or of one inside its `Ok`.
fn error_in(value: &Value) -> Option<&Value> {
    let variant = value.as_object().filter(|fields| fields.len() == 1)?;
    variant.get("Err").or_else(|| error_in(variant.get("Ok")?))
}
