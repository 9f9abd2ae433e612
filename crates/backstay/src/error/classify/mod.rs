//! The one classifier of failures, for tools, programs, closure jobs, `Retry::run` and `is_retryable`.
//!
//! It answers two questions about any error: may trying again help, and may the work have had its effect? Types are
//! asked first, but `anyhow`, `eyre` and strings hide them, so the error's words count too. In doubt the outcome is
//! unknown: that costs a person a look, and the other mistake repeats a payment.

mod program;
mod symptom;
mod types;
mod words;

pub(crate) use program::FailedProgram;
use symptom::{Evidence, Symptom};

use super::chain::{AnyError, chain, chain_text};
use super::tool_error::StatedOutcome;
use super::{Error, ErrorCode, MAY_HAVE_ACTED};

/// What a failure means for the work that met it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Class {
    pub(super) code: ErrorCode,
    pub(super) retryable: bool,
    /// The work may have had its effect.
    pub(super) outcome_unknown: bool,
    /// The error itself says so, which stops a retry policy. See [`ErrorContext::acted`](super::ErrorContext::acted).
    pub(super) acted: bool,
}

pub(super) fn classify(error: AnyError<'_>) -> Class {
    let mut class = match chain(error).find_map(|cause| cause.downcast_ref()) {
        Some(ours) => classify_ours(ours),
        None => classify_foreign(error),
    };
    match chain(error).find_map(|cause| cause.downcast_ref()) {
        Some(StatedOutcome::NoEffect) => class.outcome_unknown = false,
        Some(StatedOutcome::Unknown) => {
            class = Class { code: ErrorCode::ToolExecutionFailed, retryable: false, outcome_unknown: true, acted: true }
        }
        None => {}
    }
    class.outcome_unknown |= class.acted;
    class
}

fn classify_ours(error: &Error) -> Class {
    // A model call has no side effect, and a run says in `acted` whether its tools had one.
    let is_call_or_run = error.provider.is_some() || error.context.run_id.is_some();
    let status = error.status.and_then(Symptom::of_status).map(Evidence::Clear);
    let evidence = || evidence_in(error).max(status).max(Evidence::of_code(error.code));
    Class {
        code: error.code,
        retryable: error.retryable,
        outcome_unknown: !is_call_or_run && evidence().is_some_and(Evidence::leaves_outcome_unknown),
        acted: error.context.acted,
    }
}

fn classify_foreign(error: AnyError<'_>) -> Class {
    let named_code = chain(error).find_map(code_in_message);
    let mut evidence = evidence_in(error).max(named_code.and_then(Evidence::of_code));
    // A wrapper with no `source()` may show the error that it holds only in its `Debug` form.
    if !matches!(evidence, Some(Evidence::Clear(_))) {
        evidence = evidence.max(words::in_debug_form(&format!("{error:#?}")));
    }
    let code = named_code.or(evidence.map(Evidence::code)).unwrap_or(ErrorCode::ToolExecutionFailed);
    Class {
        code,
        retryable: code.is_retryable() && !chain(error).any(types::is_wrong_json),
        outcome_unknown: evidence.is_some_and(Evidence::leaves_outcome_unknown),
        acted: chain(error).any(|cause| cause.to_string().contains(MAY_HAVE_ACTED)),
    }
}

fn evidence_in(error: AnyError<'_>) -> Option<Evidence> {
    let text = chain_text(error);
    types::in_chain(error).max(words::in_message(&text)).max(program::in_reported_exits(&text))
}

/// The code of a backstay [`Error`] whose type a wrapper hides. Its message starts with the code's name.
fn code_in_message(error: AnyError<'_>) -> Option<ErrorCode> {
    let message = error.to_string();
    let (name, _) = message.split_once(": ")?;
    serde_json::from_value(name.into()).ok()
}
