//! Replaces secrets in JSON text so that it stays JSON. All else stays as written, so no number loses a digit.

use std::ops::Range;

use serde::de::IgnoredAny;

use super::REDACTED;

/// Whether `text` is an object, an array or a string, or several of those as in JSON Lines.
pub(super) fn is_document(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[', '"'])
        && serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|value| value.is_ok())
}

/// A piece of JSON text that is replaced whole or not at all.
#[derive(Clone, Copy, PartialEq)]
enum Token {
    /// One character or escape within a string.
    InString,
    Number,
    /// Punctuation, white space, `true`, `false` and `null`.
    Structure,
}

/// `document` without the text in `spans`, which are in order. A number that held a secret becomes a string.
pub(super) fn replace(document: &str, spans: &[Range<usize>]) -> String {
    let mut clean = String::with_capacity(document.len());
    let mut spans = spans.iter().peekable();
    let mut follows_marker = false;
    for (place, token) in tokens(document) {
        while spans.next_if(|span| span.end <= place.start).is_some() {}
        let is_secret = spans.peek().is_some_and(|span| span.start < place.end);
        match token {
            Token::InString if is_secret && follows_marker => {}
            Token::InString if is_secret => clean.push_str(REDACTED),
            Token::Number if is_secret => clean.extend(["\"", REDACTED, "\""]),
            _ => clean.push_str(document.get(place).unwrap_or_default()),
        }
        follows_marker = is_secret && token == Token::InString;
    }
    clean
}

fn tokens(document: &str) -> impl Iterator<Item = (Range<usize>, Token)> {
    let mut end = 0;
    let mut is_in_string = false;
    std::iter::from_fn(move || {
        let start = end;
        let rest = document.get(start..)?;
        let (length, token) = match rest.chars().next()? {
            '"' => {
                is_in_string = !is_in_string;
                (1, Token::Structure)
            }
            '\\' => (if rest.starts_with("\\u") { 6 } else { 2 }, Token::InString),
            c if is_in_string => (c.len_utf8(), Token::InString),
            '-' | '0'..='9' => {
                let is_in_number = |byte: &u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
                (rest.bytes().take_while(is_in_number).count(), Token::Number)
            }
            c => (c.len_utf8(), Token::Structure),
        };
        end += length;
        Some((start..end, token))
    })
}
