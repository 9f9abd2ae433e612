use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::unknown::UnknownRules;
use crate::model::{ToolCall, Usage};
use crate::policy::{Deadline, Meter};
use crate::secret::Redactor;

/// What a tool can know about the run that calls it. Take it as the tool's second argument.
#[derive(Clone)]
pub struct ToolContext(Arc<Shared>);

struct Shared {
    site: CallSite,
    watches_token: AtomicBool,
    usage: Mutex<Option<Usage>>,
    /// The side effects in this call's sub-agent whose outcome is not known, by idempotency key. Those in flight are
    /// among them, since this call may time out at any moment.
    unknown_inside: Mutex<BTreeMap<String, ToolCall>>,
}

/// Where, and within what limits, one call runs.
pub(crate) struct CallSite {
    pub(crate) run_id: Arc<str>,
    pub(crate) key: CallKey,
    /// The tool call that the run is, if it is a sub-agent's.
    pub(crate) caller: Option<ToolContext>,
    pub(crate) context: Arc<Value>,
    pub(crate) deadline: Deadline,
    pub(crate) token: CancellationToken,
    pub(crate) meter: Meter,
    pub(crate) redactor: Redactor,
    pub(crate) unknown_rules: UnknownRules,
}

/// Where in its run a call was first made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CallKey {
    pub(crate) step: u32,
    pub(crate) position: usize,
}

impl CallKey {
    pub(crate) fn idempotency_key(self, run_id: &str) -> String {
        format!("{run_id}:{}:{}", self.step, self.position)
    }
}

impl ToolContext {
    pub(crate) fn new(site: CallSite) -> Self {
        Self(Arc::new(Shared {
            site,
            watches_token: AtomicBool::new(false),
            usage: Mutex::new(None),
            unknown_inside: Mutex::default(),
        }))
    }

    /// The run's context, which the model never sees. `Null` if the run has none.
    pub fn context(&self) -> &Value {
        &self.site().context
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.site().run_id
    }

    /// A key that is unique to this call, and the same on every resume and when the model repeats a call that did not
    /// succeed. Pass it to services that deduplicate.
    pub fn idempotency_key(&self) -> String {
        self.site().key.idempotency_key(&self.site().run_id)
    }

    /// When the call will be stopped: at the tool's time-out or the run's deadline, whichever is first.
    pub fn deadline(&self) -> Deadline {
        self.site().deadline
    }

    /// Fires when the call is cancelled or times out. The run goes on at once, but a tool that has asked for this token
    /// is kept running for two more seconds, to clean up. Any other is dropped.
    pub fn cancellation_token(&self) -> CancellationToken {
        self.0.watches_token.store(true, Ordering::Relaxed);
        self.site().token.clone()
    }

    pub(crate) fn site(&self) -> &CallSite {
        &self.0.site
    }

    pub(super) fn watches_token(&self) -> bool {
        self.0.watches_token.load(Ordering::Relaxed)
    }

    /// Counts a sub-agent's model call as it happens, so that its usage outlives a time-out.
    pub(crate) fn add_usage(&self, usage: Usage) {
        *self.0.usage.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_default() += usage;
    }

    /// Tells the calls around this one that its side effect is in flight. `None` says that its outcome is now known.
    pub(crate) fn report_to_callers(&self, in_flight: Option<&ToolCall>) {
        for caller in std::iter::successors(self.site().caller.as_ref(), |call| call.site().caller.as_ref()) {
            match in_flight {
                Some(call) => caller.lock_unknown_inside().insert(self.idempotency_key(), call.clone()),
                None => caller.lock_unknown_inside().remove(&self.idempotency_key()),
            };
        }
    }

    /// Takes the whole list from a sub-agent that has ended.
    pub(crate) fn set_unknown_inside(&self, calls: Vec<ToolCall>) {
        let numbered = calls.into_iter().enumerate().map(|(number, call)| (format!("{number:08}"), call));
        *self.lock_unknown_inside() = numbered.collect();
    }

    pub(crate) fn unknown_inside(&self) -> Vec<ToolCall> {
        self.lock_unknown_inside().values().cloned().collect()
    }

    fn lock_unknown_inside(&self) -> MutexGuard<'_, BTreeMap<String, ToolCall>> {
        self.0.unknown_inside.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn usage(&self) -> Option<Usage> {
        *self.0.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for ToolContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolContext").field("idempotency_key", &self.idempotency_key()).finish_non_exhaustive()
    }
}
