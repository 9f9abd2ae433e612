use std::fmt;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::CallEvent;
use crate::policy::{Deadline, Overrides};
use crate::secret::{Redactor, Secret};

/// How a call is carried out, as opposed to what the model is asked.
#[derive(Clone, Debug, Default)]
pub(crate) struct Control {
    pub(crate) token: Option<CancellationToken>,
    /// What the request and its agent set. It goes over the client's layer.
    pub(crate) overrides: Overrides,
    /// The deadline of the run that makes this call. It replaces `total_execution_timeout`, and marks a call as part
    /// of a run: `tool_execution_timeout` applies, and the agent deals with failed turns and unparsed arguments.
    pub(crate) run_deadline: Option<Deadline>,
    /// The caller handles `StreamEvent::Restarted`.
    pub(crate) restarts: bool,
    /// The caller reads `finish_reason`, and so takes a reply that was cut, filtered or paused.
    pub(crate) unfinished: bool,
    /// The provider has refused to enforce the output schema, so it is asked for in words.
    pub(crate) schema_in_prompt: bool,
    /// How often a typed answer that does not fit is sent back.
    pub(crate) max_repairs: Option<u32>,
    pub(crate) observer: Option<Observer>,
    /// A key for this call alone. Fallbacks keep their own.
    pub(crate) api_key: Option<Secret>,
    /// The caller's secrets, which go from errors and output like the providers' keys.
    pub(crate) redactor: Redactor,
}

/// Hears of each retry, wait, failover and breaker change as it happens.
#[derive(Clone)]
pub(crate) struct Observer(pub(crate) Arc<dyn Fn(&CallEvent) + Send + Sync>);

impl Observer {
    pub(crate) fn notify(&self, event: &CallEvent) {
        // The panic hook has reported a panic, and a broken dashboard is no reason to lose an answer.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (self.0)(event)));
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}
