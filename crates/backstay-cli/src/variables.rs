//! The environment variables that flags and the manifest name.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;

use backstay::Result;

use crate::failure::configuration;

/// Reads variables, either for real work or to check a manifest on a machine that lacks its secrets.
#[derive(Debug, Default)]
pub struct Variables {
    /// When checking, what was missing.
    missing: Option<RefCell<BTreeSet<String>>>,
}

impl Variables {
    /// Stands in for a missing variable, and notes it.
    pub fn for_checking() -> Self {
        Self { missing: Some(RefCell::default()) }
    }

    pub fn is_checking(&self) -> bool {
        self.missing.is_some()
    }

    /// The value of `name`, which `user` cannot do without.
    pub fn require(&self, name: &str, user: impl Display) -> Result<String> {
        match std::env::var(name) {
            Ok(value) if !value.is_empty() => Ok(value),
            _ => self.stand_in(configuration(format!("the variable {name} is not set, and {user} needs it"))),
        }
    }

    /// The error, or when checking a value that lets the check go on.
    pub fn stand_in(&self, error: backstay::Error) -> Result<String> {
        let Some(missing) = &self.missing else { return Err(error) };
        missing.borrow_mut().insert(error.message.clone());
        Ok("placeholder".to_owned())
    }

    /// What a check found missing.
    pub fn missing(&self) -> Vec<String> {
        self.missing.iter().flat_map(|missing| missing.borrow().clone()).collect()
    }
}
