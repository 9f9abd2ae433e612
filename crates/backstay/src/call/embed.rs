use serde::{Deserialize, Serialize};

use super::Control;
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

    bound_setters!(Request, control.overrides);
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
