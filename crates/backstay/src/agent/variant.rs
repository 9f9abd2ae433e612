//! Agents of one name that differ, so that a stored run goes on with the one that it began with.

use std::sync::Arc;

use serde_json::Value;

use super::definition::Variant;
use super::steering::guarded;
use super::{Agent, AgentBuilder};
use crate::error::Result;
use crate::run::RunLog;

impl AgentBuilder {
    /// Says how this agent differs from the usual one of its name, such as by its model. That is stored with each run
    /// that it starts or continues, so it must hold no secret.
    pub fn variant(mut self, how: Value) -> Self {
        self.variant = Variant::Is(Arc::new(how));
        self
    }

    /// Makes this the usual agent of its name. When it is to continue a run that a [`variant`](Self::variant) had last,
    /// `make` gives the agent that does so, with the same name and store. If `make` fails, the run stays as it is.
    pub fn variants(mut self, make: impl Fn(&Value) -> Result<Agent> + Send + Sync + 'static) -> Self {
        self.variant = Variant::Makes(Arc::new(make));
        self
    }
}

impl Agent {
    /// The agent that continues `log` in this one's place.
    pub(super) fn variant_for(&self, log: &RunLog) -> Result<Option<Self>> {
        let Variant::Makes(make) = &self.0.variant else { return Ok(None) };
        log.variant().map(|how| guarded("variants", || make(how))?).transpose()
    }

    pub(super) fn own_variant(&self) -> Option<Arc<Value>> {
        if let Variant::Is(how) = &self.0.variant { Some(Arc::clone(how)) } else { None }
    }
}
