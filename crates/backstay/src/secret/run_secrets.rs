use std::collections::HashMap;
use std::sync::Arc;

use super::{Redactor, Secret};

/// A shorter value, such as a PIN, also occurs by chance. The model was never sent it, so where it turns up in the
/// user's or the model's own words it is no leak, and removing it would change an amount or an id.
const SHORTEST_IN_MODEL_TEXT: usize = 6;

/// The secrets of one stretch of a run.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    pub(crate) values: Arc<HashMap<String, Secret>>,
    pub(crate) api_key: Option<Secret>,
    /// For tools' results and for errors.
    pub(crate) everywhere: Redactor,
    /// For the input and the model's output.
    pub(crate) in_model_text: Redactor,
}

impl Secrets {
    pub(crate) fn value(&self, key: &str) -> Option<&Secret> {
        self.values.get(key)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = (&str, &Secret)> {
        self.values.iter().map(|(key, value)| (key.as_str(), value))
    }

    pub(crate) fn insert(&mut self, key: String, value: Secret) {
        self.everywhere = self.everywhere.with_value(value.expose());
        if value.expose().len() >= SHORTEST_IN_MODEL_TEXT {
            self.in_model_text = self.in_model_text.with_value(value.expose());
        }
        Arc::make_mut(&mut self.values).insert(key, value);
    }
}
