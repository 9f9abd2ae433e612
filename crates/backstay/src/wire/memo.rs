use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::error::Result;

/// Remembers what was derived from a shared value, for as long as that value lives.
///
/// The key is the value's address. The weak reference keeps the address from being reused, and makes `Arc::make_mut`
/// move a value that it is about to edit.
pub(super) struct Memo<K, V>(Mutex<HashMap<usize, Entry<K, V>>>);

struct Entry<K, V> {
    source: Weak<K>,
    derived: Arc<V>,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K, V> Memo<K, V> {
    pub(super) fn get(&self, source: &Arc<K>, derive: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        let entries = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let address = Arc::as_ptr(source).addr();
        if let Some(entry) = entries().get(&address) {
            return Ok(entry.derived.clone());
        }
        let derived = Arc::new(derive()?);
        let mut entries = entries();
        if entries.len() == entries.capacity() {
            entries.retain(|_, entry| entry.source.strong_count() > 0);
            // As much room again as is in use, so that sweeping costs a constant for each entry.
            let alive = entries.len();
            entries.reserve(alive);
        }
        entries.insert(address, Entry { source: Arc::downgrade(source), derived: derived.clone() });
        Ok(derived)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edited_value_is_derived_again_and_dead_ones_go() {
        let (memo, mut value) = (Memo::default(), Arc::new(0));
        for round in 1..1000 {
            *Arc::make_mut(&mut value) = round;
            assert_eq!(*memo.get(&value, || Ok(round)).unwrap(), round);
            assert_eq!(*memo.get(&value, || Ok(0)).unwrap(), round);
        }
        assert!(memo.0.lock().unwrap().len() < 10);
    }
}
