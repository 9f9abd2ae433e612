use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{CallEvent, Control, Observer};
use crate::error::{Error, Result};
use crate::model::{JsonObject, Usage};
use crate::policy::bound_setters;

/// A request for the embeddings of some texts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EmbedRequest {
    /// The model's name.
    pub model: String,
    /// The texts.
    pub inputs: Vec<String>,
    /// The length of each vector, where the model lets the caller choose.
    pub dimensions: Option<u32>,
    /// Extra JSON, merged into the request on the wire.
    pub provider_options: JsonObject,
    pub(crate) control: Control,
}

impl EmbedRequest {
    /// A request for one vector for each text.
    pub fn new(model: impl Into<String>, inputs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            model: model.into(),
            inputs: inputs.into_iter().map(Into::into).collect(),
            dimensions: None,
            provider_options: JsonObject::new(),
            control: Control::default(),
        }
    }

    /// Asks for vectors of this length.
    pub fn dimensions(mut self, length: u32) -> Self {
        self.dimensions = Some(length);
        self
    }

    /// Stops the call when `token` fires.
    pub fn cancellation_token(mut self, token: CancellationToken) -> Self {
        self.control.token = Some(token);
        self
    }

    /// Calls `observer` at each retry, wait and breaker change, and at the end. It must not block.
    pub fn on_event(mut self, observer: impl Fn(&CallEvent) + Send + Sync + 'static) -> Self {
        self.control.observer = Some(Observer(Arc::new(observer)));
        self
    }

    bound_setters!(Request, control.overrides);

    pub(crate) fn validate(&self) -> Result<()> {
        if self.model.trim().is_empty() {
            return Err(Error::invalid_request("the model's name is empty"));
        }
        if let Some(index) = self.inputs.iter().position(String::is_empty) {
            return Err(Error::invalid_request(format!("the text at index {index} is empty, and has no embedding")));
        }
        if self.dimensions == Some(0) {
            return Err(Error::invalid_request("dimensions must be above zero"));
        }
        self.control.overrides.validate()
    }
}

/// The embeddings of an [`EmbedRequest`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EmbedResponse {
    /// One vector for each input, in the inputs' order.
    pub embeddings: Vec<Vec<f32>>,
    /// What the call spent.
    pub usage: Usage,
}

impl EmbedResponse {
    /// A response.
    pub fn new(embeddings: Vec<Vec<f32>>, usage: Usage) -> Self {
        Self { embeddings, usage }
    }
}
