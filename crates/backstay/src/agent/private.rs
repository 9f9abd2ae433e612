//! A run's private data and key: where they come from, and keeping them out of everything else.

use std::borrow::Cow;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::AgentBuilder;
use crate::error::{BoxError, Error, ErrorCode, Result, look_up_failed};
use crate::model::{Content, Message, ToolResult};
use crate::secret::Secrets;
use crate::secret::{Redactor, Secret};
use crate::tool::Toolbox;

type Lookup = Arc<dyn Fn(Arc<Value>) -> BoxFuture<'static, Result<Secret, BoxError>> + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct PrivateSources {
    fixed: Secrets,
    looked_up: Vec<(String, Lookup)>,
    api_key: Option<Lookup>,
}

impl AgentBuilder {
    /// Gives tools a value that the model never sees, also if a tool echoes it. A tool asks for it with
    /// [`depends_on_private_data`](crate::tool::Tool::depends_on_private_data).
    pub fn private_data(mut self, key: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.private.fixed.insert(key.into(), value.into());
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

fn boxed<Fut, S, E>(look_up: impl Fn(Arc<Value>) -> Fut + Send + Sync + 'static) -> Lookup
where
    Fut: Future<Output = Result<S, E>> + Send + 'static,
    S: Into<Secret>,
    E: Into<BoxError>,
{
    Arc::new(move |context| look_up(context).map(|found| found.map(Into::into).map_err(Into::into)).boxed())
}

impl PrivateSources {
    /// Fails if a tool asks for a value that has no source.
    pub(super) fn checked(self, tools: &Toolbox) -> Result<Self> {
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
        Secrets { everywhere: self.fixed.everywhere.and(others), ..self.fixed.clone() }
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
            let key = ask(look_up, ErrorCode::AuthFailed, "the API key").await?;
            secrets.everywhere = secrets.everywhere.with_api_key(key.expose());
            secrets.in_model_text = secrets.in_model_text.with_api_key(key.expose());
            secrets.api_key = Some(key);
        }
        Ok(())
    }
}

impl Secrets {
    /// `message` without any secret that the user pasted into it.
    pub(super) fn scrubbed(&self, message: &Message, keys: &Redactor) -> Message {
        let (redactor, mut clean) = (self.in_model_text.and(keys), message.clone());
        for (position, part) in message.parts().iter().enumerate() {
            let (Content::Text(text) | Content::ToolResult(ToolResult { content: text, .. })) = &part.content else {
                continue;
            };
            let Cow::Owned(without) = redactor.redact(text) else { continue };
            match clean.parts_mut().get_mut(position).map(|part| &mut part.content) {
                Some(Content::Text(text)) => *text = without,
                Some(Content::ToolResult(result)) => (result.content, result.redacted) = (without, true),
                _ => {}
            }
        }
        clean
    }
}
