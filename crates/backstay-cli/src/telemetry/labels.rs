//! Keeps the number of time series bounded.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

const MOST_NAMES: usize = 500;

/// The values of one label. Names come from the manifest and its MCP servers, but reloads can bring new ones for ever.
#[derive(Debug, Default)]
pub struct Names(Mutex<HashSet<String>>);

impl Names {
    /// The name itself, or `other` once there are too many.
    pub fn admit(&self, name: &str) -> String {
        let mut names = self.lock();
        if names.len() < MOST_NAMES && !names.contains(name) {
            names.insert(name.into());
        }
        drop(names);
        self.known(name)
    }

    /// The name if it has been admitted, and otherwise `other`.
    pub fn known(&self, name: &str) -> String {
        self.lock().get(name).cloned().unwrap_or_else(|| "other".into())
    }

    fn lock(&self) -> MutexGuard<'_, HashSet<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_past_the_cap_share_one_series() {
        let names = Names::default();
        let distinct: HashSet<_> = (0..5 * MOST_NAMES).map(|n| names.admit(&n.to_string())).collect();
        assert_eq!(distinct.len(), MOST_NAMES + 1);
        assert_eq!([&*names.admit("7"), &*names.admit("late")], ["7", "other"]);
    }
}
