//! What an error means. The body is read before the status, since one status covers opposite cases.

mod hint;

use std::fmt;

pub(crate) use hint::Headers;
use serde_json::Value;

use super::json::{Reader, items_at, text_at};
use super::limits;
use crate::error::{Error, ErrorCode};

const NO_CREDIT_CODES: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "billing_hard_limit_reached",
    "billing_error",
    "spend_limit_exceeded",
    "spend_limit_reached",
    "usage_limit_exceeded",
    "usage_limit_reached",
];
/// Never "exceeded your current quota": Gemini says that of a per-minute limit too.
const NO_CREDIT_WORDS: &[&str] = &[
    "credit balance is too low",
    "specified api usage limits",
    "specified workspace api usage limits",
    "insufficient balance",
    "insufficient credits",
    "used all available credits",
    "credits are depleted",
    "monthly spending cap",
];
const TOO_LONG_CODES: &[&str] = &["context_length_exceeded", "exceed_context_size_error"];
const TOO_LONG_WORDS: &[&str] = &[
    "prompt is too long",
    "input is too long",
    "exceeds the maximum number of tokens allowed",
    "maximum context length",
    "maximum prompt length",
    "maximum model length",
    "exceeds the context window",
    "exceed context limit",
    "context size has been exceeded",
    "exceeds the available context size",
    "exceeds the context length",
    "is too large to process",
    "reduce the length of the messages",
];
/// Groq: the request was fine, and the model's output was not.
const FAILED_TURN_CODES: &[&str] = &["tool_use_failed", "json_validate_failed", "output_parse_failed"];
const BAD_KEY_CODES: &[&str] = &["api_key_invalid", "invalid_api_key", "authentication_error", "unauthenticated"];
const BAD_KEY_WORDS: &[&str] = &["api key not valid", "api key expired", "incorrect api key"];

/// The status that an error inside a 200 would have had, by a part of its type or code. The first match wins.
const IMPLIED_STATUS: &[(&str, u16)] = &[
    ("rate_limit", 429),
    ("too_many_requests", 429),
    ("slow_down", 429),
    ("resource_exhausted", 429),
    ("overloaded", 503),
    ("server_error", 500),
    ("permission", 403),
    ("not_found", 404),
    ("too_large", 413),
    ("invalid", 400),
    ("policy", 400),
    ("image", 400),
    ("data_residency", 400),
    ("content_filter", 400),
    ("failed_precondition", 400),
];

/// The error that a response with a status other than 2xx stands for.
pub(crate) fn from_status(status: u16, headers: &Headers<'_>, body: &[u8]) -> Error {
    let mut error = Report::read(body).into_error(Some(status), headers, body);
    match headers("x-should-retry") {
        // Waiting cannot refill an account, whatever a gateway that marks every 429 says.
        Some("true") if error.code != ErrorCode::QuotaExceeded => error.retryable = true,
        Some("false") => error.retryable = false,
        _ => {}
    }
    error
}

/// The error that a body or an event reports inside a 200.
pub(super) fn in_band(json: &[u8]) -> Error {
    Report::read(json).into_error(None, &|_| None, json)
}

/// Whether `json`, which holds no reply, holds an error.
pub(super) fn is_error(json: &[u8]) -> bool {
    let Ok(root) = Reader::parse::<Value>(json) else { return false };
    let root = root.get(0).unwrap_or(&root);
    root.get("error").is_some_and(|error| !error.is_null())
        || ["object", "type"].map(|k| text_at(root, k)).contains(&"error")
}

/// The error for a body or an event that makes no sense.
pub(super) fn unreadable(code: ErrorCode, what: &str, why: impl fmt::Display, body: &[u8]) -> Error {
    let message = match body.trim_ascii_start() {
        // An overloaded server sends blank lines while it works, and may then give up.
        [] if code == ErrorCode::InvalidResponse => {
            return Error::new(ErrorCode::Transport, format!("{what} ended before any output"));
        }
        [b'<', ..] => format!("{what} is a web page, not JSON: check the base URL and any proxy"),
        _ => format!("{what} cannot be read: {why}"),
    };
    with_body(Error::new(code, message), body)
}

/// Keeps far more than an error finally holds: the transport cuts it once the secrets are out.
fn with_body(mut error: Error, body: &[u8]) -> Error {
    let start = body.get(..limits::ERROR_BODY).unwrap_or(body);
    error.raw_body = (!start.is_empty()).then(|| String::from_utf8_lossy(start).into_owned());
    error
}

/// What the body of an error says, whichever provider's shape it has.
#[derive(Default)]
struct Report {
    message: String,
    /// Every type, code and reason, in lower case.
    codes: String,
    /// A status that the body names.
    status: Option<u16>,
    /// Google's `details`.
    details: Vec<Value>,
}

impl Report {
    fn read(body: &[u8]) -> Self {
        let Ok(root) = Reader::parse::<Value>(body) else {
            let text = str::from_utf8(body).unwrap_or_default().trim();
            return Self { message: if text.starts_with('<') { "" } else { text }.to_owned(), ..Self::default() };
        };
        let root = root.get(0).unwrap_or(&root);
        let places = ["/error", "/response/error", "/choices/0/error"].map(|place| root.pointer(place));
        let inner = places.into_iter().flatten().find(|error| !error.is_null()).unwrap_or(root);
        let fields = if inner.is_object() { inner } else { root };
        let message = [fields.get("message"), fields.get("detail"), Some(inner).filter(|inner| inner.is_string())];
        let mut message = match message.into_iter().flatten().find(|message| !message.is_null()) {
            Some(Value::String(text)) => text.clone(),
            other => other.map(Value::to_string).unwrap_or_default(),
        };
        // OpenRouter's own message is only "Provider returned error".
        if let Some(upstream) = fields.pointer("/metadata/raw").and_then(Value::as_str) {
            message = format!("{message}: {upstream}");
        }
        let details = items_at(fields, "details");
        let codes = ["/type", "/code", "/status", "/details/error_code"].map(|place| fields.pointer(place));
        let codes = codes.into_iter().flatten().filter_map(Value::as_str);
        let mut codes: Vec<_> = codes.chain(details.iter().map(|detail| text_at(detail, "reason"))).collect();
        if fields.pointer("/metadata/flagged_input").is_some() {
            codes.push("content_filter");
        }
        let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
        let statuses = ["code", "status_code", "status"].map(|key| u16::try_from(number(fields.get(key)?)?).ok());
        let status = statuses.into_iter().flatten().find(|status| (400..600).contains(status));
        Self { message, codes: codes.join(" ").to_ascii_lowercase(), status, details: details.to_vec() }
    }

    fn into_error(self, http_status: Option<u16>, headers: &Headers<'_>, body: &[u8]) -> Error {
        let implied = || IMPLIED_STATUS.iter().find(|(code, _)| self.codes.contains(code)).map(|(_, status)| *status);
        let status = http_status.or(self.status).or_else(implied).unwrap_or(500);
        let words = self.message.to_ascii_lowercase();
        let code = self.code(status, &words, headers("retry-after").is_some());
        let wait = hint::wait(headers, &self.details, &words, code == ErrorCode::RateLimited);
        let message = match (self.message, http_status) {
            (_, Some(300..400)) => "the server answered with a redirect, which is never followed: set the base URL to \
                                    the final address"
                .to_owned(),
            (message, _) if !message.trim().is_empty() => message,
            (_, Some(status)) => format!("the server answered with status {status} and no explanation"),
            (_, None) => "the server reported an error with no explanation".to_owned(),
        };
        let mut error = with_body(Error::new(code, message), body);
        error.is_failed_turn = FAILED_TURN_CODES.iter().any(|failed| self.codes.contains(failed));
        match wait {
            Some(wait) => error.with_retry_after(wait),
            None => error,
        }
    }

    fn code(&self, status: u16, words: &str, has_retry_after: bool) -> ErrorCode {
        let coded = |codes: &[&str]| codes.iter().any(|code| self.codes.contains(code));
        let worded = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        match status {
            300..400 => ErrorCode::Configuration,
            _ if coded(NO_CREDIT_CODES) || worded(NO_CREDIT_WORDS) && !has_retry_after => ErrorCode::QuotaExceeded,
            429 if self.names_daily_quota() || worded(&["free-models-per-day"]) || has_zero_limit(words) => {
                ErrorCode::QuotaExceeded
            }
            // One request is larger than the allowance for a minute, so no wait lets it through.
            413 | 429 if worded(&["request too large"]) => ErrorCode::InvalidRequest,
            429 => ErrorCode::RateLimited,
            // OpenRouter, when requests in flight have reserved the credit.
            402 if has_retry_after => ErrorCode::RateLimited,
            402 => ErrorCode::QuotaExceeded,
            _ if coded(TOO_LONG_CODES) || worded(TOO_LONG_WORDS) => ErrorCode::ContextLengthExceeded,
            403 if coded(&["content_filter"]) => ErrorCode::InvalidRequest,
            401 | 403 | 407 => ErrorCode::AuthFailed,
            _ if coded(BAD_KEY_CODES) || status < 500 && worded(BAD_KEY_WORDS) => ErrorCode::AuthFailed,
            _ if coded(FAILED_TURN_CODES) => ErrorCode::InvalidResponse,
            408 => ErrorCode::Timeout,
            501 if coded(&["not_supported"]) => ErrorCode::UnsupportedOperation,
            // A lock conflict, and Groq's flex tier at capacity.
            409 | 498 | 500.. => ErrorCode::ProviderServerError,
            400..500 => ErrorCode::InvalidRequest,
            _ => ErrorCode::InvalidResponse,
        }
    }

    fn names_daily_quota(&self) -> bool {
        let mut violations = self.details.iter().flat_map(|detail| items_at(detail, "violations"));
        violations.any(|violation| text_at(violation, "quotaId").contains("PerDay"))
    }
}

fn has_zero_limit(words: &str) -> bool {
    let goes_on = |rest: &str| rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit());
    words.split("limit: 0").skip(1).any(|rest| !goes_on(rest))
}
