use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::call::Provider;
use crate::error::{Error, ErrorCode, panic_text};
use crate::model::{Origin, Usage};
use crate::policy::{BreakerRule, HealthByModel, Limiter, Overrides};
use crate::secret::Redactor;

/// A provider and what protects it. A client shares it with every client that falls back on it.
pub(super) struct Endpoint {
    pub(super) provider: Arc<dyn Provider>,
    pub(super) name: String,
    /// What its own builder set, which holds also when it serves as a fallback.
    pub(super) overrides: Overrides,
    pub(super) limiter: Option<Arc<Limiter>>,
    pub(super) breaker: Option<BreakerRule>,
    pub(super) budgets_retries: bool,
    pub(super) health: HealthByModel,
}

impl Endpoint {
    pub(super) fn origin(&self, model: &str) -> Origin {
        Origin { provider: self.name.clone(), model: model.to_owned() }
    }

    pub(super) fn cost(&self, model: &str, usage: &Usage) -> Option<f64> {
        catch_unwind(AssertUnwindSafe(|| self.provider.cost(model, usage))).ok().flatten()
    }

    pub(super) fn redactor(&self) -> Redactor {
        catch_unwind(AssertUnwindSafe(|| self.provider.redactor())).unwrap_or_default()
    }
}

#[derive(Clone)]
pub(super) struct Fallback {
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) model: Arc<str>,
}

impl fmt::Debug for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.model, self.endpoint.name)
    }
}

pub(super) fn provider_panicked(panic: Box<dyn Any + Send>) -> Error {
    Error::new(ErrorCode::InvalidResponse, format!("the provider's code panicked: {}", panic_text(&panic)))
}
