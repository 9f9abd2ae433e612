use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::call::{OutputSchema, Schema};
use crate::error::Result;
use crate::model::Message;
use crate::run::nesting;

type TypeCheck = fn(&Value) -> serde_json::Result<()>;

/// The shape that a run's final answer must have.
pub(crate) struct AnswerFormat {
    pub(super) schema: Arc<OutputSchema>,
    /// Asks for the schema in words.
    pub(super) instruction: Message,
    compiled: Schema,
    /// A type may reject what its schema allows.
    fits_type: Option<TypeCheck>,
}

impl AnswerFormat {
    pub(super) fn of<T: DeserializeOwned + JsonSchema>() -> Result<Arc<Self>> {
        Self::new(Schema::of::<T>(), Some(|value| T::deserialize(value).map(drop)))
    }

    pub(crate) fn raw(schema: Value) -> Result<Arc<Self>> {
        Self::new(schema, None)
    }

    fn new(schema: Value, fits_type: Option<TypeCheck>) -> Result<Arc<Self>> {
        nesting::check("the output schema", &schema)?;
        let compiled = Schema::compile(&schema)?.derived(fits_type.is_some());
        let instruction = Message::system(format!("Give your final answer as JSON alone, to this schema: {schema}"));
        Ok(Arc::new(Self { schema: Arc::new(OutputSchema::new("answer", schema)), instruction, compiled, fits_type }))
    }

    /// The answer's value, or what is wrong with it.
    pub(crate) fn read(&self, answer: &str) -> Result<Value, String> {
        let value = self.compiled.read(answer)?;
        nesting::check("it", &value).map_err(|error| error.message.clone())?;
        self.fits_type.map_or(Ok(()), |fits| fits(&value)).map_err(|error| error.to_string())?;
        Ok(value)
    }
}
