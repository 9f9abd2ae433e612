//! How long a provider asks its caller to wait.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;

use crate::wire::json::text_at;

/// Looks a response header up by its name in lower case.
pub(crate) type Headers<'a> = dyn Fn(&str) -> Option<&'a str> + 'a;

/// The best of the hints. `words` is the error's message in lower case.
pub(super) fn wait(headers: &Headers<'_>, details: &[Value], words: &str, throttled: bool) -> Option<Duration> {
    // An instant is measured from the server's own clock where it shows it, as ours may be off.
    let now = || headers("date").and_then(http_date).unwrap_or_else(Timestamp::now);
    let until = |instant: Timestamp| Duration::try_from(instant.duration_since(now())).unwrap_or_default();
    let reset = |allowance: &str| {
        let spent = |name: String| headers(&name).is_some_and(|left| left.trim() == "0");
        if spent(format!("x-ratelimit-remaining-{allowance}")) {
            span(headers(&format!("x-ratelimit-reset-{allowance}"))?)
        } else if spent(format!("anthropic-ratelimit-{allowance}-remaining")) {
            headers(&format!("anthropic-ratelimit-{allowance}-reset"))?.parse().ok().map(until)
        } else {
            None
        }
    };
    let allowances = ["requests", "tokens", "input-tokens", "output-tokens"];
    (headers("retry-after-ms").and_then(|millis| seconds(number(millis)? / 1000.0)))
        .or_else(|| headers("retry-after").and_then(|hint| span(hint).or_else(|| http_date(hint).map(until))))
        .or_else(|| details.iter().find_map(|detail| span(text_at(detail, "retryDelay"))))
        .or_else(|| allowances.into_iter().filter(|_| throttled).filter_map(reset).max())
        .or_else(|| {
            ["try again in ", "retry in ", "retry after "].iter().find_map(|cue| leading_span(words.split_once(cue)?.1))
        })
}

fn http_date(text: &str) -> Option<Timestamp> {
    DateTimeParser::new().parse_timestamp(text.trim()).ok()
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok()
}

/// A wait too long to represent is still a long wait.
fn seconds(seconds: f64) -> Option<Duration> {
    (seconds >= 0.0).then(|| Duration::from_secs_f64(seconds.min(f64::from(u32::MAX))))
}

/// Seconds, or a span with units.
fn span(text: &str) -> Option<Duration> {
    number(text).map_or_else(|| leading_span(text.trim()), seconds)
}

/// The span that `text` starts with, such as `6m0s`, `1.5s` or `17 seconds`.
fn leading_span(mut text: &str) -> Option<Duration> {
    let mut total = None;
    loop {
        let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let rest = rest.trim_start();
        let (unit, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
        let unit = match unit {
            "ms" | "millisecond" | "milliseconds" => Some(0.001),
            "s" | "sec" | "secs" | "second" | "seconds" => Some(1.0),
            "m" | "min" | "mins" | "minute" | "minutes" => Some(60.0),
            "h" | "hour" | "hours" => Some(3600.0),
            _ => None,
        };
        let Some((count, unit)) = number(digits).zip(unit) else { return seconds(total?) };
        total = Some(total.unwrap_or(0.0) + count * unit);
        text = rest.trim_start();
    }
}
