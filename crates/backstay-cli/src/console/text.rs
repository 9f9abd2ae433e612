//! Makes text from models, tools and servers safe to show, and figures short to read.

use std::borrow::Cow;
use std::fmt::Write;
use std::time::Duration;

use backstay::Usage;

/// `text` with each control character spelled out, so that it cannot move the cursor, set the title or reach the
/// clipboard. Tabs and line feeds stay, and carriage returns go.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, |c| c.is_control() && !matches!(c, '\n' | '\t'))
}

/// JSON with the same meaning, and nothing in it that a terminal acts on or hides. An encoder escapes only the
/// controls below the space.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    escape(json, |c| (c.is_control() && c != '\n') || is_invisible(c))
}

/// The start of `text` on one line.
pub fn one_line(text: &str, most: usize) -> String {
    let mut characters = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let start: String = characters.by_ref().take(most).collect();
    let rest = if characters.next().is_some() { "…" } else { "" };
    format!("{}{rest}", printable_json(&start))
}

/// Zero-width characters, and those that reorder the text around them.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

fn escape(text: &str, unsafe_to_show: fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(unsafe_to_show) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars().filter(|&c| c != '\r') {
        if unsafe_to_show(c) {
            let _ = write!(shown, "\\u{:04x}", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    Cow::Owned(shown)
}

/// `word` as a shell reads it back, for a command that the user may paste.
pub fn shell_word(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@+,".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Such as "1 step" and "2 steps".
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// An instant in UTC, to the second.
pub fn time(instant: jiff::Timestamp) -> String {
    format!("{instant:.0}")
}

/// A measured time, rounded for reading.
pub fn elapsed(time: Duration) -> String {
    if time < Duration::from_secs(1) {
        format!("{} ms", time.as_millis())
    } else {
        format!("{:.1} s", time.as_secs_f64())
    }
}

/// A set time, exactly, as a manifest would give it.
pub fn span(time: Duration) -> String {
    match jiff::SignedDuration::try_from(time) {
        Ok(span) if span == jiff::SignedDuration::from_hours(span.as_hours() / 24 * 24) => {
            format!("{}d", span.as_hours() / 24)
        }
        Ok(span) => format!("{span:#}"),
        Err(_) => format!("{time:?}"),
    }
}

/// What is known of the tokens and the cost.
pub fn spent(usage: &Usage) -> String {
    let at_least = if usage.incomplete { "at least " } else { "" };
    let tokens = match (usage.input_tokens, usage.output_tokens) {
        (Some(input), Some(output)) => format!("{at_least}{input} tokens in, {output} out"),
        _ => usage.total_tokens().map_or("usage unknown".to_owned(), |total| format!("at least {total} tokens")),
    };
    match usage.cost_usd {
        Some(usd) => format!("{tokens}, ${usd:.4}"),
        None => tokens,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_control_character_survives() {
        let all: String = ('\0'..='\u{a0}').collect();
        assert_eq!(printable(&all).chars().filter(|c| c.is_control()).collect::<String>(), "\t\n");
        assert_eq!(printable("a\u{1b}[2J\u{9b}\r\né"), "a\\u001b[2J\\u009b\né");
    }

    #[test]
    fn json_keeps_its_meaning() {
        let value = serde_json::json!({"text": "\u{1b}\u{7f}\u{9b}\u{202e}\r\n\\"});
        let json = value.to_string();
        let shown = printable_json(&json);
        assert!(shown.bytes().all(|byte| byte.is_ascii_graphic()), "{shown}");
        assert_eq!(serde_json::from_str::<serde_json::Value>(&shown).unwrap(), value);
    }

    #[test]
    fn a_line_is_cut_by_characters() {
        assert_eq!(one_line(" é\n\n  b\u{1b} ", 10), "é b\\u001b");
        assert_eq!(one_line("ééééé", 3), "ééé…");
    }
}
