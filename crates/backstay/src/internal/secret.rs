//! What the CLI asks before it stores a flag.

pub use crate::secret::{holds_credential, without_credentials};
