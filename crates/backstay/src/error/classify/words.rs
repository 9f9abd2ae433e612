//! Evidence in the words that HTTP clients, database drivers and operating systems use for a failure.
//!
//! The patterns see the text in lower case, with names split into words: `ReadTimeout` and `READ_TIMEOUT` are both
//! "read timeout". A space in a pattern is literal.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use super::symptom::Evidence::{self, Clear, Vague};
use super::symptom::Symptom::{self, *};

/// A pattern of alternatives, compiled at its first use.
macro_rules! any_of {
    ($first:literal $(, $other:literal)* $(,)?) => {
        Phrases(LazyLock::new(|| {
            RegexBuilder::new(concat!($first $(, "|", $other)*)).unicode(false).multi_line(true).build().ok()
        }))
    };
}

/// Each rule sees the text without what the rules before it matched. So a narrow phrase comes before the broad one that
/// it contains, and a rule with no evidence sets ordinary text aside.
static RULES: [(Option<Evidence>, Phrases); 14] = [
    // URLs, paths and command-line options.
    (None, any_of![r"\b[a-z]+://[^\s)'\x22]*", r"(^|[\s'\x22`(\[=])(\.{0,2}/|--)[a-z][\w./-]*"]),
    // Only the libraries' own words count here: a user's "cannot connect to the bank" may head any failure.
    (
        Some(Clear(ConnectTimedOut)),
        any_of![
            r"(client error \(connect\)|tcp connect error|error trying to connect|dns error|\bdial tcp \S+( connect)?): ((connection|operation|i/o) )?(timed out|timeout|deadline has elapsed)",
            r"failed to connect to \S+ port \d+[^:\n]*: (timeout was reached|(connection|operation) timed out)",
            r"\b(resolving timed out|connect etimedout|connect timed out|pool timed out while waiting)\b",
        ],
    ),
    (
        Some(Clear(Unreachable)),
        any_of![
            r"client error \(connect\)(: (connection reset|unexpected eof|tls handshake eof))?",
            r"\b(connection (was )?refused|actively refused|econnrefused|(network|host) (is )?unreachable|no route to host)\b",
            r"\b(ehostunreach|enetunreach|enotfound|eai again|gaierror|nxdomain|no such host|unknown host exception)\b",
            r"\b(dns (error|failure|(lookup|resolution) fail\w+)|failed to lookup address|failure in name resolution)\b",
            r"\b(name or service not known|nodename nor servname|(not|n't|unable to) (resolve|translate) (host|proxy))",
            r"\b(tcp connect error|failed to connect to \S+ port \d+|failed to establish a new connection)\b",
        ],
    ),
    (
        Some(Clear(ServerError)),
        any_of![r"\b(internal server error|bad gateway|gateway time[ -]?out|code = internal|status: internal)\b"],
    ),
    (
        Some(Clear(TimedOut)),
        any_of![
            r"\b(timed[ -]?out|e(socket)?timedout|elapsed\(|took too long|timeout (error|exception))|^elapsed$",
            // How Unix reports the read time-out of a blocking socket.
            r"\bresource temporarily unavailable\b",
            r"\b(deadline|time limit) (has |was )?(elapsed|exceeded|expired|passed|reached)\b",
            r"\btime-?out( value)?(( of |=)\S+( \w+)?)? (has |was )?(elapsed|exceeded|expired|reached)\b",
            r"\bexceeded (the |its )?(\w+ )?(deadline|time limit|time-?out)\b",
            r"\b(did not|didn't|failed to) (answer|reply|respond|finish|complete) (in time|within)\b",
        ],
    ),
    // A time-out that is a setting, and not an event.
    (
        None,
        any_of![
            r"\b(invalid|bad|missing|negative|zero|unsupported|unknown|default|set|parse|parsing|value (for|of)) (an? |the )?['\x22`]?((connect|connection|read|request|idle|session|lock) )?time-?out\b",
            r"\b(field|key|argument|option|parameter|property|setting|column|flag|variable|attribute|named):? ['\x22`]?(\w+ )?time-?out\b",
            r"\btime-?out( (ms|millis|secs?|seconds))?['\x22`]?(: (command not found|invalid (time|duration|value)|must)| (value|field|argument|option|parameter|setting|must|should|cannot be|needs to|has to|out of range|is (required|missing|invalid|not|too|out of)))\b",
            r"\btime-?out( (ms|millis|secs?|seconds))?( ?= ?[\dn]|['\x22]: ?[\dn]|: \d+,|\.[a-z])",
        ],
    ),
    (Some(Clear(TimedOut)), any_of![r"\btime-?out\b", r"\b(read|request|connection|operation) time out\b"]),
    // A program's complaint about its own source or input.
    (None, any_of![r"syntax error.{0,40}unexpected (eof|end of file)", r"unexpected eof while (looking|parsing)"]),
    (
        Some(Clear(AnswerLost)),
        any_of![
            r"\b(connection|socket|stream|channel|transport)( to \S+)?( (was|has been|is|unexpectedly|forcibly|prematurely))* (reset|closed|aborted|lost|dropped|broken|broke|terminated|interrupted|ended)\b",
            r"\b(lost|closed|dropped|reset|broke|terminating|aborted) (the )?connection\b",
            r"\b(econnreset|econnaborted|epipe|broken pipe|socket hang up|other side closed|premature (close|end|eof))\b",
            r"\b(reset by peer|reset before headers|server has gone away|communications link failure|bad connection)\b",
            r"\b((server|remote|peer|client) disconnected|closed by (the )?(peer|remote|server))\b",
            r"\b(unexpected (eof|end of (file|stream))|early eof|eof error|end of file (before|reached)|bytes at eof|eof detected)\b",
            r"\bfailed to fill whole buffer\b|(^|: )eof$",
            r"\b((answer|reply|response) (was )?lost|(lost|truncated) (the )?(answer|reply|response|body)|closed early)\b",
            r"\b(incomplete (message|read|body|response|chunked)|chunked encoding error|transfer closed with|(body|response) (was )?(cut|truncated))",
            r"\b(empty (reply|response)|no (answer|reply|response|data received)|never (answered|replied|responded))\b",
            r"\b(error (reading a|decoding response|reading response) body|request or response body error|read error)\b",
            r"\b((recv|send) failure|http2 error|h2 protocol error|stream error|goaway|rst stream)\b",
            r"\b(outcome (is )?unknown|unknown outcome|may have acted)\b",
        ],
    ),
    (Some(Clear(Unavailable)), any_of![r"\bservice (temporarily )?unavailable\b"]),
    (Some(Clear(RateLimited)), any_of![r"\b(too many requests|rate limit(ed| exceeded| reached))\b"]),
    (Some(Vague(ServerError)), any_of![r"\b(5xx|server error|internal (error|failure))\b"]),
    (
        Some(Vague(AnswerLost)),
        any_of![
            r"\b(error sending request|fetch failed|failed to fetch|dispatch failure|error following redirect)\b",
            r"\b((network|connection|transport|socket|protocol) (error|failure|exception)|error communicating with)\b",
            r"\b(code = unavailable|status: unavailable|disconnected|hung up)\b",
            // JSON that stops short, as a body does that ends with its connection.
            r"\b(json decode error|unexpected end of json|eof while parsing|unfinished json|expecting value: line)\b",
            r"\b(unterminated string in json|died with <signals|signal: \d+ \(sig)",
            r"\b(context cancell?ed|abort error|(operation|request|task \d+) was (aborted|cancell?ed))\b",
        ],
    ),
    (
        Some(Vague(Unreachable)),
        any_of![r"\b((cannot|can't|could not|couldn't|unable to|failed to) connect|connect error|error connecting)\b"],
    ),
];

/// The places where three digits are an HTTP status, and not an amount or an id.
static STATUS: Phrases = any_of![
    r"\b(?:http(?:/[\d.]+)?|status|(?:http|status|response) (?:code|error))(?: (?:is|was|of))?[\s:=('\x22]*([45]\d\d)\b",
    r"(?:^|\b(?:code|error|response|said|failed|api|upstream|server|gateway|(?:returned|responded|answered|replied|gave|sent|with)(?: an?)?|(?:got|received) an?))[\s:=('\x22]*([45]\d\d)(?:\s*$|[.,](?:\D|$)|\s*[:;()}\]'\x22-]| (?:from|for|on|at|in|with|and|but|while|when|during|after)\b)",
    r"\b(?:got|received) ([45]\d\d) from\b|\berror ([45]\d\d)\b",
    r"\b([45]\d\d):? (?:error|response|status|server error|client error|not implemented|insufficient storage)\b",
];

static EXIT_CODE: Phrases = any_of![r"\bexit(?:ed)?(?: with)? (?:status|code)[: ]+(\d{1,3})\b"];

/// Text and the names of fields in a `Debug` form. They are the error's data, such as a setting named `timeout`.
static DEBUG_DATA: Phrases =
    any_of![r#""(\\.|[^"\\])*""#, r"\b[a-z_]*(time_?out|timed_out|elapsed)[a-z_]*:", r"\b(\w+::)+"];

pub(super) fn in_message(message: &str) -> Option<Evidence> {
    let mut text = as_words(message.as_bytes());
    let mut evidence = STATUS.numbers(&text).filter_map(Symptom::of_status).map(Clear).max();
    for (shown, pattern) in &RULES {
        if let Cow::Owned(rest) = pattern.remove(&text) {
            evidence = evidence.max(*shown);
            text = rest;
        }
    }
    evidence
}

/// The exit statuses that the text reports.
pub(super) fn exit_codes(message: &str) -> Vec<u16> {
    EXIT_CODE.numbers(&as_words(message.as_bytes())).collect()
}

/// Reads the names of the types and variants in an error's `Debug` form.
pub(super) fn in_debug_form(debug: &str) -> Option<Evidence> {
    in_message(&String::from_utf8_lossy(&DEBUG_DATA.remove(debug.as_bytes())))
}

/// Lower case, with a space at each underscore and before each capital that starts a word.
fn as_words(text: &[u8]) -> Vec<u8> {
    let mut words = Vec::with_capacity(text.len());
    let mut previous = b' ';
    for (at, &byte) in text.iter().enumerate() {
        let ends_acronym = previous.is_ascii_uppercase() && text.get(at + 1).is_some_and(u8::is_ascii_lowercase);
        if byte.is_ascii_uppercase() && (previous.is_ascii_lowercase() || ends_acronym) {
            words.push(b' ');
        }
        words.push(if byte == b'_' { b' ' } else { byte.to_ascii_lowercase() });
        previous = byte;
    }
    words
}

struct Phrases(LazyLock<Option<Regex>>);

impl Phrases {
    /// `text` with a mark in place of each match. It is borrowed if there is none.
    fn remove<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.0.as_ref().map_or(text.into(), |regex| regex.replace_all(text, b" * "))
    }

    /// The numbers that its groups capture.
    fn numbers(&self, text: &[u8]) -> impl Iterator<Item = u16> {
        let matches = self.0.iter().flat_map(move |regex| regex.captures_iter(text));
        matches
            .filter_map(|groups| str::from_utf8(groups.iter().skip(1).flatten().next()?.as_bytes()).ok()?.parse().ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_compiles() {
        let patterns = RULES.iter().map(|(_, pattern)| pattern).chain([&STATUS, &EXIT_CODE, &DEBUG_DATA]);
        assert_eq!(patterns.into_iter().position(|pattern| pattern.0.is_none()), None);
    }
}
