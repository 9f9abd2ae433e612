//! Idempotency keys. A call that repeats one which did not succeed takes its key, so that a service can deduplicate.

use std::collections::HashMap;

use super::open_call::OpenCall;
use crate::model::{Digest, ResultStatus, ToolCall};
use crate::tool::CallKey;

/// The keys of the calls that have not succeeded, by the digest of the call.
#[derive(Clone, Debug, Default)]
pub(super) struct ReusableKeys(HashMap<Digest, CallKey>);

impl ReusableKeys {
    /// Notes how the calls of a finished step ended. An old log, of `revision` 0, must keep the keys that it ran with:
    /// there, the repeat of a call that plainly failed got a new key.
    pub(super) fn note(&mut self, step: &[OpenCall], revision: u8) {
        for open in step {
            match open.tool_result().filter(|result| !result.duplicate).map(|result| result.status) {
                Some(ResultStatus::Ok) => self.0.retain(|_, key| *key != open.key),
                Some(ResultStatus::Failed) if revision == 0 => {}
                Some(_) => _ = self.0.insert(digest(&open.call), open.key),
                None => {}
            }
        }
    }

    /// The key of the earlier call that `call` repeats.
    pub(super) fn of(&self, call: &ToolCall) -> Option<CallKey> {
        if self.0.is_empty() { None } else { self.0.get(&digest(call)).copied() }
    }
}

fn digest(call: &ToolCall) -> Digest {
    Digest::of_call(&call.name, &call.arguments)
}
