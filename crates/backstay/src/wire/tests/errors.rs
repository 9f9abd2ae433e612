use serde_json::{Value, json};

use crate::ErrorCode::{self, *};
use crate::error::Error;
use crate::wire::failure;

fn classify(status: u16, headers: &[(&str, &'static str)], error: Value) -> Error {
    let header = |name: &str| headers.iter().find(|header| header.0 == name).map(|header| header.1);
    failure::from_status(status, &header, json!({"error": error}).to_string().as_bytes())
}

#[test]
fn the_body_is_read_before_the_status() {
    let says = |message: &str| json!({"message": message});
    let quota =
        |id| json!({"message": "You exceeded your current quota", "details": [{"violations": [{"quotaId": id}]}]});
    let cases: [(u16, Value, ErrorCode); 21] = [
        (429, says("Rate limit exceeded: free-models-per-day."), QuotaExceeded),
        (429, json!({"code": "rate_limit_exceeded"}), RateLimited),
        (429, json!({"type": "insufficient_quota"}), QuotaExceeded),
        (429, json!({"code": "project_spend_limit_exceeded"}), QuotaExceeded),
        (
            429,
            json!({"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}),
            QuotaExceeded,
        ),
        (400, says("Your credit balance is too low to access the API"), QuotaExceeded),
        (402, json!({}), QuotaExceeded),
        (429, quota("RequestsPerMinutePerProject"), RateLimited),
        (429, quota("RequestsPerDayPerProject"), QuotaExceeded),
        (429, says("Quota exceeded for metric x, limit: 0, model: y"), QuotaExceeded),
        (429, says("limit: 0.5 a second"), RateLimited),
        (429, json!({"code": "rate_limit_exceeded", "message": "Request too large for m"}), InvalidRequest),
        (400, json!({"details": [{"reason": "API_KEY_INVALID"}]}), AuthFailed),
        (403, json!({"metadata": {"flagged_input": "x"}}), InvalidRequest),
        (400, says("prompt is too long: 9 tokens > 8 maximum"), ContextLengthExceeded),
        (500, says("Context size has been exceeded."), ContextLengthExceeded),
        (400, json!({"code": "tool_use_failed"}), InvalidResponse),
        (408, json!({}), Timeout),
        (409, json!({}), ProviderServerError),
        (529, json!({"type": "overloaded_error"}), ProviderServerError),
        (404, json!("no such model"), InvalidRequest),
    ];
    for (status, error, code) in cases {
        assert_eq!(classify(status, &[], error.clone()).code, code, "{status} {error}");
    }
    assert_eq!(classify(402, &[("retry-after", "1")], says("Insufficient credits")).code, RateLimited);
}

#[test]
fn the_server_has_the_last_word_on_retrying() {
    assert!(!classify(500, &[("x-should-retry", "false")], json!({})).retryable);
    assert!(classify(400, &[("x-should-retry", "true")], json!({})).retryable);
}

#[test]
fn every_hint_is_read_in_order_of_preference() {
    const DATE: (&str, &str) = ("date", "Sat, 02 Jan 2027 10:00:00 GMT");
    let wait = |headers: &[_], error| classify(429, headers, error).retry_after().map(|wait| wait.as_millis());
    let says = |message: &str| json!({"message": message});
    assert_eq!(wait(&[("retry-after", "9"), ("retry-after-ms", "1500")], json!({})), Some(1500));
    assert_eq!(wait(&[("retry-after", "0.25")], says("Try again in 9s")), Some(250));
    assert_eq!(wait(&[("retry-after", "Sat, 02 Jan 2027 10:00:30 GMT"), DATE], json!({})), Some(30_000));
    assert_eq!(wait(&[("retry-after", "Sat, 02 Jan 2027 09:00:00 GMT"), DATE], json!({})), Some(0));
    assert_eq!(wait(&[], json!({"details": [{}, {"retryDelay": "36s"}]})), Some(36_000));
    let resets = [("x-ratelimit-reset-requests", "1h"), ("x-ratelimit-reset-tokens", "6m0s")];
    assert_eq!(wait(&resets, json!({})), None);
    assert_eq!(wait(&[resets[0], resets[1], ("x-ratelimit-remaining-tokens", "0")], json!({})), Some(360_000));
    let reset = ("anthropic-ratelimit-requests-reset", "2027-01-02T10:00:05Z");
    assert_eq!(wait(&[reset, ("anthropic-ratelimit-requests-remaining", "0"), DATE], json!({})), Some(5000));
    assert_eq!(wait(&[], says("Please try again in 17 seconds.")), Some(17_000));
    assert_eq!(wait(&[], says("Try again in 1m2.5s. See the docs")), Some(62_500));
    assert_eq!(wait(&[], says("Try again in a while")), None);
    for nonsense in ["NaN", "-1", "soon", ""] {
        assert_eq!(wait(&[("retry-after", nonsense)], json!({})), None);
    }
    assert!(wait(&[("retry-after", "1e300")], json!({})).unwrap() > 1 << 40);
}
