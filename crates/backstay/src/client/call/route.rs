use std::sync::Arc;

use crate::client::Endpoint;
use crate::model::{Bound, Origin};
use crate::policy::{Deadline, Overrides, SharedHealth, Timeouts};
use crate::secret::Secret;

/// The provider and model that a call is with for now.
pub(super) struct Route {
    /// 0 for the client's own provider, then each fallback in turn.
    pub(super) position: usize,
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) model: Arc<str>,
    pub(super) api_key: Option<Secret>,
    pub(super) health: SharedHealth,
    pub(super) timeouts: Timeouts,
    pub(super) deadline: Deadline,
    pub(super) max_retries: u32,
    pub(super) retries: u32,
}

impl Route {
    pub(super) fn enter(
        position: usize,
        endpoint: &Arc<Endpoint>,
        model: &Arc<str>,
        overrides: &Overrides,
        total: Deadline,
        in_run: bool,
    ) -> Self {
        let timeouts = overrides.timeouts();
        let health = endpoint.health.of(model);
        health.lock().retries.call_started();
        Self {
            position,
            endpoint: endpoint.clone(),
            model: model.clone(),
            api_key: None,
            health,
            timeouts,
            deadline: total.earlier(in_run.then(|| Deadline::after(timeouts.get(Bound::ToolExecution)))),
            max_retries: overrides.retries(),
            retries: 0,
        }
    }

    pub(super) fn origin(&self) -> Origin {
        self.endpoint.origin(&self.model)
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.health.lock().retries.call_ended();
    }
}
