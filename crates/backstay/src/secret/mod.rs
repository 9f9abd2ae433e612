//! Secrets, and their removal from text. Every rule of redaction is here: other modules only hand a [`Redactor`] their
//! secrets and their texts.
//!
//! | File | Decides |
//! |---|---|
//! | `names` | which names of headers, variables and options mean a credential |
//! | `parts` | which parts of a value are secret on their own, such as a URL's password |
//! | `pattern` | what is searched for one secret, and where a short one counts |
//! | `escapes`, `search` | how a secret is found in any percent or backslash encoding |
//! | `json`, `stream` | how it is replaced in JSON, and across the deltas of a stream |
//! | `sealed`, `spellings`, `fingerprint` | how a value is stored without its secrets, and made whole again |
//! | `registry` | whose secrets are removed from a decision that names only a run |

mod escapes;
mod fingerprint;
mod json;
mod names;
mod parts;
mod pattern;
mod redactor;
mod registry;
mod run_secrets;
mod sealed;
mod search;
mod spellings;
mod stream;
#[cfg(test)]
mod tests;
mod value;

pub use names::holds_credential;
pub(crate) use names::is_credential_in_http;
pub(crate) use parts::basic_credentials;
pub use parts::{without_credentials, without_password};
pub use redactor::Redactor;
pub use registry::SecretRegistry;
pub(crate) use registry::SecretSource;
pub(crate) use run_secrets::Secrets;
pub use sealed::Sealed;
pub(crate) use stream::{StreamRedactor, StreamTail};
pub use value::Secret;

/// A value with fewer bytes, such as a PIN, turns up by chance in anyone's words and in any Base64.
const SHORT: usize = 6;

/// A value with this many bytes does not turn up by chance, even inside a longer word.
const LONG: usize = 12;

/// What stands where a secret was.
pub(crate) const REDACTED: &str = "[redacted]";
