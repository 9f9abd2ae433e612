use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An error's `source()`. It serialises as the chain's messages, and comes back as a chain of those messages.
#[derive(Clone, Default)]
pub(super) struct Cause(pub(super) Option<Arc<dyn StdError + Send + Sync>>);

impl Cause {
    pub(super) fn get(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.as_deref().map(|error| error as _)
    }

    pub(super) fn is_none(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn messages(&self) -> Vec<String> {
        std::iter::successors(self.get(), |&error| error.source()).map(ToString::to_string).collect()
    }

    pub(super) fn from_messages(messages: Vec<String>) -> Self {
        // Chains nest, so a stored one of any length must not get to overflow the stack.
        const LONGEST: usize = 64;
        let link = |next, message| Self(Some(Arc::new(Described { message, next })));
        messages.into_iter().take(LONGEST).rev().fold(Self(None), link)
    }
}

/// Messages only: the `Debug` form of a foreign error may hold what its message leaves out, such as a URL.
impl fmt::Debug for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.messages().fmt(f)
    }
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.messages().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Cause {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from_messages)
    }
}

#[derive(Debug)]
struct Described {
    message: String,
    next: Cause,
}

impl fmt::Display for Described {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Described {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.next.get()
    }
}
