use std::collections::HashMap;
use std::sync::Arc;

use super::{Redactor, Secret};

/// The secrets of a run, from its start or a resume until it next stops.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    /// The private data, by the name that tools ask for it by.
    values: Arc<HashMap<String, Secret>>,
    /// The provider's key, if it was looked up for this run.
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

    /// Adds a private value that tools can ask for.
    pub(crate) fn insert(&mut self, key: String, value: Secret) {
        self.add(&Redactor::default().with_value(value.expose()));
        Arc::make_mut(&mut self.values).insert(key, value);
    }

    pub(crate) fn set_api_key(&mut self, key: Secret) {
        self.add(&Redactor::default().with_api_key(key.expose()));
        self.api_key = Some(key);
    }

    /// Adds secrets that are only removed.
    pub(crate) fn add(&mut self, others: &Redactor) {
        self.everywhere = self.everywhere.and(others);
        self.in_model_text = self.everywhere.for_model_text();
    }
}
