//! Small tools for state that tasks share.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, JoinHandle};

/// Locks data that a panic cannot leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits for a closing backend's threads. The process must not end before they do, and a task must not wait for them.
///
/// A runtime waits for its blocking tasks when it ends. Outside a runtime there is no task to hold up, so the wait is here.
pub(super) fn join_in_background(threads: Vec<JoinHandle<()>>) {
    let threads = JoinOnDrop(threads);
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn_blocking(move || drop(threads));
    }
}

/// Joins the threads even if the runtime drops the blocking task without running it.
struct JoinOnDrop(Vec<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        // A write may hold the last clone of the store, and its thread cannot join itself.
        let others = self.0.drain(..).filter(|other| other.thread().id() != thread::current().id());
        others.for_each(|other| drop(other.join()));
    }
}

/// One value for each key, which lasts while someone holds it.
pub(crate) struct WeakMap<T, K = String>(Mutex<HashMap<K, Weak<T>>>);

impl<T, K> Default for WeakMap<T, K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T, K: Eq + Hash> WeakMap<T, K> {
    pub(crate) fn get(&self, key: &K) -> Option<Arc<T>> {
        lock(&self.0).get(key).and_then(Weak::upgrade)
    }

    pub(crate) fn get_or<Q>(&self, key: &Q, make: impl FnOnce() -> Arc<T>) -> Arc<T>
    where
        Q: ToOwned<Owned = K> + Eq + Hash + ?Sized,
        K: Borrow<Q>,
    {
        let mut values = lock(&self.0);
        if let Some(value) = values.get(key).and_then(Weak::upgrade) {
            return value;
        }
        // Dead entries are swept only when the map would grow. The sweep leaves room for as many entries again, so an
        // insert costs constant time on average.
        if values.len() == values.capacity() {
            values.retain(|_, value| value.strong_count() > 0);
            let live = values.len();
            values.reserve(live);
        }
        let value = make();
        values.insert(key.to_owned(), Arc::downgrade(&value));
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_nobody_holds_are_forgotten() {
        let map = WeakMap::<u32>::default();
        let held = map.get_or("held", || Arc::new(1));
        (0..10_000).for_each(|name| drop(map.get_or(name.to_string().as_str(), || Arc::new(0))));
        assert!(Arc::ptr_eq(&held, &map.get_or("held", || Arc::new(2))));
        assert!(lock(&map.0).len() < 20);
    }
}
