//! The providers: four named clients, presets for common servers, and the choice of any of them [by name](by_name).

mod builder;
mod presets;

pub use builder::{Builder, Http};
use presets::Preset;

use crate::error::{Error, Result};
pub use crate::transport::{HttpClient, Price};
pub use crate::wire::{Compatibility, ReasoningReplay, SchemaSupport, ToolChoiceSupport};

/// The names that [`by_name`] takes.
pub fn names() -> impl Iterator<Item = &'static str> {
    presets::ALL.iter().map(|preset| preset.name)
}

/// Starts a client for the provider or preset of this name. Letter case, `-`, `_` and `.` do not matter.
pub fn by_name(name: &str) -> Result<Builder> {
    let bare = |name: &str| name.trim().replace(['-', '_', '.'], "").to_ascii_lowercase();
    let wanted = match bare(name).as_str() {
        "gemini" => "google".into(),
        "azureopenai" => "azure".into(),
        other => other.to_owned(),
    };
    let unknown = || {
        let known = names().collect::<Vec<_>>().join(", ");
        Error::configuration(format!("there is no provider named {name:?}: choose one of {known}"))
    };
    let preset = presets::ALL.iter().find(|preset| bare(preset.name) == wanted).ok_or_else(unknown)?;
    Ok(Http::builder(preset, |client| client))
}

/// Defines a newtype of the one client.
macro_rules! named_client {
    ($(#[$doc:meta])* $preset:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct Client(crate::client::Client);

        impl Client {
            /// Starts a client.
            pub fn builder() -> super::Builder<Self> {
                super::Http::builder(&super::presets::$preset, Self)
            }

            /// A client with the key, and any base URL, from the provider's usual variables.
            pub fn from_env() -> crate::error::Result<Self> {
                Self::builder().build()
            }
        }

        impl std::ops::Deref for Client {
            type Target = crate::client::Client;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        impl From<Client> for crate::client::Client {
            fn from(named: Client) -> Self {
                named.0
            }
        }

        impl From<&Client> for crate::client::Client {
            fn from(named: &Client) -> Self {
                named.0.clone()
            }
        }
    };
}

/// OpenAI, over its Responses protocol.
pub mod openai {
    named_client!(
        /// A client for OpenAI. Its variables are `OPENAI_API_KEY` and `OPENAI_BASE_URL`.
        OPENAI
    );
}

/// Anthropic, over its Messages protocol.
pub mod anthropic {
    named_client!(
        /// A client for Anthropic. Its variables are `ANTHROPIC_API_KEY` and `ANTHROPIC_BASE_URL`.
        ANTHROPIC
    );
}

/// Google's Gemini API.
pub mod google {
    named_client!(
        /// A client for Gemini. Its variables are `GOOGLE_API_KEY` or `GEMINI_API_KEY`, and `GOOGLE_BASE_URL`.
        GOOGLE
    );
}

/// Any server that speaks Chat Completions.
pub mod openai_compatible {
    named_client!(
        /// A client for a Chat Completions server. Its variables are `OPENAI_COMPATIBLE_BASE_URL` and, if the server
        /// wants a key, `OPENAI_COMPATIBLE_API_KEY`.
        COMPATIBLE
    );

    macro_rules! presets {
        ($($(#[$doc:meta])* $method:ident: $preset:ident,)*) => {
            impl Client {$(
                $(#[$doc])*
                pub fn $method() -> super::Builder<Self> {
                    super::Http::builder(&super::presets::$preset, Self)
                }
            )*}
        };
    }

    presets! {
        /// Starts a client for Azure OpenAI. Its base URL is `https://RESOURCE.openai.azure.com/openai/v1`, and a
        /// request's model is the name of a deployment.
        azure: AZURE,
        /// Starts a client for DeepSeek.
        deepseek: DEEPSEEK,
        /// Starts a client for Groq.
        groq: GROQ,
        /// Starts a client for llama.cpp's server, by default on this machine.
        llama_cpp: LLAMA_CPP,
        /// Starts a client for Mistral.
        mistral: MISTRAL,
        /// Starts a client for Ollama, by default on this machine.
        ollama: OLLAMA,
        /// Starts a client for OpenRouter.
        openrouter: OPENROUTER,
        /// Starts a client for vLLM, by default on this machine.
        vllm: VLLM,
        /// Starts a client for xAI.
        xai: XAI,
    }
}
