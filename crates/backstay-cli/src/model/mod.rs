//! A model and the way to it, as flags and the manifest both describe them.

mod clients;
pub mod compatibility;
mod script;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use backstay::model::JsonObject;
use backstay::providers::Price;

pub use clients::{Clients, Made};
pub use script::{Fault, Said, Script, ScriptedReply};

/// The provider that plays a script back, for trying a manifest's tools with no model.
pub const SCRIPTED: &str = "scripted";

/// Whether two spellings name one provider.
pub fn same_provider(a: &str, b: &str) -> bool {
    let bare = |name: &str| name.trim().replace(['-', '_', '.'], "");
    bare(a).eq_ignore_ascii_case(&bare(b))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub name: String,
    pub price: Option<Price>,
    pub endpoint: ProviderSpec,
    pub limits: Limits,
}

/// Where requests go, and what they carry.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProviderSpec {
    pub provider: String,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// Each header, and the variable that fills it.
    pub headers_from: BTreeMap<String, String>,
    pub query: BTreeMap<String, String>,
    pub proxy: Option<String>,
    pub ca_cert: Option<PathBuf>,
    /// The fields of `Compatibility` that differ from the preset's.
    pub compatibility: JsonObject,
    pub script: Vec<ScriptedReply>,
}

/// How hard a provider is pressed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    pub max_retry_after: Option<Duration>,
    pub requests_per_minute: Option<u32>,
    pub tokens_per_minute: Option<u64>,
    pub max_concurrency: Option<usize>,
    pub max_queued: Option<usize>,
    pub breaker: Breaker,
    pub retry_budget: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Breaker {
    #[default]
    Default,
    Off,
    After {
        failures: u32,
        cooldown: Duration,
    },
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.name, self.endpoint.provider)
    }
}
