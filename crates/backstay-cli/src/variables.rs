//! The environment variables that flags and the manifest name.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;

use backstay::Result;

use crate::failure::configuration;

/// Reads variables, either for real work or to check a manifest on a machine that lacks its secrets.
#[derive(Debug, Default)]
pub struct Variables {
    /// The errors about missing variables. `None` unless this is for checking.
    missing: Option<RefCell<BTreeSet<String>>>,
}

impl Variables {
    /// Variables that note a missing one and give a stand-in for it, where others fail.
    pub fn for_checking() -> Self {
        Self { missing: Some(RefCell::default()) }
    }

    pub fn is_checking(&self) -> bool {
        self.missing.is_some()
    }

    /// The value of `name`, if it is set and not empty.
    pub fn get(&self, name: &str) -> Option<String> {
        std::env::var(name).ok().filter(|value| !value.is_empty())
    }

    /// The value of `name`, which `user` cannot do without.
    pub fn require(&self, name: &str, user: impl Display) -> Result<String> {
        match self.get(name) {
            Some(value) => Ok(value),
            None => self.stand_in(configuration(format!("the variable {name} is not set, and {user} needs it"))),
        }
    }

    /// Fails with `error`. When checking, notes it and gives a value that lets the check go on.
    pub fn stand_in(&self, error: backstay::Error) -> Result<String> {
        let Some(missing) = &self.missing else { return Err(error) };
        missing.borrow_mut().insert(error.message.clone());
        // It is redacted like any value, so it is no word that people use, and too short to key a fingerprint.
        Ok("unset-variable-0".to_owned())
    }

    /// What a check found missing.
    pub fn missing(&self) -> Vec<String> {
        self.missing.iter().flat_map(|missing| missing.borrow().clone()).collect()
    }
}
