//! The flags that override an agent of the manifest. A run keeps them, as its agent's variant.

use backstay::agent::AgentBuilder;
use backstay::internal::secret::{holds_credential, without_credentials};
use backstay::model::JsonObject;
use backstay::store::{StoredRun, StoredStatus};
use backstay::{Agent, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{BoundFlags, ModelFlags, SamplingFlags};
use crate::console::Console;
use crate::console::text::one_line;
use crate::failure::configuration;
use crate::manifest::AgentSpec;
use crate::model::{Clients, Made, same_provider};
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
    /// The names of those that a run does not keep whole, as they may hold a credential.
    #[arg(skip)]
    #[serde(default)]
    withheld: Vec<String>,
}

impl AgentFlags {
    /// Those that `run` keeps.
    pub fn kept_by(run: &StoredRun) -> Option<&Value> {
        run.variant()
    }

    /// These, with those that `run` of the agent `spec` keeps where they are silent.
    pub fn over_those_of(self, run: Option<&StoredRun>, spec: &AgentSpec, console: &Console) -> Result<Self> {
        let Some(kept) = run.and_then(Self::kept_by) else { return Ok(self) };
        let mut kept = Self::read(kept)?;
        // Another provider gets nothing of the first one's, least of all its key.
        if let Some(provider) = &self.model.provider
            && !same_provider(kept.model.provider.as_ref().unwrap_or(&spec.model.endpoint.provider), provider)
        {
            kept.model = ModelFlags::default();
            kept.withheld.retain(|name| name != "base_url");
        }
        let given = self.given();
        kept.withheld.retain(|name| !given.contains_key(name));
        if run.is_some_and(|run| run.summary.status != StoredStatus::Succeeded) {
            kept.require_whole()?;
        }
        let flags = Self::read(&kept.given().into_iter().chain(given).collect())?;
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
    pub fn honour(builder: AgentBuilder, spec: &AgentSpec, made: Made) -> AgentBuilder {
        let (usual, spec) = (builder.clone(), spec.clone());
        builder.variants(move |kept| -> Result<Agent> {
            let flags = Self::read(kept)?;
            flags.require_whole()?;
            let (model, mut builder) = (flags.spec(&spec).model, usual.clone());
            if model != spec.model {
                let (console, variables) = (Console::new(true, true), Variables::default());
                let client = Clients::new(&console, &variables).sharing(made.clone()).of(&model, &spec.fallbacks)?;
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
        if *base_url != self.model.base_url {
            flags.withheld.push("base_url".to_owned());
        }
        if flags.sampling.provider_options.take_if(|options| holds_credential(options)).is_some() {
            flags.withheld.push("provider_options".to_owned());
        }
        *ca_cert =
            ca_cert.take().map(|path| std::path::absolute(&path).unwrap_or(path).to_string_lossy().as_ref().into());
        flags.given().into()
    }

    /// Without a withheld flag, the run would do its tools' work and then fail.
    fn require_whole(&self) -> Result<()> {
        if self.withheld.is_empty() {
            return Ok(());
        }
        let flags: Vec<_> = self.withheld.iter().map(|name| format!("--{}", name.replace('_', "-"))).collect();
        Err(configuration(format!(
            "the run is left as it is, as a credential is never stored: give its {} again to `backstay runs resume`",
            flags.join(" and ")
        )))
    }

    fn read(kept: &Value) -> Result<Self> {
        Self::deserialize(kept).map_err(|error| configuration(format!("cannot read the run's flags: {error}")))
    }
}
