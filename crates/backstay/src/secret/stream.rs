//! Removes secrets from text that arrives in deltas, also where a secret spans several of them.

use std::ops::Range;

use super::escapes::{LONGEST_ESCAPE, may_have_escapes};
use super::pattern::Needle;
use super::search::Search;
use super::{REDACTED, Redactor};

/// A [`Redactor`] that is set up for deltas.
pub(crate) struct StreamRedactor {
    redactor: Redactor,
    /// The bytes that begin a secret, and those that come second, so that most text costs one look-up a byte.
    firsts: ByteSet,
    seconds: ByteSet,
    /// A short secret counts or not by the text before it, so some of that is kept.
    needs_context: bool,
}

#[derive(Default)]
struct ByteSet([u64; 4]);

impl ByteSet {
    fn insert(&mut self, byte: u8) {
        if let Some(word) = self.0.get_mut(usize::from(byte / 64)) {
            *word |= 1 << (byte % 64);
        }
    }

    fn contains(&self, byte: u8) -> bool {
        self.0.get(usize::from(byte / 64)).is_some_and(|word| word >> (byte % 64) & 1 == 1)
    }
}

/// The end of one series of deltas, which the next delta may turn into a secret.
#[derive(Default)]
pub(crate) struct StreamTail {
    text: String,
    /// How much of `text` has been shown or replaced. The rest is held back.
    shown: usize,
}

impl StreamRedactor {
    pub(crate) fn new(redactor: Redactor) -> Self {
        let mut firsts = ByteSet::default();
        let mut seconds = ByteSet::default();
        for needle in needles(&redactor) {
            if let [first, second, ..] = needle.bytes() {
                firsts.insert(*first);
                seconds.insert(*second);
            }
        }
        let needs_context = needles(&redactor).any(Needle::needs_context);
        Self { redactor, firsts, seconds, needs_context }
    }

    pub(crate) fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// Turns `delta` into what may be shown now, which can be nothing.
    pub(crate) fn filter(&self, tail: &mut StreamTail, delta: &mut String) {
        if self.redactor.is_empty() || self.passes_without_search(tail, delta) {
            return;
        }
        tail.text.push_str(delta);
        let mut found = Search { more_follows: true, ..self.redactor.search() }.run(&tail.text);
        let undecided = found.undecided_from;
        found.spans.retain(|span| span.start < undecided);
        // Any answer may pause after an `s`, and must not lag for the sake of `sk-`.
        let is_harmless = tail.text.get(undecided..).is_some_and(|start| self.gives_nothing_away(start.as_bytes()));
        delta.clear();
        tail.show(&found.spans, if is_harmless { tail.text.len() } else { undecided }, delta);

        let context = if self.needs_context { 2 * LONGEST_ESCAPE } else { 0 };
        let done = tail.text.floor_char_boundary(undecided.saturating_sub(context));
        tail.text.drain(..done);
        tail.shown -= done;
    }

    /// What was held back, once the deltas have ended.
    pub(crate) fn finish(&self, tail: &mut StreamTail) -> Option<String> {
        let mut tail = std::mem::take(tail);
        let mut rest = String::new();
        if tail.shown < tail.text.len() {
            tail.show(&self.redactor.search().run(&tail.text).spans, tail.text.len(), &mut rest);
        }
        Some(rest).filter(|rest| !rest.is_empty())
    }

    /// Whether no secret can begin in `delta` or run on into it, as for most deltas. If so, it is shown as it is, and
    /// only a last letter that could begin a secret is remembered.
    fn passes_without_search(&self, tail: &mut StreamTail, delta: &str) -> bool {
        let bytes = delta.as_bytes();
        let (Some(first), Some(&last)) = (bytes.first(), bytes.last()) else { return true };
        let may_continue = match tail.text.as_bytes() {
            [] => false,
            [letter] => tail.shown == 0 || self.begins_secret(*letter, *first),
            _ => true,
        };
        let may_begin = |pair: &[u8]| matches!(*pair, [first, second] if self.begins_secret(first, second));
        if may_continue || self.needs_context || may_have_escapes(bytes) || bytes.windows(2).any(may_begin) {
            return false;
        }
        let ends_in_first = self.firsts.contains(last);
        if ends_in_first && !(last.is_ascii() && self.gives_nothing_away(&[last])) {
            return false;
        }
        tail.text.clear();
        tail.text.extend(ends_in_first.then_some(char::from(last)));
        tail.shown = tail.text.len();
        true
    }

    fn begins_secret(&self, first: u8, second: u8) -> bool {
        self.firsts.contains(first)
            && self.seconds.contains(second)
            && needles(&self.redactor).any(|needle| needle.bytes().starts_with(&[first, second]))
    }

    /// Whether `start` is only the first letter of secrets whose other letters are too many to guess.
    fn gives_nothing_away(&self, start: &[u8]) -> bool {
        const SHORTEST: usize = 8;
        let is_given_away = |needle: &Needle| needle.bytes().len() < SHORTEST && needle.bytes().starts_with(start);
        start.len() == 1 && !may_have_escapes(start) && !needles(&self.redactor).any(is_given_away)
    }
}

fn needles(redactor: &Redactor) -> impl Iterator<Item = &Needle> {
    redactor.patterns.iter().flat_map(|pattern| &pattern.needles)
}

impl StreamTail {
    /// Adds to `out` what has not been shown of the text before `end`, with each of `secrets` replaced.
    fn show(&mut self, secrets: &[Range<usize>], end: usize, out: &mut String) {
        for secret in secrets {
            if secret.end > self.shown {
                out.extend([self.text.get(self.shown..secret.start).unwrap_or_default(), REDACTED]);
                self.shown = secret.end;
            }
        }
        out.push_str(self.text.get(self.shown..end).unwrap_or_default());
        self.shown = self.shown.max(end);
    }
}
