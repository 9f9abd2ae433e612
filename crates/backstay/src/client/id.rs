//! Telling clients apart.

use std::hash::{Hash, Hasher};
use std::sync::Weak;

/// Equal for a client and its clones, and for no other client, even a later one. It does not keep the client alive.
pub(crate) struct ClientId(pub(super) Weak<dyn Send + Sync>);

impl ClientId {
    /// Whether the last clone of the client has been dropped.
    pub(crate) fn is_dropped(&self) -> bool {
        self.0.strong_count() == 0
    }
}

impl PartialEq for ClientId {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl Eq for ClientId {}

impl Hash for ClientId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().addr().hash(state);
    }
}
