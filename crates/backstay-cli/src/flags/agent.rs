//! The flags that override an agent of the manifest. A run keeps them, as its agent's variant.

use backstay::agent::AgentBuilder;
use backstay::model::JsonObject;
use backstay::store::StoredRun;
use backstay::store::driver::log_of;
use backstay::{Agent, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{BoundFlags, ModelFlags, SamplingFlags};
use crate::console::Console;
use crate::console::text::one_line;
use crate::failure::configuration;
use crate::manifest::AgentSpec;
use crate::model::{Clients, same_provider};
use crate::settings::{Set, apply_bounds, apply_sampling};
use crate::variables::Variables;

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
pub struct AgentFlags {
    /// The cap on a run's model calls, over all its resumes
    #[arg(long, value_name = "N")]
    max_steps: Option<u32>,
    #[command(flatten)]
    #[serde(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    #[serde(flatten)]
    sampling: SamplingFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub bounds: BoundFlags,
}

impl AgentFlags {
    /// Those that `run` keeps.
    pub fn kept_by(run: &StoredRun) -> Option<&Value> {
        log_of(run).variant()
    }

    /// These, with those that `run` keeps where they are silent.
    pub fn over_those_of(self, run: Option<&StoredRun>, console: &Console) -> Result<Self> {
        let Some(kept) = run.and_then(Self::kept_by) else { return Ok(self) };
        let mut kept = Self::read(kept)?;
        // Another provider gets nothing of the first one's, least of all its key.
        if let Some(provider) = &self.model.provider
            && !kept.model.provider.as_ref().is_some_and(|kept| same_provider(kept, provider))
        {
            kept.model = ModelFlags::default();
        }
        let flags = Self::read(&kept.given().into_iter().chain(self.given()).collect())?;
        console.note(&format!("with the run's flags: {}", one_line(&flags.to_keep().to_string(), 400)));
        Ok(flags)
    }

    /// `spec` with the model that the flags choose.
    pub fn spec(&self, spec: &AgentSpec) -> AgentSpec {
        let mut spec = spec.clone();
        spec.model = self.model.clone().over(spec.model);
        spec
    }

    /// Gives all else to a builder of [that](Self::spec).
    pub fn apply(&self, builder: AgentBuilder) -> AgentBuilder {
        apply_sampling!(apply_bounds!(builder, self.bounds.clone().into()), self.sampling.clone().into())
            .set(self.max_steps, AgentBuilder::max_steps)
            .set((!self.given().is_empty()).then(|| self.to_keep()), AgentBuilder::variant)
    }

    /// Makes the agent of `spec`, whose builder is complete, continue each run with the flags that it keeps.
    pub fn honour(builder: AgentBuilder, spec: &AgentSpec) -> AgentBuilder {
        let (usual, spec) = (builder.clone(), spec.clone());
        builder.variants(move |kept| -> Result<Agent> {
            let flags = Self::read(kept)?;
            let (model, mut builder) = (flags.spec(&spec).model, usual.clone());
            if model != spec.model {
                let client =
                    Clients::new(&Console::new(true, true), &Variables::default()).of(&model, &spec.fallbacks)?;
                builder = builder.model(&client, model.name);
            }
            flags.apply(builder).build()
        })
    }

    /// Those that are set, by name.
    pub fn given(&self) -> JsonObject {
        let Ok(Value::Object(mut flags)) = serde_json::to_value(self) else { return JsonObject::new() };
        flags.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
        flags
    }

    /// With no secret, and good from any folder.
    fn to_keep(&self) -> Value {
        let mut flags = self.clone();
        let ModelFlags { base_url, ca_cert, .. } = &mut flags.model;
        *base_url = base_url.as_deref().map(without_credentials);
        *ca_cert =
            ca_cert.take().map(|path| std::path::absolute(&path).unwrap_or(path).to_string_lossy().as_ref().into());
        flags.given().into()
    }

    fn read(kept: &Value) -> Result<Self> {
        Self::deserialize(kept).map_err(|error| configuration(format!("cannot read the run's flags: {error}")))
    }
}

/// A key may be in the user name, the password or the query.
fn without_credentials(url: &str) -> String {
    let url = url.split(['?', '#']).next().unwrap_or_default();
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let authority = rest.split('/').next().unwrap_or_default();
    format!("{scheme}{}", rest.split_at(authority.rfind('@').map_or(0, |at| at + 1)).1)
}
