//! Giving an agent its secrets, and asking it for them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::definition::AgentDefinition;
use super::private::Lookup;
use super::{Agent, AgentBuilder};
use crate::error::BoxError;
use crate::secret::{Redactor, Secret, SecretRegistry, SecretSource, Secrets};

impl AgentBuilder {
    /// Gives tools a value that the model never sees, also if a tool echoes it. A tool asks for it with
    /// [`depends_on_private_data`](crate::tool::Tool::depends_on_private_data).
    pub fn private_data(mut self, key: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.private.fixed.insert(key.into(), value.into());
        self
    }

    /// Removes `value` from all that the agent's runs say or store, as for private data. It is for a secret that tools
    /// get in some other way, such as the token that a closure has captured.
    pub fn secret(mut self, value: impl Into<Secret>) -> Self {
        self.private.fixed.add(&Redactor::default().with_value(value.into().expose()));
        self
    }

    /// Looks a private value up from the run's context, when the run starts and again at each resume.
    pub fn private_data_from<Fut, S, E>(
        mut self,
        key: impl Into<String>,
        look_up: impl Fn(Arc<Value>) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<S, E>> + Send + 'static,
        S: Into<Secret>,
        E: Into<BoxError>,
    {
        self.private.looked_up.push((key.into(), boxed(look_up)));
        self
    }

    /// Looks the provider's key up from the run's context, when the run starts and again at each resume. Fallbacks keep
    /// their own keys.
    pub fn api_key_from<Fut, S, E>(mut self, look_up: impl Fn(Arc<Value>) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<S, E>> + Send + 'static,
        S: Into<Secret>,
        E: Into<BoxError>,
    {
        self.private.api_key = Some(boxed(look_up));
        self
    }
}

impl Agent {
    /// Knows the agent's secrets that need no look-up: its client's, its tools' and its private data. Use it on text that
    /// comes from outside a run, such as your own log.
    pub fn redactor(&self) -> Redactor {
        self.0.fixed()
    }
}

fn boxed<Fut, S, E>(look_up: impl Fn(Arc<Value>) -> Fut + Send + Sync + 'static) -> Lookup
where
    Fut: Future<Output = Result<S, E>> + Send + 'static,
    S: Into<Secret>,
    E: Into<BoxError>,
{
    Arc::new(move |context| look_up(context).map(|found| found.map(Into::into).map_err(Into::into)).boxed())
}

impl SecretSource for AgentDefinition {
    fn fixed(&self) -> Redactor {
        self.private.fixed.everywhere.and(&self.client.redactor())
    }

    fn looked_up<'a>(&'a self, context: &'a Arc<Value>) -> BoxFuture<'a, Redactor> {
        /// A person is waiting. The run removes what a slower look-up gives when it goes on.
        const PATIENCE: Duration = Duration::from_secs(10);
        Box::pin(async move {
            let mut secrets = Secrets::default();
            // A vault that is down must not keep a person from deciding.
            let _ = tokio::time::timeout(PATIENCE, self.private.look_up(context, &mut secrets)).await;
            secrets.everywhere
        })
    }
}

impl SecretRegistry {
    /// Makes `agent`'s secrets known for as long as the agent lives.
    pub fn register(&self, agent: &Agent) {
        self.add(agent.name(), Arc::<AgentDefinition>::downgrade(&agent.0));
    }
}
