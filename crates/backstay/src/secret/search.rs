//! Finds secrets in a text, and in each layer of its escapes. Each layer is read once for each needle.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use super::escapes::{Origins, decode};
use super::pattern::Pattern;

pub(super) struct Search<'a> {
    pub(super) patterns: &'a [Arc<Pattern>],
    /// How many layers of escapes to undo.
    pub(super) layers: usize,
    /// The text is only the start of a stream.
    pub(super) more_follows: bool,
}

pub(super) struct Found {
    /// Where the secrets are, in order. None lies within another, but two may overlap.
    pub(super) spans: Vec<Range<usize>>,
    /// From here on, the text that follows decides what is a secret.
    pub(super) undecided_from: usize,
}

impl Search<'_> {
    pub(super) fn run(&self, text: &str) -> Found {
        let Found { mut spans, undecided_from } = self.in_layer(text.as_bytes(), self.layers);
        spans.sort_by_key(|span| (span.start, Reverse(span.end)));
        let mut covered = 0;
        spans.retain_mut(|span| {
            *span = text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end);
            let reaches_further = span.end > covered;
            covered = covered.max(span.end);
            reaches_further
        });
        Found { spans, undecided_from: text.floor_char_boundary(undecided_from) }
    }

    fn in_layer(&self, text: &[u8], layers_left: usize) -> Found {
        let mut found = Found { spans: Vec::new(), undecided_from: text.len() };
        for needle in self.patterns.iter().flat_map(|pattern| &pattern.needles) {
            needle.find_in(text, &mut found.spans);
            if self.more_follows
                && let Some(start) = needle.undecided_from(text)
            {
                found.undecided_from = found.undecided_from.min(start);
            }
        }
        if layers_left > 0
            && let Some(decoded) = decode(text, self.more_follows)
        {
            let deeper = self.in_layer(&decoded, layers_left - 1);
            if self.more_follows || !deeper.spans.is_empty() {
                let origins = Origins::of(text);
                found.spans.extend(deeper.spans.iter().map(|span| origins.span(span)));
                found.undecided_from = found.undecided_from.min(origins.start(deeper.undecided_from));
            }
        }
        found
    }
}
