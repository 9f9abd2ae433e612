//! Undoes one layer of escapes: those of URLs and forms, and the backslashes of JSON, Rust, Python and shells.
//!
//! An encoder may escape any choice of characters, so a secret has too many spellings to list. The text is decoded
//! instead, and a match is traced back to where it was written.

use std::ops::Range;

/// A surrogate pair, such as `\ud83d\ude00`.
pub(super) const LONGEST_ESCAPE: usize = 12;

/// Whether `text` has a byte that can begin an escape.
pub(super) fn may_have_escapes(text: &[u8]) -> bool {
    next_escape_byte(text).is_some()
}

fn next_escape_byte(text: &[u8]) -> Option<usize> {
    memchr::memchr3(b'%', b'\\', b'+', text)
}

/// What an escape stands for.
#[derive(Clone, Copy)]
enum Meaning {
    Byte(u8),
    Char(char),
}

impl Meaning {
    fn len(self) -> usize {
        match self {
            Self::Byte(_) => 1,
            Self::Char(c) => c.len_utf8(),
        }
    }
}

/// Each escape in `text`: where it is written, and what it stands for.
fn escapes(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Meaning)> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let start = from + next_escape_byte(text.get(from..)?)?;
            let escape = read_escape(text.get(start..)?);
            from = start + escape.map_or(1, |(length, _)| length);
            if let Some((_, meaning)) = escape {
                return Some((start..from, meaning));
            }
        }
    })
}

/// The length and the meaning of the escape that `text` begins with.
fn read_escape(text: &[u8]) -> Option<(usize, Meaning)> {
    let byte_at = |at: usize| u8::try_from(hex(text.get(at..at + 2)?)?).ok().map(Meaning::Byte);
    match text {
        [b'+', ..] => Some((1, Meaning::Byte(b' '))),
        [b'%', ..] => Some((3, byte_at(1)?)),
        [b'\\', b'x', ..] => Some((4, byte_at(2)?)),
        [b'\\', b'u', b'{', rest @ ..] => {
            let digits = rest.iter().take(7).position(|&byte| byte == b'}')?;
            Some((digits + 4, Meaning::Char(char::from_u32(hex(rest.get(..digits)?)?)?)))
        }
        [b'\\', b'u', ..] => {
            let unit_at = |at: usize| u16::try_from(hex(text.get(at..at + 6)?.strip_prefix(b"\\u")?)?).ok();
            let c = char::decode_utf16([unit_at(0)?].into_iter().chain(unit_at(6))).next()?.ok()?;
            Some((6 * c.len_utf16(), Meaning::Char(c)))
        }
        [b'\\', letter, ..] => {
            let byte = match letter {
                b'b' => 0x08,
                b'f' => 0x0c,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                // These begin escapes of their own, after a backslash that a URL's encoder left alone.
                b'%' | b'+' => return None,
                _ if letter.is_ascii_punctuation() || *letter == b' ' => *letter,
                _ => return None,
            };
            Some((2, Meaning::Byte(byte)))
        }
        _ => None,
    }
}

fn hex(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |number, &digit| Some(number * 16 + char::from(digit).to_digit(16)?))
}

/// `text` with one layer of escapes undone. `None` if that changes nothing.
///
/// If `more_follows`, an escape that the end of `text` may have cut short is left out.
pub(super) fn decode(text: &[u8], more_follows: bool) -> Option<Vec<u8>> {
    let mut decoded = Vec::new();
    let mut copied = 0;
    for (written, meaning) in escapes(text) {
        decoded.extend_from_slice(text.get(copied..written.start)?);
        match meaning {
            Meaning::Byte(byte) => decoded.push(byte),
            Meaning::Char(c) => decoded.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
        copied = written.end;
    }
    let last_bytes = text.len().saturating_sub(LONGEST_ESCAPE).max(copied)..text.len();
    let cut_escape = last_bytes.filter(|_| more_follows).find(|&at| text.get(at..).is_some_and(may_become_escape));
    if copied == 0 && cut_escape.is_none() {
        return None;
    }
    decoded.extend_from_slice(text.get(copied..cut_escape.unwrap_or(text.len()))?);
    Some(decoded)
}

fn may_become_escape(text: &[u8]) -> bool {
    match text {
        [b'%'] | [b'\\'] => true,
        [b'%', digit] => digit.is_ascii_hexdigit(),
        [b'\\', b'u' | b'x', rest @ ..] => rest.iter().all(|byte| byte.is_ascii_hexdigit() || b"\\u{".contains(byte)),
        _ => false,
    }
}

/// Traces positions in the result of [`decode`] back to the text that it was given.
pub(super) struct Origins(Vec<Origin>);

/// The place of one escape, in the decoded text and as it was written.
struct Origin {
    decoded: Range<usize>,
    written: Range<usize>,
}

impl Origins {
    pub(super) fn of(text: &[u8]) -> Self {
        let mut saved = 0;
        let origin = |(written, meaning): (Range<usize>, Meaning)| {
            let start = written.start - saved;
            saved += written.len() - meaning.len();
            Origin { decoded: start..start + meaning.len(), written }
        };
        Self(escapes(text).map(origin).collect())
    }

    /// Where the byte at this position began.
    pub(super) fn start(&self, position: usize) -> usize {
        self.written(position).start
    }

    /// Where these bytes were written, with the whole of any escape that they touch.
    pub(super) fn span(&self, span: &Range<usize>) -> Range<usize> {
        self.start(span.start)..self.written(span.end.saturating_sub(1)).end
    }

    fn written(&self, position: usize) -> Range<usize> {
        let begun = self.0.partition_point(|origin| origin.decoded.start <= position);
        let start = match self.0.get(..begun).and_then(<[_]>::last) {
            Some(latest) if latest.decoded.contains(&position) => return latest.written.clone(),
            Some(latest) => latest.written.end + (position - latest.decoded.end),
            None => position,
        };
        start..start + 1
    }
}
