//! Where an agent's secrets come from: its builder, its tools, its client, and look-ups for each run.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::error::{BoxError, Error, ErrorCode, Result, look_up_failed};
use crate::secret::{Redactor, Secret, Secrets};
use crate::tool::Toolbox;

pub(super) type Lookup = Arc<dyn Fn(Arc<Value>) -> BoxFuture<'static, Result<Secret, BoxError>> + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct PrivateSources {
    pub(super) fixed: Secrets,
    pub(super) looked_up: Vec<(String, Lookup)>,
    pub(super) api_key: Option<Lookup>,
}

impl PrivateSources {
    /// Adds the tools' own secrets, since one tool may show another's. Fails if a tool asks for a value with no source.
    pub(super) fn checked(mut self, tools: &Toolbox) -> Result<Self> {
        tools.iter().for_each(|tool| self.fixed.add(tool.secrets()));
        let has = |key: &str| self.fixed.value(key).is_some() || self.looked_up.iter().any(|(name, _)| name == key);
        for tool in tools.iter() {
            if let Some((key, _)) = tool.private_arguments().find(|(key, _)| !has(key)) {
                let problem = format!("tool `{}` needs private data named `{key}`, which the agent lacks", tool.name());
                return Err(Error::configuration(problem));
            }
        }
        Ok(self)
    }

    /// The secrets that need no look-up. `others` knows those of the client and of any outer run.
    pub(super) fn fixed(&self, others: &Redactor) -> Secrets {
        let mut secrets = self.fixed.clone();
        secrets.add(others);
        secrets
    }

    /// Adds the secrets that depend on the run's context.
    pub(super) async fn look_up(&self, context: &Arc<Value>, secrets: &mut Secrets) -> Result<()> {
        let ask = async |look_up: &Lookup, code, what: &str| {
            let found = AssertUnwindSafe(async { look_up(Arc::clone(context)).await }).catch_unwind().await;
            found.unwrap_or_else(|_| Err("it panicked".into())).map_err(|cause| look_up_failed(code, what, cause))
        };
        for (key, look_up) in &self.looked_up {
            let value = ask(look_up, ErrorCode::Configuration, &format!("the private data `{key}`")).await?;
            secrets.insert(key.clone(), value);
        }
        if let Some(look_up) = &self.api_key {
            secrets.set_api_key(ask(look_up, ErrorCode::AuthFailed, "the API key").await?);
        }
        Ok(())
    }
}
