//! Secrets, and their removal from text.

mod redactor;
mod run_secrets;
mod sealed;

pub(crate) use redactor::REDACTED;
pub use redactor::{Redactor, Secret};
pub(crate) use run_secrets::Secrets;
pub use sealed::Sealed;
