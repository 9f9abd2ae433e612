//! The one error of calls, streams, agents, jobs and stores.

mod cause;
mod chain;
mod classify;
mod code;
mod context;
mod foreign;
mod panic;
mod tool_error;

use std::error::Error as StdError;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use cause::Cause;
pub(crate) use chain::chain;
#[cfg(feature = "mcp")]
pub(crate) use chain::chain_text;
pub(crate) use classify::FailedProgram;
pub use code::ErrorCode;
pub use context::{ErrorContext, FailedAttempt, PartialRun};
pub use foreign::{BoxError, is_retryable, is_unknown_outcome};
pub(crate) use foreign::{adopt, look_up_failed};
pub(crate) use panic::panic_text;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use tool_error::ToolError;

use crate::model::EffectiveBound;
use crate::secret::Redactor;

/// A `Result` whose error is backstay's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How an error's message says [`acted`](ErrorContext::acted). Behind `anyhow` or in a string, only the message is left.
const MAY_HAVE_ACTED: &str = "the work may have acted";

/// Any failure in backstay. It is one pointer wide, and derefs to its [fields](ErrorFields): read `err.code`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Error(Box<Inner>);

#[derive(Clone, Serialize, Deserialize)]
struct Inner {
    #[serde(flatten)]
    fields: ErrorFields,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    partial_run: Option<Arc<PartialRun>>,
}

/// The fields of an [`Error`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ErrorFields {
    /// What kind of failure it is.
    pub code: ErrorCode,
    /// The cause in words.
    pub message: String,
    /// Whether trying again may help. It follows the code, unless the provider said otherwise.
    pub retryable: bool,
    /// The provider that failed.
    pub provider: Option<String>,
    /// The HTTP status.
    pub status: Option<u16>,
    /// The provider's id for the request, which its support asks for.
    pub request_id: Option<String>,
    /// How long the provider asked to wait, rounded up.
    pub retry_after_secs: Option<u64>,
    /// The start of the provider's response.
    pub raw_body: Option<String>,
    /// The bound, attempts, step and tool that explain the failure.
    #[serde(default)]
    pub context: ErrorContext,
    #[serde(default, rename = "causes", skip_serializing_if = "Cause::is_none")]
    cause: Cause,
    /// `retry_after_secs` before rounding.
    #[serde(skip)]
    exact_retry_after: Option<Duration>,
    /// The provider rejected its own model's output, so the call asks again though the code is not retryable.
    #[serde(skip)]
    pub(crate) is_failed_turn: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    refusal: Option<Refusal>,
}

/// Why an `InvalidRequest` was refused, where the request itself is well formed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Refusal {
    NotFound,
    Conflict,
}

impl Error {
    /// An error with no details yet. It is retryable if its code is.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        let fields = ErrorFields {
            code,
            message: message.into(),
            retryable: code.is_retryable(),
            provider: None,
            status: None,
            request_id: None,
            retry_after_secs: None,
            raw_body: None,
            context: ErrorContext::default(),
            cause: Cause::default(),
            exact_retry_after: None,
            is_failed_turn: false,
            refusal: None,
        };
        Self(Box::new(Inner { fields, partial_run: None }))
    }

    /// An `InvalidRequest` that names a run, a job or a conversation that does not exist.
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::refused(Refusal::NotFound, message)
    }

    /// An `InvalidRequest` that clashes with the state of a run or a job, as a second decision on one call does.
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::refused(Refusal::Conflict, message)
    }

    /// Whether the request named a run, a job or a conversation that does not exist.
    pub fn is_not_found(&self) -> bool {
        self.refusal == Some(Refusal::NotFound)
    }

    /// Whether the request clashed with the state of a run or a job.
    pub fn is_conflict(&self) -> bool {
        self.refusal == Some(Refusal::Conflict)
    }

    /// Sets what `source()` returns.
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.cause = Cause(Some(source.into().into()));
        self
    }

    /// Sets how long the provider asked to wait.
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after_secs = Some(whole_seconds(wait));
        self.exact_retry_after = Some(wait);
        self
    }

    /// How long the provider asked to wait, as exactly as it said.
    pub fn retry_after(&self) -> Option<Duration> {
        let secs = self.retry_after_secs?;
        Some(self.exact_retry_after.filter(|&wait| whole_seconds(wait) == secs).unwrap_or(Duration::from_secs(secs)))
    }

    /// After an agent run, its transcript and usage so far. A run that its store has yet to finish gives none.
    pub fn partial_run(&self) -> Option<&PartialRun> {
        self.0.partial_run.as_deref()
    }

    /// The fields as a JSON object, for logs. Unlike serialising the error, it leaves the transcript out.
    pub fn to_json(&self) -> Value {
        serde_json::to_value(&self.0.fields).unwrap_or_default()
    }

    pub(crate) fn configuration(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::Configuration, message)
    }

    pub(crate) fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidRequest, message)
    }

    fn refused(refusal: Refusal, message: impl Into<String>) -> Self {
        let mut error = Self::invalid_request(message);
        error.refusal = Some(refusal);
        error
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(ErrorCode::Cancelled, "cancelled by the caller")
    }

    /// `what` completes "… within timeout of 2s": "the provider did not answer".
    pub(crate) fn timed_out(bound: EffectiveBound, what: impl fmt::Display) -> Self {
        let mut error = Self::new(ErrorCode::Timeout, format!("{what} within {bound}"));
        error.context.bound = Some(bound);
        error
    }

    pub(crate) fn with_partial_run(mut self, run: Option<PartialRun>) -> Self {
        self.0.partial_run = run.map(Arc::new);
        self
    }

    /// Removes secrets from every text. A source chain that held one is replaced by its redacted messages.
    pub(crate) fn redacted(mut self, redactor: &Redactor) -> Self {
        let ErrorFields { message, request_id, raw_body, context, cause, .. } = &mut *self;
        let optional = [request_id, raw_body, &mut context.partial_text, &mut context.finish_reason, &mut context.tool];
        let attempts = context.attempts.iter_mut().map(|attempt| &mut attempt.message);
        for text in optional.into_iter().flatten().chain(attempts).chain([message]) {
            redactor.redact_string(text);
        }
        let mut messages = cause.messages();
        if messages.iter_mut().fold(false, |found, message| redactor.redact_string(message) | found) {
            *cause = Cause::from_messages(messages);
        }
        self
    }
}

fn whole_seconds(wait: Duration) -> u64 {
    wait.as_secs().saturating_add(u64::from(wait.subsec_nanos() > 0))
}

impl Deref for Error {
    type Target = ErrorFields;

    fn deref(&self) -> &ErrorFields {
        &self.0.fields
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut ErrorFields {
        &mut self.0.fields
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fields.fmt(f)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)?;
        let details = [
            self.provider.clone(),
            self.status.map(|status| format!("HTTP {status}")),
            self.request_id.as_ref().map(|id| format!("request {id}")),
            (self.context.attempts.len() > 1).then(|| format!("{} attempts", self.context.attempts.len())),
            self.context.acted.then(|| MAY_HAVE_ACTED.to_owned()),
        ];
        let details: Vec<String> = details.into_iter().flatten().collect();
        if details.is_empty() { Ok(()) } else { write!(f, " ({})", details.join(", ")) }
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.cause.get()
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;
    use crate::model::{Message, Usage};

    fn failed_run() -> Error {
        let transcript = vec![Message::user("the transcript")];
        Error::new(ErrorCode::RateLimited, "slow down")
            .with_retry_after(Duration::from_millis(1200))
            .with_source(io::Error::other("socket said sk-0123456789abcdef"))
            .with_partial_run(Some(PartialRun { transcript, usage_total: Usage::new(1, 2), steps: 1 }))
    }

    #[test]
    fn is_one_pointer_wide() {
        assert_eq!(size_of::<Result<()>>(), size_of::<usize>());
    }

    #[test]
    fn round_trips_with_its_causes_and_transcript() {
        let back: Error = serde_json::from_str(&serde_json::to_string(&failed_run()).unwrap()).unwrap();
        assert_eq!(back.to_json(), failed_run().to_json());
        assert_eq!(back.retry_after_secs, Some(2));
        assert_eq!(back.source().unwrap().to_string(), "socket said sk-0123456789abcdef");
        assert_eq!(back.partial_run(), failed_run().partial_run());
    }

    #[test]
    fn logs_hold_neither_transcript_nor_key() {
        let error = failed_run().redacted(&Redactor::default().with_key("sk-0123456789abcdef"));
        let logged = format!("{error} {error:?} {} {:?}", error.to_json(), error.source());
        assert!(logged.contains("socket said [redacted]"), "{logged}");
        assert!(!logged.contains("the transcript") && !logged.contains("sk-0123"), "{logged}");
    }

    #[test]
    fn the_outermost_error_decides_on_retrying() {
        let timed_out = || io::Error::from(io::ErrorKind::TimedOut);
        assert!(is_retryable(&timed_out()));
        assert!(!is_retryable(&io::Error::from(io::ErrorKind::NotFound)));
        assert!(!is_retryable(&Error::configuration("bad").with_source(timed_out())));
        assert!(!is_retryable(&Error::configuration("bad").with_source(failed_run())));
        assert!(is_retryable(&io::Error::other(failed_run())));
    }
}
