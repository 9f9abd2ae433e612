//! Flags that several commands share.

mod agent;

use std::path::{Path, PathBuf};
use std::time::Duration;

use backstay::call::ReasoningEffort;
use backstay::model::JsonObject;
use backstay::{Bound, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::{Deserialize, Serialize};

pub use agent::AgentFlags;

use crate::failure::configuration;
use crate::manifest::{DEFAULT_PATH, Manifest};
use crate::model::{Model, ProviderSpec, compatibility, same_provider};
use crate::settings::{Bounds, EFFORTS, Sampling, positive_duration};

#[derive(Clone, Debug, clap::Args)]
pub struct ManifestFlags {
    /// The manifest
    #[arg(long, short, value_name = "FILE", default_value = DEFAULT_PATH, global = true)]
    config: PathBuf,
}

impl ManifestFlags {
    pub fn path(&self) -> &Path {
        &self.config
    }

    pub fn load(&self) -> Result<Manifest> {
        Manifest::load(&self.config)
    }
}

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Model")]
pub struct ModelFlags {
    /// openai, anthropic, google, openai-compatible, or a preset such as ollama or openrouter
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// The model's name
    #[arg(long, short, value_name = "NAME")]
    model: Option<String>,
    /// The server's address, if not the provider's usual one
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The variable that holds the key, if not the provider's usual one
    #[arg(long, value_name = "VARIABLE")]
    api_key_env: Option<String>,
    /// A PEM file of more root certificates to trust
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// How the server departs from its preset, like '{"stream_options": false}'
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str(text).and_then(compatibility::checked))]
    compatibility: Option<JsonObject>,
}

impl ModelFlags {
    /// The model, for a command that has only the flags to go by.
    pub fn required(self) -> Result<Model> {
        if self.provider.is_none() || self.model.is_none() {
            return Err(configuration("say which model to use: --provider NAME --model NAME"));
        }
        Ok(self.over(Model::default()))
    }

    /// `model` with what the flags change. Another provider gets nothing of the first one's, least of all its key.
    pub fn over(self, mut model: Model) -> Model {
        if let Some(provider) = self.provider.filter(|provider| !same_provider(provider, &model.endpoint.provider)) {
            model.endpoint = ProviderSpec { provider, ..ProviderSpec::default() };
            model.price = None;
        }
        if let Some(name) = self.model.filter(|name| *name != model.name) {
            model.name = name;
            model.price = None;
        }
        let endpoint = &mut model.endpoint;
        endpoint.base_url = self.base_url.or(endpoint.base_url.take());
        endpoint.api_key_env = self.api_key_env.or(endpoint.api_key_env.take());
        endpoint.ca_cert = self.ca_cert.or(endpoint.ca_cert.take());
        endpoint.compatibility.extend(self.compatibility.unwrap_or_default());
        model
    }
}

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Bounds (seconds, or like 90s and 2m)")]
pub struct BoundFlags {
    /// How many attempts may follow a model call's first [default: 2]
    #[arg(long, value_name = "N")]
    max_retries: Option<u32>,
    /// One attempt's whole response; for a stream, the headers and each silence [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = positive_duration)]
    #[serde(with = "spelled")]
    timeout: Option<Duration>,
    /// How long a stream may go without model output [default: 15m]
    #[arg(long, value_name = "TIME", value_parser = positive_duration)]
    #[serde(with = "spelled")]
    stall_timeout: Option<Duration>,
    /// All of the work, retries and their waits included [default: 2h]
    #[arg(long, value_name = "TIME", value_parser = positive_duration, alias = "total-execution-timeout")]
    #[serde(with = "spelled")]
    total_timeout: Option<Duration>,
    /// DNS, TCP and TLS [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = positive_duration)]
    #[serde(with = "spelled")]
    connect_timeout: Option<Duration>,
}

impl From<BoundFlags> for Bounds {
    fn from(flags: BoundFlags) -> Self {
        let timeouts = [
            (Bound::Wire, flags.timeout),
            (Bound::Stall, flags.stall_timeout),
            (Bound::TotalExecution, flags.total_timeout),
            (Bound::Connect, flags.connect_timeout),
        ];
        let timeouts = timeouts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        Self { timeouts, max_retries: flags.max_retries }
    }
}

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingFlags {
    /// From 0 to 2
    #[arg(long, value_name = "X")]
    temperature: Option<f64>,
    /// From 0 to 1
    #[arg(long, value_name = "X")]
    top_p: Option<f64>,
    /// The cap on each reply, reasoning included
    #[arg(long, value_name = "N")]
    max_output_tokens: Option<u32>,
    /// A text at which the model stops; may be repeated
    #[arg(long = "stop", value_name = "TEXT")]
    stop_sequences: Vec<String>,
    /// How hard a reasoning model thinks
    #[arg(long, value_name = "LEVEL", value_parser = effort())]
    reasoning_effort: Option<ReasoningEffort>,
    /// A JSON object to merge into the request on the wire
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<JsonObject>(text))]
    provider_options: Option<JsonObject>,
}

impl From<SamplingFlags> for Sampling {
    fn from(flags: SamplingFlags) -> Self {
        let SamplingFlags { temperature, top_p, max_output_tokens, stop_sequences, reasoning_effort, provider_options } =
            flags;
        Self {
            temperature,
            top_p,
            max_output_tokens,
            stop_sequences,
            reasoning_effort,
            provider_options,
            prompt_cache: None,
        }
    }
}

fn effort() -> impl TypedValueParser<Value = ReasoningEffort> {
    PossibleValuesParser::new(EFFORTS.map(|(name, _)| name)).try_map(|name| serde_json::from_value(name.into()))
}

/// A time as a flag gives it.
mod spelled {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    use crate::console::text::span;
    use crate::settings::positive_duration;

    pub fn serialize<S: Serializer>(time: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
        time.map(span).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
        positive_duration(&String::deserialize(deserializer)?).map(Some).map_err(de::Error::custom)
    }
}
