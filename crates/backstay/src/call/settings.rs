use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::model::JsonObject;

/// How the model should answer. What is unset is left to the provider.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// From 0 to 2.
    pub temperature: Option<f64>,
    /// From 0 to 1.
    pub top_p: Option<f64>,
    /// The cap on output, reasoning included.
    pub max_output_tokens: Option<u32>,
    /// Texts at which the model stops.
    pub stop_sequences: Vec<String>,
    /// How hard the model thinks.
    pub reasoning_effort: Option<ReasoningEffort>,
    /// Whether the model must call a tool.
    pub tool_choice: Option<ToolChoice>,
    /// The schema that the answer must fit.
    pub output_schema: Option<Arc<OutputSchema>>,
    /// Whether the prompt is marked for the provider's cache.
    pub prompt_cache: PromptCache,
    /// Extra JSON, merged into the request on the wire. Its `tools` add to the request's own.
    pub provider_options: JsonObject,
}

impl Settings {
    pub(crate) fn validate(&self) -> Result<()> {
        for (name, value, most) in [("temperature", self.temperature, 2.0), ("top_p", self.top_p, 1.0)] {
            if let Some(value) = value.filter(|value| !(0.0..=most).contains(value)) {
                return Err(Error::invalid_request(format!("{name} is {value}, but must be from 0 to {most}")));
            }
        }
        if self.max_output_tokens == Some(0) {
            return Err(Error::invalid_request("max_output_tokens must be above zero"));
        }
        Ok(())
    }
}

/// How hard a reasoning model thinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReasoningEffort {
    /// Not at all, or a little on a model that always reasons.
    None,
    /// A little.
    Low,
    /// A fair amount.
    Medium,
    /// A lot.
    High,
}

/// Whether the prompt is marked for caching, on models that cache only what is marked (Claude).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PromptCache {
    /// Marks the instructions, and the conversation too if it has tools or earlier replies and so is likely to go on.
    /// Adds nothing to a request that has markers of its own.
    #[default]
    Auto,
    /// Marks nothing.
    Off,
    /// Marks the instructions and the conversation, for five minutes.
    FiveMinutes,
    /// Marks the instructions and the conversation, for an hour.
    OneHour,
}

/// Whether the model must call a tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolChoice {
    /// It decides.
    Auto,
    /// It must not.
    None,
    /// It must call some tool.
    Required,
    /// It must call this tool.
    Tool(String),
}

/// A JSON Schema for the answer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OutputSchema {
    /// A name for the model to see.
    pub name: String,
    /// The schema as its author wrote it. Each provider gets it adapted to its subset.
    pub schema: Value,
}

impl OutputSchema {
    /// A named schema.
    pub fn new(name: impl Into<String>, schema: Value) -> Self {
        Self { name: name.into(), schema }
    }
}

/// Gives a builder one setter for each of the [`Settings`]. The builder supplies `settings_mut`.
macro_rules! setting_setters {
    () => {
        /// Sets the sampling temperature, from 0 to 2.
        pub fn temperature(mut self, temperature: f64) -> Self {
            self.settings_mut().temperature = Some(temperature);
            self
        }

        /// Sets nucleus sampling, from 0 to 1.
        pub fn top_p(mut self, top_p: f64) -> Self {
            self.settings_mut().top_p = Some(top_p);
            self
        }

        /// Caps the output of each model call, reasoning included.
        pub fn max_output_tokens(mut self, tokens: u32) -> Self {
            self.settings_mut().max_output_tokens = Some(tokens);
            self
        }

        /// Adds a text at which the model stops.
        pub fn stop_sequence(mut self, text: impl Into<String>) -> Self {
            self.settings_mut().stop_sequences.push(text.into());
            self
        }

        /// Sets how hard a reasoning model thinks.
        pub fn reasoning_effort(mut self, effort: $crate::call::ReasoningEffort) -> Self {
            self.settings_mut().reasoning_effort = Some(effort);
            self
        }

        /// Says whether the prompt is marked for the provider's cache.
        pub fn prompt_cache(mut self, cache: $crate::call::PromptCache) -> Self {
            self.settings_mut().prompt_cache = cache;
            self
        }

        /// Sets extra JSON that is merged into the request on the wire. Its `tools` add to the others.
        pub fn provider_options(mut self, options: $crate::model::JsonObject) -> Self {
            self.settings_mut().provider_options = options;
            self
        }
    };
}
pub(crate) use setting_setters;
