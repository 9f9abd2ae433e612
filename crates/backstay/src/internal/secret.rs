//! What the CLI asks before it stores a flag, and Temporal's driver before it stores a decision.

pub use crate::secret::{SecretRegistry, holds_credential, without_credentials, without_password};
