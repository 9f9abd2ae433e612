//! What is searched for one secret, and where a short one counts.

use std::fmt;
use std::iter::successors;
use std::ops::Range;

use memchr::memmem::Finder;

use super::escapes::decode;
use super::spellings::{in_base64, in_wrapped_base64};
use super::{LONG, REDACTED, SHORT, Secret};

/// How many layers of escapes are undone, as for a URL in JSON in JSON. One more is for a secret's own `+` or `\`.
pub(super) const LAYERS: usize = 4;

/// Why a value is taken for a secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// It was declared secret, or is named like a credential.
    Private,
    /// It is a provider's key, which no tool is ever handed.
    ProviderKey,
    /// It stands where services often put a token, such as a URL's path, but may be ordinary text.
    Possible,
}

/// One secret, ready to be searched for.
pub(super) struct Pattern {
    pub(super) secret: Secret,
    pub(super) kind: Kind,
    pub(super) needles: Vec<Needle>,
}

/// Bytes that give a secret away.
pub(super) struct Needle {
    /// Setting a search up costs more than running it, so that is done once.
    finder: Finder<'static>,
    counts: Counts,
}

/// Where a match counts as the secret, and not as a piece of some other text.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Counts {
    Anywhere,
    /// `shop-1` is not found in `shop-12`.
    OutsideNumbers,
    /// `42` is not found in `14200` or `3.42`, nor `ann` in `planning`.
    StandingAlone,
}

impl Pattern {
    /// `None` if `secret` is empty or only a few signs, which say nothing and are in every text.
    pub(super) fn new(secret: &str, kind: Kind) -> Option<Self> {
        let is_short = secret.len() < SHORT;
        if is_short && !secret.contains(char::is_alphanumeric) {
            return None;
        }
        let counts = match secret.len() {
            LONG.. => Counts::Anywhere,
            _ if is_short || is_word_or_number(secret) => Counts::StandingAlone,
            _ => Counts::OutsideNumbers,
        };
        let mut pattern = Self { secret: secret.into(), kind, needles: Vec::new() };
        pattern.add(secret, counts);
        if !is_short {
            for encoded in in_base64(secret).chain(in_wrapped_base64(secret)) {
                pattern.add(&encoded, Counts::Anywhere);
            }
        }
        Some(pattern)
    }

    /// A secret's own `+` or `%41` is decoded with the text around it, so its decoded forms are searched for too.
    fn add(&mut self, spelling: &str, counts: Counts) {
        let forms = successors(Some(spelling.as_bytes().to_vec()), |form| decode(form, false));
        for form in forms.take(1 + LAYERS) {
            // "+1" would become " 1".
            let is_too_common = form.len() < SHORT && form.trim_ascii() != form;
            if !is_too_common && self.needles.iter().all(|needle| needle.bytes() != form) {
                self.needles.push(Needle { finder: Finder::new(&form).into_owned(), counts });
            }
        }
    }

    /// Whether it is removed from the user's and the model's own words. The model was never sent it, so a value that
    /// turns up there by chance is no leak, and removing it would change an amount or an id.
    pub(super) fn applies_to_model_text(&self) -> bool {
        let secret = self.secret.expose();
        match self.kind {
            Kind::Private => secret.len() >= SHORT,
            Kind::ProviderKey => secret.len() >= LONG || (secret.len() >= SHORT && !is_word_or_number(secret)),
            Kind::Possible => false,
        }
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(REDACTED)
    }
}

fn is_word_or_number(text: &str) -> bool {
    text.chars().all(char::is_alphabetic) || text.chars().all(|c| c.is_ascii_digit())
}

impl Needle {
    pub(super) fn bytes(&self) -> &[u8] {
        self.finder.needle()
    }

    /// Whether the text around a match decides if it counts.
    pub(super) fn needs_context(&self) -> bool {
        self.counts != Counts::Anywhere
    }

    /// Adds the places in `text` where it counts.
    pub(super) fn find_in(&self, text: &[u8], spans: &mut Vec<Range<usize>>) {
        let mut from = 0;
        while let Some(offset) = text.get(from..).and_then(|rest| self.finder.find(rest)) {
            let span = from + offset..from + offset + self.bytes().len();
            if self.counts_at(text, &span) {
                from = span.end;
                spans.push(span);
            } else {
                from = span.start + 1;
            }
        }
    }

    /// The start of the longest end of `text` that more text could turn into a match, or out of one.
    pub(super) fn undecided_from(&self, text: &[u8]) -> Option<usize> {
        let needle = self.bytes();
        // After "42." it is still open whether a digit follows.
        let longest = if self.needs_context() { needle.len() + 1 } else { needle.len() - 1 };
        (text.len().saturating_sub(longest)..text.len())
            .find(|&at| text.iter().skip(at).zip(needle).all(|(written, wanted)| written == wanted))
    }

    fn counts_at(&self, text: &[u8], span: &Range<usize>) -> bool {
        let before = text.get(..span.start).unwrap_or_default();
        let after = text.get(span.end..).unwrap_or_default();
        let begins_with_digit = self.bytes().first().is_some_and(u8::is_ascii_digit);
        let ends_with_digit = self.bytes().last().is_some_and(u8::is_ascii_digit);
        match self.counts {
            Counts::Anywhere => true,
            Counts::OutsideNumbers => {
                let continues_left = begins_with_digit && before.last().is_some_and(u8::is_ascii_digit);
                let continues_right = ends_with_digit && after.first().is_some_and(u8::is_ascii_digit);
                !continues_left && !continues_right
            }
            Counts::StandingAlone => {
                // A decimal, a date and a time are each one number.
                let number_before = begins_with_digit && matches!(before, [.., b'0'..=b'9', b'.' | b'-' | b':']);
                let number_after = ends_with_digit && matches!(after, [b'.' | b'-' | b':', b'0'..=b'9', ..]);
                let word_before = last_char(before).is_some_and(joins_words) && !ends_in_colour_code(before);
                let word_after = first_char(after).is_some_and(joins_words);
                !(number_before || number_after || word_before || word_after)
            }
        }
    }
}

/// Chinese, Japanese and Thai, which are all above U+0800, put no space around a word.
fn joins_words(c: char) -> bool {
    c.is_alphanumeric() && c < '\u{800}'
}

fn first_char(text: &[u8]) -> Option<char> {
    text.get(..4).unwrap_or(text).utf8_chunks().next()?.valid().chars().next()
}

fn last_char(text: &[u8]) -> Option<char> {
    let chunk = text.get(text.len().saturating_sub(4)..)?.utf8_chunks().last()?;
    chunk.valid().chars().next_back().filter(|_| chunk.invalid().is_empty())
}

/// Whether the last letter of `text` only ends a terminal's code for a colour, such as `ESC[31m`.
fn ends_in_colour_code(text: &[u8]) -> bool {
    const LONGEST_CODE: usize = 24;
    let Some(code) = text.strip_suffix(b"m") else { return false };
    let numbers = code.iter().rev().take(LONGEST_CODE).take_while(|byte| byte.is_ascii_digit() || **byte == b';');
    code.get(..code.len() - numbers.count()).is_some_and(|start| start.ends_with(b"\x1b["))
}
