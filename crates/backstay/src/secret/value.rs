use std::fmt;
use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};

use super::REDACTED;

/// A key or a private value. It cannot be printed or serialised.
#[derive(Clone)]
pub struct Secret(Arc<SecretString>);

impl Secret {
    /// The value itself.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl From<String> for Secret {
    fn from(value: String) -> Self {
        Self(Arc::new(value.into()))
    }
}

impl From<&str> for Secret {
    fn from(value: &str) -> Self {
        value.to_owned().into()
    }
}

impl From<&String> for Secret {
    fn from(value: &String) -> Self {
        value.as_str().into()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(REDACTED)
    }
}
